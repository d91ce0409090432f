"""What least-squares learners share: settling features, taking data safely, and collecting it from a simulator."""

import contextlib
import uuid
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np

from valuefit.approximators.weighted import SolvedModel
from valuefit.core import checks
from valuefit.core.actions import ActionSpace
from valuefit.core.errors import InputError
from valuefit.core.executors import one_blas_thread
from valuefit.core.random import derive
from valuefit.core.states import StateSpace, is_sparse
from valuefit.core.transitions import Transitions
from valuefit.experience.collecting import collect
from valuefit.features import defaults
from valuefit.features.base import Features
from valuefit.features.defaults import as_features
from valuefit.linalg.matrices import weight_count
from valuefit.logs.sources import Source, opened
from valuefit.problems.lookup import as_problem
from valuefit.problems.problem import Problem

_DEFAULT_STEPS = 100_000
_DEFAULT_DISCOUNT = 0.99
_FEW_WEIGHTS = 1000


class Coder:
    """Codes data as a model does. It holds nothing else, so it is cheap to send to a worker."""

    def __init__(self, states: StateSpace, actions: ActionSpace | None, features: Features) -> None:
        self.states, self.actions, self.features = states, actions, features
        self.name = uuid.uuid4().hex

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, (self.name, self.states, self.actions, self.features)

    def __call__(self, data: Transitions) -> Transitions:
        data = data.recoded(self.states, self.actions)
        self.features.check(data.coded.state)
        self.features.check(data.coded.next_state, unused=data.terminated)
        return data


_last_received: dict[str, Coder] = {}


def _received(name: str, *parts: Any) -> Coder:
    """A worker keeps its last coder, so that a user's features compile once there and not for every shard."""
    coder = _last_received.get(name) or Coder(*parts)
    _last_received.clear()
    _last_received[name] = coder
    return coder


class LinearLearner(SolvedModel):
    """A subclass gives `_take`, which must replace what it has learned and never change it in place."""

    of_actions: ClassVar[bool] = False
    controls: ClassVar[bool] = False

    features: Any
    discount: Any
    ridge: Any
    actions: Any
    seed: Any

    discount_: Any
    ridge_: float
    steps_: int
    """How many transitions have been learned from."""

    def _take(self, source: Source) -> None:
        raise NotImplementedError

    def _follows_episodes(self) -> bool:
        return False

    def _check_parameters(self) -> None:
        """Refuse a parameter of the subclass's own, before any work."""

    def fit(self, data: Any) -> Self:
        """Start afresh, on `Transitions`, `Shards` or a folder of shards."""
        return self._become(self._blank()._went_on(data))

    def partial_fit(self, data: Any) -> Self:
        """Go on with more data. It continues the last episode if its first state is the last next state."""
        return self._become(self._twin()._went_on(data))

    def learn(
        self,
        problem: Any,
        steps: int | None = None,
        *,
        episodes: int | None = None,
        policy: Any = None,
        callback: Callable[[Self], Any] | None = None,
    ) -> Self:
        """Collect from a simulator under `policy`, or uniform actions, and go on with that data.

        The default is 100,000 steps. `callback(learner)` is called once, at the end.
        """
        problem = as_problem(problem)
        self._check_parameters()
        steps = _DEFAULT_STEPS if steps is None and episodes is None else steps
        seed = derive(self.seed, 3, vars(self).get("steps_", 0))
        data = collect(problem, steps, episodes=episodes, policy=policy, seed=seed)
        self._become(self._twin()._went_on(data, problem))
        if callback is not None:
            callback(self)
        return self

    def _went_on(self, data: Any, problem: Problem | None = None) -> Self:
        self._check_parameters()
        if not hasattr(self, "states_"):
            self.discount_ = self._checked_discount(problem)
        with opened(data, self._follows_episodes()) as source:
            if self.of_actions and source.actions is None:
                raise InputError(f"{type(self).__name__} learns the values of actions, but the data has no action.")
            if not hasattr(self, "states_"):
                self._begin(source, problem)
            if source.costs != self.costs_:
                learned = "costs" if self.costs_ else "rewards"
                raise InputError(f"This model has learned from {learned}; do not mix the two.")
            # On small systems BLAS's threads gain nothing, and they keep the cores busy long after each call.
            with one_blas_thread() if weight_count(self.features_) < _FEW_WEIGHTS else contextlib.nullcontext():
                self._take(source)
        self.steps_ += source.rows
        return self

    def _checked_discount(self, problem: Problem | None) -> Any:
        discount = self.discount
        if discount is None and problem is not None:
            discount = _DEFAULT_DISCOUNT if problem.discount is None and self.controls else problem.discount
        if discount is None:
            raise InputError(f"{type(self).__name__} needs discount= here: it is part of the question.")
        if self.of_actions or np.ndim(discount) != 1 or not len(discount):
            return checks.number("discount", discount, 0, 1)
        return [checks.number("discount", each, 0, 1) for each in discount]

    def _begin(self, source: Source, problem: Problem | None = None) -> None:
        actions = source.actions if self.actions is None else ActionSpace(self.actions)
        self.actions_ = actions if self.of_actions else None
        count, ridge = len(self.actions_ or [0]), 0.0
        features = None if problem is None else problem.features()
        if self.features is not None:
            features = as_features(self.features)
        if features is None:
            features, ridge = defaults.for_least_squares(source.states, source.sample, source.rows, count)
        if features.joint and not self.of_actions:
            raise InputError("Joint features describe actions, so they cannot give V. Use LSTDQ.")
        self.features_ = features.fitted(source.states, source.sample, count)
        weight_count(self.features_)
        self.ridge_ = ridge if self.ridge is None else checks.number("ridge", self.ridge, 0)
        self.states_, self.costs_, self.steps_ = source.states, source.costs, 0

    def _coder(self) -> Coder:
        declared = None if self.actions is None else ActionSpace(self.actions)
        return Coder(self.states_, self.actions_ or declared, self.features_)


def as_episodes(model: Any, states: Any, targets: Any, costs: bool) -> Transitions:
    """States with given targets, as episodes of one step. The states may be those of some transitions."""
    targets = checks.finite("targets", targets)
    space = vars(model).get("states_") or getattr(model.features, "states_", None)
    if isinstance(states, Transitions):
        states, space = states.state, space or states.states
    rows = states.shape[0] if is_sparse(states) else len(states) if hasattr(states, "__len__") else 0
    if targets.ndim not in (1, 2) or len(targets) != rows:
        raise InputError(f"targets has shape {targets.shape}, but there are {rows} states.")
    signal: dict[str, Any] = {"cost" if costs else "reward": targets}
    return Transitions(state=states, next_state=states, terminated=True, states=space, **signal)
