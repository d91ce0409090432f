"""Learning to act: ε-greedy methods over action values."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from valuefit.core.actions import ActionsLike
from valuefit.core.archive import Entries
from valuefit.core.arrays import Floats, States
from valuefit.core.errors import InputError, unknown
from valuefit.core.jit.parts import Memory
from valuefit.core.pacing import paced
from valuefit.core.random import derive
from valuefit.core.transitions import Transitions
from valuefit.experience.collecting import UNLIMITED, Rollout, counts
from valuefit.features.defaults import FeaturesLike
from valuefit.incremental import defaults, divergence
from valuefit.incremental.drivers import Chooser
from valuefit.incremental.feeds import Columns
from valuefit.incremental.gradients import Residual
from valuefit.incremental.learner import IncrementalLearner
from valuefit.incremental.recipe import TRACES
from valuefit.incremental.rules import Rule
from valuefit.incremental.schedules import Adaptive, Rate
from valuefit.incremental.targets import Expected, Greedy, Sampled, Target
from valuefit.incremental.training import Training
from valuefit.learning.learner import Callback
from valuefit.learning.task import Task
from valuefit.problems.lookup import ProblemLike, as_problem
from valuefit.problems.problem import Problem


class _Acting(IncrementalLearner):
    """What a controller keeps between calls."""

    _training: Training | None = None
    _place: Memory | None = None
    """Where a compiled problem was left, if `_training` cannot say."""
    _surveyed = 0
    _exploring: tuple[Any, ...]


@dataclass(eq=False, repr=False)
class Controller(_Acting):
    """Every argument has a default that `docs/control.md` describes. `exploration` is ε, or a `Schedule`."""

    features: FeaturesLike | None = None
    _: KW_ONLY
    discount: float | None = None
    step_size: Rate | Adaptive | None = None
    trace_decay: float | None = None
    trace: str | None = None
    exploration: Rate | None = None
    actions: ActionsLike | None = None
    initial_weights: ArrayLike | None = None
    seed: int | None = None

    controls = True
    safe_method = "GradientQ"

    def _default_trace(self) -> tuple[str, float]:
        """A step size that is given is the textbook's, and so is the method: one step, accumulating.

        Otherwise true online traces, which stay stable at high rates, and unlike replacing ones tell actions apart.
        """
        if self.step_size is not None and not (self._adapts and self.features_.linear):
            return self.traces[0], 0.0
        online = self.features_.linear and "true-online" in self.traces
        return "true-online" if online else self.traces[0], defaults.trace_decay(self.features_)

    def _default_rate(self) -> Rate:
        return defaults.falling(defaults.CONTROL_RATE, self.planned_, steps=100_000)

    def _default_exploration(self) -> Rate:
        return defaults.exploration(self.features_, self.planned_)

    def _plain_columns(self) -> set[str]:
        return {"cost", "next_allowed"} | ({"next_action"} if self._agent.target.samples_action else set())

    def _columns(self, data: Transitions) -> Columns:
        if self._agent.target.samples_action:
            return {"next_action": data.coded.next_action}
        return {"behavior_probability": data.behavior_probability, "ratio": data.ratio}

    # In a simulator.

    def learn(  # type: ignore[override]
        self,
        problem: ProblemLike,
        steps: float | None = None,
        *,
        episodes: int | None = None,
        callback: Callback = None,
    ) -> Self:
        """Go on learning by acting in a simulator: a Gymnasium id, an environment, or a compiled problem.

        With neither count, finish an interrupted run, or else spend the default budget. `callback(learner)` is
        called about 20 times a second, and stops the run if it returns true. Ctrl-C keeps what was learned.
        """
        problem, (steps, episodes) = as_problem(problem), counts(steps, episodes)
        with self._attempt():
            if not self._learned:
                task = self._survey(problem, defaults.survey_steps(None if steps == UNLIMITED else steps))
                self._settle(task)
                self._surveyed = task.rows
            training = self._training_in(problem)
            end = self._plan(training, steps, episodes)
            self._commit()
            self._train(training, end, callback)
            if not self._steps_to_come or isinstance(self._agent.target, Greedy):
                self._check_growth(lambda: self._rehearsal(problem))
        return self

    @property
    def open_return_(self) -> float:
        """The return so far of the episode under way in a simulator."""
        return math.nan if self._training is None else self._training.world.total

    def _training_in(self, problem: Problem) -> Training:
        """A compiled problem goes on from where the last run left it, if that was in the same problem."""
        old = self._training
        if old is not None and old.problem is problem and problem.compiled and old.name == repr(problem):
            return old
        self._check_problem(problem)
        training = Training(problem, self._actor)
        if not training.go_to(self._place if old is None else old.place()) and self._actor.waiting:
            self._tune(self.planned_ or 1)
            if not self._feeder().close():
                self._fail()
        if problem.masked:
            self._actor.expect_masks()
        self._training, self._place, self.episode_ = training, None, None
        return training

    def _plan(self, training: Training, steps: int, episodes: int) -> int:
        """The step count at which the run is to end."""
        actor, problem = self._actor, training.problem
        if steps == episodes == UNLIMITED:
            unfinished = (self.planned_ or 0) - actor.steps
            steps = unfinished if unfinished > 0 else defaults.budget(self.features_, problem.compiled)
        end = actor.steps + steps
        self.planned_ = None if steps == UNLIMITED else end
        if actor.steps == 0 and steps >= 2 * self._surveyed:
            actor.steps = (
                self._surveyed
            )  # the survey counts against the budget, unless the run is too short to spare it
        self._tune(self.planned_)
        training.begin(derive(self.seed, 5, actor.steps), episodes, steps == UNLIMITED)
        return end

    def _train(self, training: Training, end: int, callback: Callback) -> None:
        actor, trainer = self._actor, training.trainer

        def advance(count: int) -> bool:
            actor.reserve(actor.even.columns)
            ran = training.loop(self.features_.sparse, max(end, self._steps_to_come))(min(count, end - actor.steps))
            self.history_.take(training.world)
            self._forget()
            if not ran:
                self._training = None
                training.problem.check(training.world)
                self._fail(lambda: None if self._steps_to_come else self._rehearsal(training.problem))
            if callback is not None and callback(self):
                return False
            if self._outdated:
                self._check_can_go_on()
                self._tune(self.planned_)
            return actor.steps < end and trainer.episodes_left > 0

        training.steps_a_slice = paced(advance, first=training.steps_a_slice)

    def _rehearsal(self, problem: Problem) -> Transitions | None:
        """Fresh experience of the present ε-greedy policy. An environment of the user's is left alone."""
        if not (problem.compiled and self.features_.linear) or problem.masked:
            return None
        epsilon, actions = self._agent.explorer.epsilon.current, problem.actions

        def policy(state: States) -> Floats:
            return epsilon / len(actions) + (1 - epsilon) * (np.arange(len(actions)) == actions.number(self.act(state)))

        return Rollout(problem, policy, derive(self.seed, 8)).record(divergence.REHEARSED_STEPS)

    def _prepare_for(self, data: Transitions) -> None:
        super()._prepare_for(data)
        self._training = self._place = None

    def _unbind(self) -> None:
        super()._unbind()
        for name in ("_chooser", "_exploring"):
            vars(self).pop(name, None)
        if self._training is not None:
            self._training.rebind(self._actor)

    def _restart(self, seed: int) -> None:
        super()._restart(seed)
        if self._training is not None:
            self._training.placed = False

    def set_params(self, **parameters: Any) -> Self:
        vars(self).pop("_exploring", None)
        return super().set_params(**parameters)

    def _entries(self) -> Entries:
        return super()._entries() | {"simulator": self._place if self._training is None else self._training.place()}

    def _restore(self, entries: Entries) -> None:
        self._place = entries.pop("simulator", None)
        super()._restore(entries)

    # In the user's own loop.

    def act(self, state: States, *, explore: bool = False, allowed: ArrayLike | None = None) -> Any:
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

    def _explore(self, state: States, allowed: ArrayLike | None) -> Any:
        if not self._learned or self._outdated:
            with self._attempt():
                if not self._learned:
                    space, actions = self._spaces_of_one(state, allowed)
                    self._settle(Task(space, actions, False, space.encode(state)[0], stepwise=True))
                self._tune(self.planned_ or 1)
        rows, single, masks = self._coded(state, allowed)
        self.features_.check(rows)
        if "_chooser" not in vars(self):
            (row := self.features_.row()).masked = True
            self._chooser = row, Chooser(actor=self._actor, row=row).bind("choose")
        rows, (row, choose), actions = self.features_.rows(rows), self._chooser, self._action_space()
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

    def _target(self) -> Target:
        return Sampled()


