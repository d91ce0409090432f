"""Prediction in one solve: least-squares Monte Carlo, and LSTD(λ) (Bradtke & Barto 1996; Boyan 2002)."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from valuefit.approximators.model import chunks
from valuefit.approximators.weighted import WeightedModel
from valuefit.batch import sums_entries
from valuefit.batch.linear import LinearLearner, as_episodes
from valuefit.core import checks
from valuefit.core.actions import ActionsLike
from valuefit.core.archive import Entries
from valuefit.core.arrays import Flags, Floats, Matrix
from valuefit.core.errors import InputError
from valuefit.core.transitions import Transitions
from valuefit.experience.policies import PolicyLike
from valuefit.experience.target_policy import ratios
from valuefit.features.defaults import FeaturesLike
from valuefit.learning.coder import Coder
from valuefit.learning.task import Task
from valuefit.linalg import recursive
from valuefit.linalg.matrices import weight_count
from valuefit.linalg.recursive import Recursion
from valuefit.linalg.return_sums import Returns, returns_of
from valuefit.linalg.solver import Solver
from valuefit.linalg.sums import Sums, sums_of
from valuefit.logs.sources import Source


class LeastSquares(LinearLearner):
    """Keeps sums, and solves them when it is next read, so that many calls of `partial_fit` cost one solve.

    With several signals or discounts, values have shape (n, signals, discounts) and weights have shape
    (signals, discounts, features). An axis is left out where one number was given.
    """

    takes_signals = True
    target_policy: PolicyLike
    trace_decay: float = 0.0
    signals_: tuple[int, ...]
    _total: Any = None

    def _summing(self) -> Callable[[Transitions], Any]:
        """A function from a batch to its sums, small enough to send to a worker."""
        raise NotImplementedError

    def _sums(self) -> Sums:
        return self._total

    def _check_parameters(self) -> None:
        checks.number("trace_decay", self.trace_decay, 0, 1)

    def _follows_episodes(self) -> bool:
        return self.trace_decay > 0

    def _solve(self, source: Source) -> None:
        if vars(self).setdefault("signals_", source.signals) != source.signals:
            raise InputError(f"A row's reward had shape {self.signals_} before, and has {source.signals} now.")
        self.trace_decay_ = self.trace_decay
        self._total = self._with(source)
        for name in ("_solved", "_quick"):
            vars(self).pop(name, None)

    def _with(self, source: Source) -> Any:
        with np.errstate(over="ignore", invalid="ignore"):
            more = source.total(self._summing())
            total = more if self._total is None else self._total + more
        if not total.finite():
            raise InputError("The sums overflowed. Scale features and rewards down; with ratios, use LSTD with less λ.")
        return total

    def fit(self, data: Any) -> Self:
        """Start afresh, on `Transitions`, `Shards` or a folder of shards."""
        with self._attempt(afresh=True):
            self.partial_fit(data)._solved  # noqa: B018
        return self

    @functools.cached_property
    def _solved(self) -> tuple[Floats, list[int | None]]:
        """Weights of shape (discounts, signals, features), and each system's rank."""
        if self._total is None:
            raise AttributeError(f"This {type(self).__name__} has learned nothing yet.")
        if isinstance(self._total, Recursion):
            return self._total.weights, [None] * len(self._total.weights)
        sums, weights, ranks = self._sums(), [], []
        for a, b in zip(sums.a, sums.b, strict=True):
            solver = Solver(a, sums.c.diagonal(), self.ridge_)
            weights.append(solver(b).T)
            ranks.append(solver.rank)
        return np.array(weights), ranks

    @property
    def _solution(self) -> Floats:  # type: ignore[override]
        return self._solved[0][0, 0].reshape(-1, self.features_.size_)

    @property
    def rank_(self) -> Any:
        """The rank of A, or a list with several discounts. None with a ridge, or from the sparse solver."""
        return self._solved[1] if np.ndim(self.discount_) else self._solved[1][0]

    @property
    def _axes(self) -> tuple[int, ...]:
        return (*self.signals_, *np.shape(self.discount_))

    @property
    def weights_(self) -> Floats:
        """A copy of the weights, with features on the last axis."""
        if not (hasattr(self, "signals_") and self._axes):
            return super().weights_
        return self.sign * self._solved[0].transpose(1, 0, 2).reshape(*self._axes, -1) + 0.0

    def _coded_state_values(self, rows: Matrix, allowed: Flags | None) -> Floats:
        if not self._axes:
            return super()._coded_state_values(rows, allowed)
        weights = (self.sign * self.weights_).reshape(-1, self.features_.size_).T
        values = np.empty((rows.shape[0], weights.shape[1]))
        for part in chunks(len(values), self.features_.width_):
            values[part] = self.features_.matrix(rows[part])[0] @ weights
        return values.reshape(len(values), *self._axes)

    def _entries(self) -> Entries:
        return {"weights": self._solved[0], "rank": self._solved[1]} | sums_entries.pack(self._total)

    def _restore(self, entries: Entries) -> None:
        weights, rank, self._total = entries.pop("weights"), entries.pop("rank"), None
        total = {name: entries.pop(name, None) for name in ("sums", "returns", "recursion")}
        WeightedModel._restore(self, entries)
        if weights.shape != (np.size(self.discount_), math.prod(self.signals_), weight_count(self.features_)):
            raise InputError("its weights do not match its features, signals and discounts.")
        self._total, self._solved = sums_entries.unpack(total, weights), (weights, rank)


