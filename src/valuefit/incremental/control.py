"""Learning to act: ε-greedy methods over action values."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from valuefit.core.errors import InputError, unknown
from valuefit.core.transitions import Transitions
from valuefit.incremental import agent as codes
from valuefit.incremental import defaults, explain, nonlinear_defaults, training
from valuefit.incremental.gradients import Residual
from valuefit.incremental.learner import Learner
from valuefit.incremental.recipe import TRACES
from valuefit.incremental.rules import Rule
from valuefit.incremental.schedules import Adaptive
from valuefit.incremental.signatures import extends
from valuefit.problems.lookup import as_problem


class Controller(Learner):
    """Every argument has a default that `docs/control.md` describes. `exploration` is ε, or a `Schedule`."""

    _exploring: tuple[Any, ...]

    def __init__(
        self,
        features: Any = None,
        *,
        discount: float | None = None,
        step_size: Any = None,
        trace_decay: float | None = None,
        trace: str | None = None,
        exploration: Any = None,
        actions: Any = None,
        initial_weights: Any = None,
        seed: int | None = None,
    ) -> None:
        self.features = features
        self.discount = discount
        self.step_size = step_size
        self.trace_decay = trace_decay
        self.trace = trace
        self.exploration = exploration
        self.actions = actions
        self.initial_weights = initial_weights
        self.seed = seed

    def _default_trace(self) -> tuple[str, float]:
        """A step size that is given is the textbook's, and so is the method: one step, accumulating."""
        if self.step_size is not None and not isinstance(self.step_size, Adaptive):
            return self.traces[0], 0.0
        return defaults.trace(self.features_, self.traces)

    def _default_step_size(self) -> Adaptive:
        return defaults.step_size(self.features_, self.planned_)

    def _default_exploration(self) -> Any:
        if not self.features_.linear:
            return nonlinear_defaults.exploration(self)
        return defaults.exploration(self.features_, self.planned_)

    def _default_discount(self) -> float | None:
        """A log has no default, as there the discount is part of the question."""
        return defaults.DISCOUNT if getattr(self, "_stepwise", False) else None

    def _plain_columns(self) -> set[str]:
        return {"cost", "next_allowed"} | ({"next_action"} if self._target() == codes.SAMPLED else set())

    def _columns(self, data: Transitions) -> dict[str, Any]:
        if self._target() == codes.SAMPLED:
            return {"next_action": data.coded.next_action}
        return {"behavior": data.behavior_probability, "ratio": data.ratio}

    def learn(
        self,
        problem: Any,
        steps: int | None = None,
        *,
        episodes: int | None = None,
        callback: Callable[[Self], Any] | None = None,
    ) -> Self:
        """Go on learning by acting in a simulator: a Gymnasium id, an environment, or a compiled problem.

        With neither count, finish an interrupted run, or else spend the default budget. `callback(learner)` is
        called about 20 times a second, and stops the run if it returns true. Ctrl-C keeps what was learned.
        """
        self._problem = problem = as_problem(problem)
        try:
            training.train(self, problem, steps, episodes, callback)
            explain.check_growth(self, self._rehearsal)
        finally:
            vars(self).pop("_problem", None)
        return self

    def act(self, state: Any, *, explore: bool = False, allowed: Any = None) -> Any:
        """The best allowed action, or an array of them for a batch of states.

        With `explore`, the choice is ε-greedy with random ties, and advances the learner's random numbers.
        """
        if not explore:
            try:
                quick, label = self._quick[state.dtype, state.shape]
                if allowed is None and (number := quick(state)) >= 0:
                    return label(number)
            except (AttributeError, KeyError, TypeError):
                pass
            return super().act(state, allowed=allowed)
        try:
            shape, buffer, mask, choose, label = self._exploring
            if (
                allowed is None
                and mask is None
                and getattr(state, "shape", ()) == shape
                and (shape or type(state) is int)
            ):
                buffer[...] = state
                if (number := choose()) >= 0:
                    return label(number)
        except (AttributeError, TypeError, ValueError):
            pass
        return self._explore(state, allowed)

    def _explore(self, state: Any, allowed: Any) -> Any:
        if not hasattr(self, "_agent"):
            space = self._space_of_one(state)
            self._stepwise = True
            try:
                self._begin_safely(space, self._declared_actions(allowed), False, space.encode(state)[0])
            finally:
                vars(self).pop("_stepwise", None)
        rows, single, masks = self._coded(state, allowed)
        self.features_.check(rows)
        rows, row, actions = self.features_.rows(rows), self._replayer.row, self._action_space()
        choose = self._exploring[3] if hasattr(self, "_exploring") else self._replayer.bind("explore")
        numbers, row.columns = np.empty(len(rows), dtype=np.int64), rows.shape[1]
        for i, each in enumerate(rows):
            row.state[: len(each)], row.allowed[:] = each, True if masks is None else masks[i]
            numbers[i] = choose()
            if numbers[i] < 0:
                if not row.allowed.any():
                    raise InputError(f"No action is allowed in the state in row {i}.")
                self.features_.refuse(each)
        plain = self.features_.columns == self.states_.dimension and not (self.states_.labels or self.features_.masks)
        buffer = row.state.reshape(self.states_.shape) if plain else None
        self._exploring = self.states_.shape, buffer, masks, choose, actions.label
        return actions.label(int(numbers[0])) if single else actions.values[numbers]


class Sarsa(Controller):
    """SARSA(λ): learn the values of the ε-greedy policy from the actions that it takes."""

    def _target(self) -> int:
        return codes.SAMPLED


class ExpectedSarsa(Controller):
    """SARSA(λ) with the next value averaged over the ε-greedy policy."""

    def _target(self) -> int:
        return codes.EXPECTED


class QLearning(Controller):
    """Q-learning, and with `trace_decay` Watkins's Q(λ), whose trace is cut after a non-greedy action.

    `gradient="full"` descends δ² through the next value too. That cannot diverge, but it has no traces, is slower,
    and settles on other values if transitions are random.
    """

    @extends(Controller)
    def __init__(self, features: Any = None, *, gradient: str | bool = "semi", **settings: Any) -> None:
        super().__init__(features, **settings)
        self.gradient = gradient

    traces = property(lambda self: ("accumulating",) if self._full() else TRACES)  # type: ignore[assignment]

    def _full(self) -> bool:
        if self.gradient not in ("semi", "full", False, True):
            raise unknown("gradient", self.gradient, ("semi", "full"))
        return self.gradient in ("full", True)

    def _target(self) -> int:
        return codes.GREEDY

    def _rule(self) -> Rule:
        return Residual() if self._full() else super()._rule()

    def _only_decay(self) -> tuple[float, str] | None:
        return (0.0, "GradientQ") if self._full() else None


class MonteCarloControl(Sarsa):
    """Move each action's value towards the return that followed it, at the end of each episode."""

    traces = ("forward",)

    def _only_decay(self) -> tuple[float, str]:
        return 1.0, "Sarsa with trace='forward'"
