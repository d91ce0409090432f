"""LSPI's passes over data. Only N = Σ x x'ᵀ depends on the policy, so a pass touches the rows whose action changed."""

import dataclasses
import functools
import itertools
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from valuefit.approximators.greedy import NO_ACTION, best_actions
from valuefit.core.arrays import Flags, Floats, Ints, Matrix
from valuefit.core.executors import on_cores
from valuefit.core.transitions import Transitions
from valuefit.features.base import Features
from valuefit.linalg import matrices, products
from valuefit.linalg.matrices import added, in_blocks, outer_sum

_KEPT_BYTES = {"dense": 2**31, "sparse": 2**28}
"""Features are kept between passes up to this size, and computed again beyond it."""
_FEW_ACTIONS = 4
_WORTH_THREADS = 2**20


@dataclasses.dataclass(frozen=True)
class GreedyPolicy:
    """The best allowed action under `weights`, (blocks, size). One that is not `usable` is a last resort."""

    weights: Floats
    usable: Flags

    def choose(self, there: Matrix, allowed: Flags | None) -> Ints:
        if sparse.issparse(there):
            values = there @ self.weights.T
        else:
            values = products.scores(there.reshape(-1, there.shape[-1]), self.weights).reshape(len(there), -1)
        return best_actions(values, allowed, self.usable)


@dataclasses.dataclass(frozen=True)
class Totals:
    """Named totals that add up. A matrix's key holds the block of weights that its rows belong to."""

    named: dict[Any, Any]

    def __add__(self, other: "Totals") -> "Totals":
        shared = {key: added(self.named[key], other.named[key]) for key in self.named.keys() & other.named.keys()}
        return Totals(self.named | other.named | shared)


class _Piece:
    """Rows that share a block of weights, and that either all terminate or all go on."""

    def __init__(self, data: Transitions, rows: Ints, features: Features, keep: bool) -> None:
        self.data, self.rows, self.features, self.keep = data, rows, features, keep
        self.block = 0 if features.joint else int(self._actions()[0])
        self.going = not data.terminated[rows[0]]
        self.chosen: Any = np.full(len(rows) * self.going, NO_ACTION, dtype=np.int32)
        self._here: Matrix = None
        self._there: Matrix = None

    def _actions(self, picked: Any = slice(None)) -> Ints:
        assert self.data.coded.action is not None
        return self.data.coded.action[self.rows[picked]]

    def here(self, picked: Any = slice(None)) -> Any:
        """Rows may be picked only while none are kept."""
        if self._here is not None:
            return self._here
        action = self._actions(picked) if self.features.joint else None
        here = matrices.taken(self.features, self.data.coded.state[self.rows[picked]], action)
        if self.keep and isinstance(picked, slice):
            self._here = here
        return here

    def there(self) -> tuple[Any, Flags | None]:
        if self._there is not None:
            return self._there
        allowed = None if self.data.next_allowed is None else self.data.next_allowed[self.rows]
        there = self.features.matrix(self.data.coded.next_state[self.rows], allowed)
        if self.keep:
            self._there = there
        return there

    def begin(self, policy: GreedyPolicy) -> Totals:
        """C and b, and N for the first policy."""
        here = self.here()
        fixed = {("c", self.block): outer_sum(here, here), ("b", self.block): here.T @ self.data.reward[self.rows]}
        self.chosen[:] = NO_ACTION
        return Totals(fixed) + self.follow(policy, here=here)

    def _choices(self, policy: GreedyPolicy, before: GreedyPolicy | None) -> tuple[Any, Ints, Ints]:
        there, allowed = self.there()
        return there, self.chosen if before is None else before.choose(there, allowed), policy.choose(there, allowed)

    def changes(self, policy: GreedyPolicy, before: GreedyPolicy | None = None) -> Totals:
        """How many next actions `follow` would change."""
        return Totals({"changed": int(np.not_equal(*self._choices(policy, before)[1:]).sum()) if self.going else 0})

    def follow(self, policy: GreedyPolicy, before: GreedyPolicy | None = None, here: Matrix = None) -> Totals:
        """The change in N from the policy `before`, or else from the last one followed."""
        if not self.going:
            return Totals({"changed": 0})
        there, old, new = self._choices(policy, before)
        moved, self.chosen = np.flatnonzero(old != new), new.astype(np.int32)
        if not len(moved):
            return Totals({"changed": 0})

        here, actions = self._here if here is None else here, self.features.actions_
        if here is None:
            here, there, old, new = self.here(moved), there[moved], old[moved], new[moved]
            moved = np.arange(len(moved))
        if there.ndim == 2 and not sparse.issparse(there):
            change = _dense_change(here, there, moved, old[moved], new[moved], actions)
        elif len(moved) == len(new):
            change = _change(here, there, old, new, actions)
        else:
            change = _change(here[moved], there[moved], old[moved], new[moved], actions)
        return Totals({"changed": len(moved), ("n", self.block): change})

    def outside(self, weights: Floats, low: float, high: float) -> Totals:
        values = self.here() @ weights[self.block]
        return Totals({"outside": int(((values < low) | (values > high)).sum())})


