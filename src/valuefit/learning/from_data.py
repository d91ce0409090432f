"""Learners that take recorded transitions: all at once, in parts, one at a time, or collected from a simulator."""

from typing import Any, ClassVar, Self

import numpy as np

from valuefit.core import checks
from valuefit.core.actions import ActionSpace
from valuefit.core.arrays import States
from valuefit.core.errors import InputError, unknown
from valuefit.core.parameters import parameters_of
from valuefit.core.random import derive
from valuefit.core.states import StateSpace, is_sparse
from valuefit.core.transitions import Transitions
from valuefit.experience.collecting import UNLIMITED, Rollout, counts
from valuefit.experience.policies import PolicyLike
from valuefit.learning.coder import Coder
from valuefit.learning.learner import Callback, Learner
from valuefit.learning.task import Task
from valuefit.logs.sources import Source, opened
from valuefit.problems.lookup import ProblemLike, as_problem
from valuefit.problems.problem import Problem


class DataLearner(Learner):
    """A subclass gives `_take`."""

    takes_shards: ClassVar[bool] = False
    takes_signals: ClassVar[bool] = False
    """Whether a row may have several rewards."""

    def _take(self, source: Source) -> None:
        raise NotImplementedError

    def _check_parameters(self) -> None:
        """Refuse a parameter of the subclass's own, before any work."""

    def _follows_episodes(self) -> bool:
        """Whether a row's use depends on the rows after it."""
        return False

    def _go_on(self, data: Transitions, problem: Problem | None = None, stepwise: bool = False) -> None:
        name = type(self).__name__
        if not (self.takes_shards or isinstance(data, Transitions)):
            raise InputError(f"Expected vf.Transitions, not a {type(data).__name__}.")
        self._check_parameters()
        with opened(data, self._follows_episodes()) as source:
            if source.signals and not self.takes_signals:
                raise InputError(f"{name} takes one reward a row.")
            if self.of_actions and source.actions is None:
                raise InputError(f"{name} learns the values of actions, but the data has no action.")
            if not self._learned:
                self._settle(Task.of(source, problem, stepwise))
            if source.costs != self.costs_:
                self._turn_sign()
            self._take(source)

    def _turn_sign(self) -> None:
        """Data has come with costs where the model has rewards, or the other way."""
        raise InputError(f"This model has learned from {'costs' if self.costs_ else 'rewards'}; do not mix the two.")

    def _coder(self) -> Coder:
        return Coder(
            self.states_, self.actions_ or (None if self.actions is None else ActionSpace(self.actions)), self.features_
        )


class StreamLearner(DataLearner):
    """One that can go on with more."""

    default_steps: ClassVar[int] = 100_000
    steps_at_once: ClassVar[int] = UNLIMITED

    def fit(self, data: Transitions) -> Self:
        """Start afresh. An incremental learner makes one pass over the data, in order."""
        with self._attempt(afresh=True):
            return self.partial_fit(data)

    def partial_fit(self, data: Transitions) -> Self:
        """Go on with more data. It continues the last episode if its first state is the last next state."""
        with self._attempt():
            self._go_on(data)
        return self

    def update(
        self,
        state: States,
        action: object = None,
        reward: Any = None,
        next_state: States = None,
        terminated: bool = False,
        truncated: bool = False,
        **more: Any,
    ) -> Self:
        """Go on with one transition. `more` takes the other columns of `Transitions`, such as `cost`."""
        for name in more.keys() - parameters_of(Transitions).keys():
            raise unknown("argument", name, parameters_of(Transitions))
        if next_state is None and not terminated:
            raise InputError("update needs next_state, unless the episode has terminated.")
        given = {"action": action, "reward": reward, "terminated": terminated, "truncated": truncated, **more}
        columns: dict[str, Any] = {name: [value] for name, value in given.items() if value is not None}
        space, actions = self._spaces_of_one(state, more.get("allowed", more.get("next_allowed")))
        for name, value in (("state", state), ("next_state", state if terminated else next_state)):
            if (rows := space.encode(value, name)[0]).shape[0] != 1:
                raise InputError(f"update takes one transition, but {name} has shape {np.shape(value)}.")
            columns[name] = space.decode(rows)
        with self._attempt():
            self._go_on(Transitions(**columns, states=space, actions=actions), stepwise=True)
        return self

    def _spaces_of_one(self, state: States, mask: Any) -> tuple[StateSpace, ActionSpace | None]:
        """The learner's own spaces, or what one state and its mask can tell of them."""
        if self._learned:
            return self.states_, self._coder().actions
        actions = self.actions if self.actions is not None or mask is None else len(mask)
        if actions is None and self.of_actions:
            raise InputError(f"One step cannot tell {type(self).__name__} what actions there are. Give actions=.")
        shape = state.shape[-1:] if is_sparse(state) else checks.floats("state", state).shape
        return getattr(self.features, "states_", StateSpace.unbounded(shape)), None if actions is None else ActionSpace(
            actions
        )

    def learn(
        self,
        problem: ProblemLike,
        steps: float | None = None,
        *,
        episodes: int | None = None,
        policy: PolicyLike = None,
        callback: Callback = None,
    ) -> Self:
        """Go on learning while `policy`, or uniform actions, runs in a simulator.

        Least squares takes 100,000 steps unless told, and then calls `callback(learner)`. An incremental learner takes
        a million, calls it every 50,000 steps, and stops if it returns true.
        """
        problem = as_problem(problem)
        cap = problem.longest_episode if steps is None and episodes is not None and problem.horizon is None else None
        steps, episodes = counts(self.default_steps if steps is None and episodes is None else steps, episodes)
        with self._attempt():
            self._check_parameters()
            done = self.steps_ if self._learned else 0
            rollout = Rollout(problem, policy, derive(self.seed, 3, done), cap)
            while (left := steps - rollout.world.steps) and episodes > (first := len(rollout.history)):
                rows = min(left, self.steps_at_once)
                data = rollout.record(rows, episodes if episodes == UNLIMITED else episodes - first, cut=rows == left)
                self._take_collected(data, rollout, first, done, None if steps == UNLIMITED else done + steps)
                self._commit()
                if callback is not None and callback(self):
                    break
        return self

    def _take_collected(self, data: Transitions, rollout: Rollout, first: int, start: int, end: int | None) -> None:
        """`data` ends the episodes from number `first` on, of a run from step `start` to step `end`."""
        if not self._learned:
            self._settle(Task.of(Source.of(data), rollout.problem))
        self.partial_fit(data)
