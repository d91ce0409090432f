"""What least-squares learners share."""

import contextlib
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from valuefit.approximators.weighted import SolvedModel
from valuefit.core import checks
from valuefit.core.arrays import States
from valuefit.core.errors import InputError
from valuefit.core.executors import one_blas_thread
from valuefit.core.states import is_sparse
from valuefit.core.transitions import Transitions
from valuefit.features.base import Features
from valuefit.features.defaults import for_least_squares
from valuefit.learning.from_data import StreamLearner
from valuefit.learning.learner import Learner
from valuefit.learning.task import Task
from valuefit.linalg.matrices import weight_count
from valuefit.logs.sources import Source

_FEW_WEIGHTS = 1000


class LinearLearner(StreamLearner, SolvedModel):
    """A subclass gives `_solve`, which must replace what it has learned and never change it in place."""

    takes_shards = True
    fixed = ("features", "actions", "discount", "ridge", "recursive", "trace_decay")
    ridge: float | None
    ridge_: float

    def _solve(self, source: Source) -> None:
        raise NotImplementedError

    def _take(self, source: Source) -> None:
        # On small systems BLAS's threads gain nothing, and they keep the cores busy long after each call.
        with one_blas_thread() if weight_count(self.features_) < _FEW_WEIGHTS else contextlib.nullcontext():
            self._solve(source)
        self.steps_ += source.rows

    def _settle(self, task: Task) -> None:
        self.ridge_ = 0.0
        super()._settle(task)
        if self.ridge is not None:
            self.ridge_ = checks.number("ridge", self.ridge, 0)

    def _default_features(self, task: Task) -> Features:
        features, self.ridge_ = for_least_squares(task.states, task.sample, task.rows, len(self.actions_ or [0]))
        return features

    def _checked_discount(self, task: Task) -> float | list[float]:
        if self.of_actions or np.ndim(self.discount) != 1 or not len(self.discount):
            return super()._checked_discount(task)
        return [checks.number("discount", each, 0, 1) for each in self.discount]


def as_episodes(model: Learner, states: States, targets: ArrayLike, costs: bool) -> Transitions:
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
