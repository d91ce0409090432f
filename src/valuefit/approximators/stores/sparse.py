"""Linear weights for sparse features, with a lazy trace: a step's cost follows the active features alone."""

from typing import ClassVar

import numpy as np

from valuefit.approximators.stores.store import Store
from valuefit.core.arrays import Floats, Indices
from valuefit.core.errors import InputError
from valuefit.core.jit.compiling import kernel
from valuefit.core.jit.lanes import lane, load_some
from valuefit.core.jit.parts import Memory, Size
from valuefit.features.row import Row

_RESCALE = 1e-4
"""Fold when `trace_scale` leaves [1e-4, 1e4]. Cancellation in `base` then costs at most four digits."""
_NEGLIGIBLE = 1e-12
"""A trace entry is dropped once it is this small a share of what has lately been added."""
_ALIVE = 1e-300
"""Stands for a live entry that sums to exactly 0, which would otherwise be listed twice."""
_LANES = 4
_PADDING = _LANES - 1
_ZEROS = np.zeros(_LANES)


class SparseStore(Store):
    """w = `base` + `offset` · `trace`, and z = `trace_scale` · `trace`.

    Decaying z changes only `trace_scale`, and following it only `offset`. `live` lists the entries of `trace` that are
    not 0. A feature's weights for all actions lie side by side.
    """

    remembered: ClassVar[tuple[str, ...]] = ("trace_scale", "typical_norm")
    actions: Size
    base: Floats
    trace: Floats
    offset: float
    trace_scale: float
    live: Indices
    live_count: int
    typical_norm: float
    """The size of a typical feature, to judge what is negligible."""

    @classmethod
    def sized(cls, features: int, actions: int, **fields: object) -> "SparseStore":
        padded = features * actions + _PADDING
        vectors = {
            "base": np.zeros(padded),
            "trace": np.zeros(padded),
            "live": np.zeros(padded, dtype=np.uint32),
        }
        return cls(actions=actions, trace_scale=1.0, typical_norm=1.0, **vectors, **fields)

    def _sum(self, vector: Floats, row: Row, action: int) -> float:
        total = 0.0
        for k in range(row.count):
            total += vector[row.index[k] * self.actions + action] * row.amount(k)
        return total

    def value(self, row: Row, action: int) -> float:
        if self.offset == 0.0:
            return self._sum(self.base, row, action)
        total = 0.0
        for k in range(row.count):
            i = row.index[k] * self.actions + action
            total += (self.base[i] + self.offset * self.trace[i]) * row.amount(k)
        return total

    def values(self, row: Row, out: Floats) -> None:
        """Several actions at a time, in registers. The vectors are padded so that reading past the last is safe."""
        base, trace, offset, actions = self.base, self.trace, self.offset, self.actions
        for first in range(0, actions, _LANES):
            sums = load_some(_ZEROS, 0, _LANES)
            if offset == 0.0:
                for k in range(row.count):
                    sums += load_some(base, row.index[k] * actions + first, _LANES) * row.amount(k)
            else:
                for k in range(row.count):
                    i = row.index[k] * actions + first
                    sums += (load_some(base, i, _LANES) + offset * load_some(trace, i, _LANES)) * row.amount(k)
            for action in range(first, min(first + _LANES, actions)):
                out[action] = lane(sums, action - first)

    def add(self, row: Row, action: int, amount: float) -> None:
        for k in range(row.count):
            self.base[row.index[k] * self.actions + action] += amount * row.amount(k)

    def decay_trace(self, factor: float) -> None:
        self.trace_scale *= factor
        if not _RESCALE < self.trace_scale < 1 / _RESCALE:
            self.fold()

    @kernel(inline=False)
    def fold(self) -> None:
        """Move `offset` into `base` and `trace_scale` into `trace`, and drop the entries that have faded."""
        kept, offset, scale, floor = 0, self.offset, self.trace_scale, _NEGLIGIBLE * self.typical_norm
        for position in range(self.live_count):
            i = self.live[position]
            entry = self.trace[i]
            self.base[i] += offset * entry
            stays = abs(entry * scale) > floor
            self.trace[i] = entry * scale if stays else 0.0
            self.live[kept] = i
            kept += stays
        self.live_count, self.offset, self.trace_scale = kept, 0.0, 1.0

    def _set_trace(self, i: int, old: float, new: float) -> None:
        """Change one entry of `trace`, and leave w as it is."""
        self.live[self.live_count] = i
        self.live_count += old == 0.0
        self.trace[i] = new
        self.base[i] -= self.offset * (new - old)

    def add_trace(self, row: Row, action: int, amount: float) -> None:
        amount /= self.trace_scale
        for k in range(row.count):
            i = row.index[k] * self.actions + action
            new = self.trace[i] + amount * row.amount(k)
            self._set_trace(i, self.trace[i], new if new != 0.0 else _ALIVE)
        if not row.binary and row.norm > 0.0:
            self.typical_norm = min(self.typical_norm, row.norm)

    def replace_trace(self, row: Row, action: int, amount: float) -> None:
        new = amount / self.trace_scale + _ALIVE
        for k in range(row.count):
            if row.amount(k) != 0.0:
                i = row.index[k] * self.actions + action
                self._set_trace(i, self.trace[i], new)

    def trace_dot(self, row: Row, action: int) -> float:
        return self.trace_scale * self._sum(self.trace, row, action)

    def follow_trace(self, amount: float) -> None:
        self.offset += amount * self.trace_scale

    def position(self, row: Row, action: int, k: int) -> int:
        return action * ((len(self.base) - _PADDING) // self.actions) + row.index[k]

    def add_entry(self, row: Row, action: int, k: int, amount: float) -> None:
        self.base[row.index[k] * self.actions + action] += amount

    # The methods below run in Python.

    @property
    def shape(self) -> tuple[int, int]:
        return self.actions, (len(self.base) - _PADDING) // self.actions

    def _in_blocks(self, vector: Floats) -> Floats:
        """A view with a row for each action."""
        return vector[: len(vector) - _PADDING].reshape(-1, self.actions).T

    def _folded(self, base: Floats, offset: float) -> Floats:
        vector, live = base.copy(), self.live[: self.live_count]
        vector[live] += offset * self.trace[live]
        return self._in_blocks(vector)

    def read(self) -> Floats:
        return self._folded(self.base, self.offset)

    def write(self, weights: Floats | float) -> None:
        self._in_blocks(self.base)[...], self.offset = weights, 0.0

    def memory(self) -> Memory:
        live = self.live[: self.live_count].astype(np.int64)
        trace = {"trace": self.trace[live], "trace_index": live % self.actions * self.shape[1] + live // self.actions}
        return super().memory() | trace | {"unrounded": {"weights": self.base[live], "step": self.offset}}

    def recall(self, memory: Memory) -> None:
        super().recall(memory)
        self.trace[self.live[: self.live_count]], self.live_count = 0.0, 0
        if not len(index := memory["trace_index"]):
            self.offset = (memory.get("unrounded") or {}).get("step", 0.0)
            return
        actions, size = self.shape
        if index.min() < 0 or index.max() >= actions * size or len(np.unique(index)) < len(index):
            raise InputError("its trace does not fit its weights.")
        live = index % size * actions + index // size
        self.live[: len(live)], self.live_count = live, len(live)
        self.trace[live] = np.where(memory["trace"] == 0.0, _ALIVE, memory["trace"])
        if unrounded := memory.get("unrounded"):
            self.base[live], self.offset = unrounded["weights"], unrounded["step"]
