"""The one lifecycle of a learner: it settles a task, learns, rolls back what fails, and goes on."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self

import numpy as np

from valuefit.approximators.model import Model
from valuefit.core import checks
from valuefit.core.actions import ActionsLike, ActionSpace
from valuefit.core.errors import Error, InputError
from valuefit.core.files import PathLike
from valuefit.core.random import derive
from valuefit.experience.collecting import Rollout
from valuefit.features import defaults
from valuefit.features.base import Features
from valuefit.features.defaults import FeaturesLike
from valuefit.learning.task import Task
from valuefit.problems.problem import Problem

Callback = Callable[[Any], object] | None
"""Is given the learner now and then, and stops the run if it returns true."""
_SECONDS_TO_WAIT = 1.0
_PROBED_STEPS = 8


class Learner(Model):
    """A subclass is a dataclass of its parameters. Those below are None for one that does not take them.

    All that it learns is done inside `_attempt`, after `_settle`.
    """

    features: FeaturesLike | None = None
    discount: Any = None
    actions: ActionsLike | None = None
    seed: int | None = None

    controls: ClassVar[bool] = False
    """Whether it looks for a policy, and does not just value one."""
    fixed: ClassVar[tuple[str, ...]] = ("features", "actions", "initial_weights")
    """The parameters that what it has learned depends on. After a change to one, it can only start afresh."""

    features_: Features
    discount_: Any
    steps_: int = 0
    """How many transitions have been learned from."""
    superseded_: dict[str, str] | None = None
    """The `repr` that it learned with, of each fixed parameter that has changed since."""
    _lock: "threading.RLock"

    def __new__(cls, *_: object, **__: object) -> Self:
        learner = super().__new__(cls)
        learner._lock = threading.RLock()
        return learner

    @property
    def of_actions(self) -> bool:
        """Whether it learns Q, and not V."""
        return self.controls

    @property
    def _learned(self) -> bool:
        return "states_" in vars(self)

    def set_params(self, **parameters: Any) -> Self:
        """Change arguments, nested ones too, as in `features__tilings=16`."""
        changes = self._changes(parameters)
        for name in changes.keys() & self.fixed if self._learned else ():
            before = {name: repr(getattr(self, name))} | (self.superseded_ or {})
            self.superseded_ = {key: text for key, text in before.items() if key != name or text != repr(changes[name])}
        vars(self).update(changes)
        return self

    def _check_can_go_on(self) -> None:
        if self.superseded_:
            raise InputError(
                f"This {type(self).__name__} has learned with other {' and '.join(self.superseded_)}, so it cannot go "
                "on. Set that back, or start afresh with fit or a new learner."
            )

    # Rolling back.

    @contextlib.contextmanager
    def _alone(self) -> Iterator[None]:
        if not self._lock.acquire(timeout=_SECONDS_TO_WAIT):
            raise Error(f"This {type(self).__name__} is learning on another thread. Wait for it, or use its callback.")
        try:
            yield
        finally:
            self._lock.release()

    @contextlib.contextmanager
    def _attempt(self, afresh: bool = False) -> Iterator[None]:
        """An exception puts the attributes back as they were, unless it comes after `_commit`."""
        with self._alone():
            before = dict(vars(self))
            if afresh:
                self.__dict__ = vars(self._blank()) | {"_lock": self._lock}
            self._committed = False
            try:
                self._check_can_go_on()
                yield
            except BaseException:
                if not self._committed:
                    self.__dict__ = before
                raise
            self._committed = before.get("_committed", True)  # that of an attempt around this one

    def _commit(self) -> None:
        """What is learned from here on is worth keeping, whatever happens next."""
        self._committed = True

    def save(self, path: PathLike) -> None:
        """Write the model to one file, which `vf.load` opens. A failure leaves any old file whole."""
        with self._alone():
            super().save(path)

    # Settling.

    def _settle(self, task: Task) -> None:
        """Fix the discount, the actions and the features. A subclass then adds its own first state."""
        self.discount_ = self._checked_discount(task)
        actions = task.actions if self.actions is None else ActionSpace(self.actions)
        self.actions_ = actions if self.of_actions else None
        features, sample = self._given_features(task.problem), task.sample
        if task.stepwise and features is None and not defaults.already_features(task.states, sample):
            raise InputError("One step cannot tell what features suit. Give some, such as Tiles(low=..., high=...).")
        if task.stepwise and features is not None and features.needs_sample(task.states):
            sample = None
        features = features or self._default_features(task)
        self.features_ = features and defaults.fitted(features, task.states, sample, self.actions_)
        self.states_, self.costs_ = task.states, task.costs

    def _checked_discount(self, task: Task) -> Any:
        given = task.discount(type(self).__name__, self.controls) if self.discount is None else self.discount
        return checks.number("discount", given, 0, 1)

    def _given_features(self, problem: Problem | None) -> Features | None:
        """The user's, or else the problem's own."""
        if self.features is not None:
            return defaults.as_features(self.features)
        return None if problem is None else problem.features()

    def _default_features(self, task: Task) -> Features:
        return defaults.for_least_squares(task.states, task.sample, task.rows, len(self.actions_ or [0]))[0]

    def _needs_survey(self, problem: Problem) -> bool:
        """Whether features have to see some of the problem's states."""
        features = self._given_features(problem)
        return features.needs_sample(problem.states) if features else not defaults.fits_a_table(problem.states)

    def _survey(self, problem: Problem, steps: int) -> Task:
        """A problem as a task, after a walk at random of `steps` if features need ranges. `rows` is its length."""
        features, needed, sample = self._given_features(problem), self._needs_survey(problem), None
        if needed or (features and any(each.probed for each in features.members())):
            walk = Rollout(problem, None, derive(self.seed, 4)).record(steps if needed else _PROBED_STEPS).coded
            sample = np.concatenate([walk.state, walk.next_state[-1:]])
        return Task(problem.states, problem.actions, problem.costs, sample, steps * needed, problem)

    def _check_problem(self, problem: Problem) -> None:
        """Refuse to go on in a problem that is not like the one that was settled."""
        for what, mine, theirs in (
            ("columns in a state", self.states_.dimension, problem.states.dimension),
            ("actions", self._action_space().values.tolist(), problem.actions.values.tolist()),
            ("costs in place of rewards", self.costs_, problem.costs),
            ("labels for states", self.states_.labels, problem.states.labels),
            ("columns for its features", self.features_.columns, problem.states.dimension),
        ):
            if mine != theirs:
                raise InputError(f"The model and the problem differ in their {what}: {mine} and {theirs}.")