def _change(here: Matrix, there: Matrix, old: Ints, new: Ints, actions: int) -> Any:
    """For joint or sparse features."""

    def under(action: Ints) -> Any:
        some = np.maximum(action, 0)
        picked = there[np.arange(len(action)), some] if there.ndim == 3 else in_blocks(there, some, actions)
        return matrices.scaled(picked, None if action.min() >= 0 else action >= 0)

    return outer_sum(here, under(new) if old.max() < 0 else under(new) - under(old))


def _dense_change(here: Floats, there: Floats, moved: Ints, old: Ints, new: Ints, actions: int) -> Floats:
    """Rows that move between the same two actions share one product, which leaves one block and enters the other."""
    nowhere, size = np.full(len(moved), NO_ACTION), here.shape[1]
    change = np.zeros((size, actions + 1, size))
    for source, target in [(old, new)] if actions <= _FEW_ACTIONS else [(old, nowhere), (nowhere, new)]:
        move = (source + 1) * (actions + 1) + target + 1
        for kind in np.flatnonzero(np.bincount(move)[1:]) + 1:
            product = products.product(here, there, moved[move == kind])
            change[:, kind // (actions + 1)] -= product
            change[:, kind % (actions + 1)] += product
    return change[:, 1:].reshape(len(change), -1)


class Pieces:
    """Coded transitions, cut into pieces that all cores work on."""

    def __init__(self, data: Transitions, features: Features, keep: bool = True) -> None:
        assert data.coded.action is not None
        kind = data.terminated.astype(np.min_scalar_type(2 * features.actions_))
        if not features.joint:
            kind += 2 * data.coded.action.astype(kind.dtype)
        order, length = np.argsort(kind, kind="stable"), matrices.chunk_rows(features)
        numbers = features.width_ * (1 + (features.actions_ if features.joint else 1))
        kept = keep * (_KEPT_BYTES["sparse"] // 12 if features.sparse else _KEPT_BYTES["dense"] // 8) // numbers
        self._threaded = len(data) * numbers > _WORTH_THREADS
        self._pieces = [
            _Piece(data, order[start : min(start + length, end)], features, start < kept)
            for first, end in itertools.pairwise([0, *np.cumsum(np.bincount(kind))])
            for start in range(first, end, length)
        ]

    def total(self, method: str, *arguments: Any) -> Totals:
        """The sum of a method of each piece: `begin`, `follow`, `changes` or `outside`."""
        call = operator.methodcaller(method, *arguments)
        parts: Iterator[Totals] = on_cores(call, self._pieces) if self._threaded else map(call, self._pieces)
        return functools.reduce(operator.add, parts)


def assembled(totals: Totals, name: str, features: Features) -> Any:
    """The whole of C or N from a totals's blocks."""
    size, blocks = features.size_, 1 if features.joint else features.actions_
    width = size if name == "c" else blocks * size
    if features.sparse:
        parts = [totals.named.get((name, block), sparse.csr_array((size, width))) for block in range(blocks)]
        return (sparse.block_diag if name == "c" else sparse.vstack)(parts, format="csr")
    whole = np.zeros((blocks * size, blocks * size))
    for block in range(blocks):
        rows = slice(block * size, (block + 1) * size)
        whole[rows, rows if name == "c" else slice(None)] = totals.named.get((name, block), 0.0)
    return whole