def _td_sums(coder: Coder, policy: PolicyLike, discount: Any, trace_decay: float, data: Transitions) -> Sums:
    data = coder(data)
    return sums_of(data, coder.features, discount, trace_decay, ratios(policy, data, required=True))


@dataclass(eq=False, repr=False)
class LSTD(LeastSquares):
    """The weights at which TD(λ)'s updates over the data sum to zero.

    The policy is the one that made the data, unless there is a `target_policy` or the data carries `ratio`.
    `ridge` adds that multiple of the identity to A. `recursive` keeps the weights up to date after every row, at a
    cost of features² a row; its ridge is 1e-6 unless given.
    """

    features: FeaturesLike | None = None
    _: KW_ONLY
    discount: float | Sequence[float] | None = None
    trace_decay: float = 0.0
    recursive: bool = False
    ridge: float | None = None
    target_policy: PolicyLike = None
    actions: ActionsLike | None = None
    seed: int | None = None

    def _summing(self) -> Callable[[Transitions], Sums]:
        return functools.partial(_td_sums, self._coder(), self.target_policy, self.discount_, self.trace_decay)

    def _with(self, source: Source) -> Any:
        if not (self.recursive if self._total is None else isinstance(self._total, Recursion)):
            return super()._with(source)
        if source.held is None:
            raise InputError("Recursive LSTD takes one row after another. For shards, leave recursive out.")
        data, discounts = self._coder()(source.held), np.ravel(self.discount_).tolist()
        self.ridge_ = checks.positive("ridge", self.ridge_ or (recursive.RIDGE if self.ridge is None else 0))
        so_far = self._total or Recursion.start(self.features_.size_, len(discounts), data.reward[0].size, self.ridge_)
        return so_far.after(data, self.features_, discounts, self.trace_decay, ratios(self.target_policy, data, True))


def _return_sums(coder: Coder, policy: PolicyLike, discount: Any, data: Transitions) -> Returns:
    data = coder(data)
    return returns_of(data, coder.features, discount, ratios(policy, data, required=True))


@dataclass(eq=False, repr=False)
class LSMC(LeastSquares):
    """Regression on the return from each state, or on given targets: `fit(states, targets)`.

    A cut episode is closed with the fitted value of its last state. Off-policy, each return is weighted by the
    product of the ratios from its step on.
    """

    _given_targets = False

    features: FeaturesLike | None = None
    _: KW_ONLY
    discount: float | Sequence[float] | None = None
    ridge: float | None = None
    target_policy: PolicyLike = None
    actions: ActionsLike | None = None
    seed: int | None = None

    def fit(self, data: Any, targets: ArrayLike | None = None) -> Self:
        """Start afresh, on transitions or shards; or on states, with a target or a row of targets for each."""
        if targets is None:
            return super().fit(data)
        with self._attempt(afresh=True):
            return self.partial_fit(data, targets)

    def partial_fit(self, data: Any, targets: ArrayLike | None = None) -> Self:
        """Go on with more transitions, or more states and targets."""
        with self._attempt():
            self._given_targets = targets is not None
            if targets is not None:
                costs = data.costs if isinstance(data, Transitions) else vars(self).get("costs_", False)
                data = as_episodes(self, data, targets, costs)
            self._go_on(data)
            self._given_targets = False
        return self

    def _checked_discount(self, task: Task) -> float | list[float]:
        return 1.0 if self.discount is None and self._given_targets else super()._checked_discount(task)

    def _follows_episodes(self) -> bool:
        return True

    def _summing(self) -> Callable[[Transitions], Returns]:
        policy = None if self._given_targets else self.target_policy
        return functools.partial(_return_sums, self._coder(), policy, self.discount_)

    def _sums(self) -> Sums:
        return self._total.closed()
