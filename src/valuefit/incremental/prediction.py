"""Learning what a given policy is worth."""

from collections.abc import Callable
from typing import Any, Self

from valuefit.analysis import targets
from valuefit.core.errors import unknown
from valuefit.core.random import derive
from valuefit.core.transitions import Transitions
from valuefit.experience.collecting import UNLIMITED, Rollout, counts
from valuefit.incremental import agent as codes
from valuefit.incremental.forward import WholeReturn
from valuefit.incremental.learner import Learner
from valuefit.incremental.rules import Rule
from valuefit.incremental.schedules import Adaptive, Schedule
from valuefit.incremental.signatures import extends
from valuefit.problems.lookup import as_problem

_DEFAULT_STEPS = 1_000_000
_STEPS_A_PIECE = 50_000


class Predictor(Learner):
    """`of="states"` learns V, and `of="actions"` learns Q.

    The policy is the one that made the data, unless there is a `target_policy` or the data carries `ratio`.
    """

    def __init__(
        self,
        features: Any = None,
        *,
        discount: float | None = None,
        step_size: Any = None,
        trace_decay: float | None = None,
        trace: str | None = None,
        of: str = "states",
        target_policy: Any = None,
        actions: Any = None,
        initial_weights: Any = None,
        seed: int | None = None,
    ) -> None:
        self.features = features
        self.discount = discount
        self.step_size = step_size
        self.trace_decay = trace_decay
        self.trace = trace
        self.of = of
        self.target_policy = target_policy
        self.actions = actions
        self.initial_weights = initial_weights
        self.seed = seed

    def _target(self) -> int:
        if self.of not in ("states", "actions"):
            raise unknown("value for of", self.of, ("states", "actions"))
        return codes.STATES if self.of == "states" else codes.FOLLOWED if self.target_policy is None else codes.GIVEN

    def _default_step_size(self) -> Adaptive:
        """The rate falls once each weight has had time to feel the horizon, slowly enough to reach the fixed point."""
        return Adaptive(Schedule(0.5, steps=10 * self._cells() * self._horizon(100), power=0.9))

    def _cells(self) -> float:
        """About how many separate things there are to learn."""
        features = self.features_
        cells = features.size_ / features.width_ if features.sparse else features.size_
        return min(cells * (1 if features.joint else features.actions_), 10_000)

    def _horizon(self, longest: float) -> float:
        """How many updates in a row it takes to pass a reward back. With no discount, a moderate guess."""
        discount, decay = self.discount_, self.trace_decay_
        horizon = (1 - discount * decay) / (1 - discount) if discount < 1 else 1 + 30 * (1 - decay)
        return min(max(horizon, 3), longest)

    def _needs_ratios(self) -> bool:
        """Whether the method is wrong without the behaviour's probabilities."""
        return self.of == "states"

    def _plain_columns(self) -> set[str] | None:
        return (
            None
            if self.target_policy is not None
            else {"cost", "ratio"}
            if self.of == "states"
            else {"cost", "next_action"}
        )

    def _columns(self, data: Transitions) -> dict[str, Any]:
        if self.target_policy is None:
            return {
                "ratio": data.ratio,
                "next_action": data.coded.next_action if data.ratio is None else None,
            }
        if self.actions is not None and self.actions_ is None:
            data = data.recoded(data.states, self._declared_actions(None))
        policy = targets.bound_policy(self.target_policy, data)
        columns = {"ratio": targets.ratios(policy, data, self._needs_ratios())}
        return columns if self.of == "states" else columns | {"next_chances": targets.next_chances(policy, data)}

    def learn(
        self,
        problem: Any,
        steps: int | None = None,
        *,
        episodes: int | None = None,
        policy: Any = None,
        callback: Callable[[Self], Any] | None = None,
    ) -> Self:
        """Go on learning while `policy`, or uniform actions, runs in a simulator. The default is a million steps.

        `callback(learner)` is called every 50,000 steps, and stops the run if it returns true.
        """
        problem = as_problem(problem)
        cap = problem.longest_episode if steps is None and episodes is not None and problem.horizon is None else None
        steps, episodes = counts(_DEFAULT_STEPS if steps is None and episodes is None else steps, episodes)
        done = self.steps_ if hasattr(self, "_agent") else 0
        rollout = Rollout(problem, policy, derive(self.seed, 3, done), cap)
        while (left := steps - rollout.world.steps) and episodes > len(rollout.history):
            first = len(rollout.history)
            wanted = UNLIMITED if episodes == UNLIMITED else episodes - first
            data = rollout.record(min(left, _STEPS_A_PIECE), wanted, cut=left <= _STEPS_A_PIECE)
            if not hasattr(self, "_agent"):
                self._begin_safely(problem.states, problem.actions, problem.costs, data.coded.state, problem.discount)
            self.planned_ = None if steps == UNLIMITED else done + steps
            self.partial_fit(data)
            self.history_.extend(rollout.history, first, done)
            if callback is not None and callback(self):
                break
        return self

    def _opened(self, supplied: dict[str, Any]) -> None:
        self.target_policy = supplied.get("target_policy", self.target_policy)


class TD(Predictor):
    """TD(λ): move each value towards the next reward plus the next value. TD(0) unless `trace_decay` is given."""


class MonteCarlo(Predictor):
    """Move each value towards the return that followed it. A cut episode is closed with its last state's value.

    Off-policy, with W the product of the ratios to come, `importance` is `"ordinary"` (the target is W G),
    `"weighted"` (the step is W times as large) or `"per-decision"` (each reward takes only the ratios before it).
    The default is per-decision, which long episodes need; a given step size gets the textbook's weighted form.
    """

    traces = ("forward",)

    @extends(Predictor)
    def __init__(self, features: Any = None, *, importance: str | None = None, **settings: Any) -> None:
        super().__init__(features, **settings)
        self.importance = importance

    def _only_decay(self) -> tuple[float, str]:
        return 1.0, "TD with trace='forward'"

    def _form(self) -> str:
        if self.importance is None:
            return "per-decision" if self.step_size is None or isinstance(self.step_size, Adaptive) else "weighted"
        if self.importance not in (forms := ("ordinary", "weighted", "per-decision")):
            raise unknown("importance", self.importance, forms)
        return self.importance

    def _rule(self) -> Rule:
        if self._form() == "per-decision":
            return super()._rule()
        return WholeReturn.over(self.features_, weighted=self._form() == "weighted", of_states=self.of == "states")

    def _needs_ratios(self) -> bool:
        return self.of == "states" or self._form() != "per-decision"

    def _resume(self, planning: bool = False) -> None:
        super()._resume(planning)
        if isinstance(self._agent.rule, WholeReturn):
            self._agent.rule.adaptive = self._agent.step_size.adaptive