class ExpectedSarsa(Controller):
    """SARSA(λ) with the next value averaged over the ε-greedy policy."""

    def _target(self) -> Target:
        return Expected()


@dataclass(eq=False, repr=False, kw_only=True)
class QLearning(Controller):
    """Q-learning, and with `trace_decay` Watkins's Q(λ), whose trace is cut after a non-greedy action.

    `gradient="full"` descends δ² through the next value too. That cannot diverge, but it has no traces, is slower,
    and settles on other values if transitions are random.
    """

    gradient: str | bool = "semi"

    traces = property(lambda self: ("accumulating",) if self._full() else TRACES)  # type: ignore[assignment]
    only_decay = property(lambda self: (0.0, "GradientQ") if self._full() else None)  # type: ignore[assignment]

    def _full(self) -> bool:
        if self.gradient not in ("semi", "full", False, True):
            raise unknown("gradient", self.gradient, ("semi", "full"))
        return self.gradient in ("full", True)

    def _target(self) -> Target:
        return Greedy()

    def _rule(self) -> Rule:
        return Residual() if self._full() else super()._rule()


class MonteCarloControl(Sarsa):
    """Move each action's value towards the return that followed it, at the end of each episode."""

    traces = ("forward",)
    only_decay = 1.0, "Sarsa with trace='forward'"
