"""Linear stores that also keep the helper weights h of gradient TD."""

import numpy as np

from valuefit.approximators.stores.dense import DenseStore
from valuefit.approximators.stores.sparse import SparseStore
from valuefit.approximators.stores.store import Store
from valuefit.core.arrays import Floats
from valuefit.core.jit.compiling import kernel
from valuefit.core.jit.parts import Memory
from valuefit.core.jit.vectors import add_scaled, dot, rescale
from valuefit.features.row import Row

_SHRUNK = 1e-100
"""`helper_scale` moves into the vector below this. It multiplies, so no digits are lost on the way."""


class DenseHelperStore(DenseStore):
    """h = `helper_scale` · `helper`"""

    remembered = (*DenseStore.remembered, "helper", "helper_scale")
    helper: Floats
    helper_scale: float

    def helper_value(self, row: Row, action: int) -> float:
        return self.helper_scale * self._dot(self.helper, row, action)

    def trace_helper(self) -> float:
        return self.trace_scale * self.helper_scale * dot(self.trace, 0, self.helper, 0, len(self.trace))

    def add_helper(self, row: Row, action: int, amount: float) -> None:
        self._add(self.helper, row, action, amount / self.helper_scale)

    def helper_follow_trace(self, amount: float) -> None:
        add_scaled(self.helper, 0, amount * self.trace_scale / self.helper_scale, self.trace, 0, len(self.trace))

    def shrink_helper(self, factor: float) -> None:
        self.helper_scale *= factor
        if self.helper_scale < _SHRUNK:
            rescale(self.helper, self.helper_scale)
            self.helper_scale = 1.0


class SparseHelperStore(SparseStore):
    """h = `helper_scale` · (`helper` + `helper_offset` · `trace`), as lazy as w is.

    z·h would take a pass over the trace, so it is kept up as entries change, and summed afresh at each fold.
    """

    remembered = (*SparseStore.remembered, "helper_scale")
    helper: Floats
    helper_offset: float
    helper_scale: float
    cross: float
    """`trace` · h / `helper_scale`"""
    square: float
    """`trace` · `trace`"""

    _fold_weights = SparseStore.fold
    _set_entry = SparseStore._set_trace

    def helper_value(self, row: Row, action: int) -> float:
        total = self._sum(self.helper, row, action)
        if self.helper_offset != 0.0:
            total += self.helper_offset * self._sum(self.trace, row, action)
        return self.helper_scale * total

    def trace_helper(self) -> float:
        return self.trace_scale * self.helper_scale * self.cross

    def add_helper(self, row: Row, action: int, amount: float) -> None:
        amount /= self.helper_scale
        if self.live_count:
            self.cross += amount * self._sum(self.trace, row, action)
        for k in range(row.count):
            self.helper[row.index[k] * self.actions + action] += amount * row.amount(k)

    def helper_follow_trace(self, amount: float) -> None:
        amount *= self.trace_scale / self.helper_scale
        self.helper_offset += amount
        self.cross += amount * self.square

    def shrink_helper(self, factor: float) -> None:
        self.helper_scale *= factor
        if self.helper_scale < _SHRUNK:
            rescale(self.helper, self.helper_scale)
            self.helper_offset *= self.helper_scale
            self.cross *= self.helper_scale
            self.helper_scale = 1.0

    def _set_trace(self, i: int, old: float, new: float) -> None:
        change, lazy = new - old, self.helper[i]
        self.cross += change * (lazy + self.helper_offset * old)
        self.square += change * (new + old)
        self.helper[i] = lazy - self.helper_offset * change
        self._set_entry(i, old, new)

    @kernel(inline=False)
    def fold(self) -> None:
        offset, cross, square = self.helper_offset, 0.0, 0.0
        for position in range(self.live_count):
            i = self.live[position]
            self.helper[i] += offset * self.trace[i]
        self._fold_weights()
        for position in range(self.live_count):
            i = self.live[position]
            cross += self.trace[i] * self.helper[i]
            square += self.trace[i] * self.trace[i]
        self.helper_offset, self.cross, self.square = 0.0, cross, square

    def memory(self) -> Memory:
        memory: Memory = super().memory() | {"helper": self._folded(self.helper, self.helper_offset).ravel()}
        memory["unrounded"] |= {"helper": self.helper[self.live[: self.live_count]], "helper_step": self.helper_offset}
        memory["unrounded"] |= {"cross": self.cross, "square": self.square}
        return memory

    def recall(self, memory: Memory) -> None:
        super().recall(memory)
        self._in_blocks(self.helper)[...] = memory["helper"].reshape(self.shape)
        live = self.live[: self.live_count]
        if unrounded := memory.get("unrounded"):
            self.helper[live], self.helper_offset = unrounded["helper"], unrounded["helper_step"]
            self.cross, self.square = unrounded["cross"], unrounded["square"]
        else:
            self.helper_offset, self.cross, self.square = 0.0, np.sum(self.trace * self.helper), np.sum(self.trace**2)


def with_helper(store: Store) -> Store:
    """A store that takes over the vectors of a new linear one, and has h = 0."""
    kind = SparseHelperStore if isinstance(store, SparseStore) else DenseHelperStore
    fields = store.fields()
    return kind(**fields, helper=np.zeros_like(fields["trace"]), helper_scale=1.0)
