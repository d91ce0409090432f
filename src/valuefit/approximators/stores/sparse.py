"""Linear weights for sparse features, with a lazy trace: a step's cost follows the active features alone."""

import numpy as np

from valuefit.approximators.stores.store import Store
from valuefit.core.arrays import Floats, Indices
from valuefit.core.jit.compiling import kernel
from valuefit.core.jit.lanes import lane, load_some
from valuefit.core.jit.parts import Size
from valuefit.features.row import Row

_RESCALE = 1e-4
"""Fold when `scale` leaves [1e-4, 1e4]. Cancellation in `base` then costs at most four digits."""
_NEGLIGIBLE = 1e-12
"""A trace entry is dropped once it is this small a share of what has lately been added."""
_ALIVE = 1e-300
"""Stands for a live entry that sums to exactly 0, which would otherwise be listed twice."""
_LANES = 4
_ZEROS = np.zeros(_LANES)


class SparseStore(Store):
    """w = `base` + `offset` · `trace`, and z = `scale` · `trace`.

    Decaying z changes only `scale`, and following it only `offset`. `live` lists the entries of `trace` that are
    not 0. A feature's weights for all actions lie side by side.
    """

    actions: Size
    base: Floats
    trace: Floats
    offset: float
    scale: float
    live: Indices
    live_count: int
    unit: float
    """The size of a typical feature, to judge what is negligible."""

    @classmethod
    def sized(cls, features: int, actions: int, **fields: object) -> "SparseStore":
        padded = features * actions + _LANES - 1
        vectors = {
            "base": np.zeros(padded),
            "trace": np.zeros(padded),
            "live": np.zeros(padded, dtype=np.uint32),
        }
        return cls(actions=actions, scale=1.0, unit=1.0, **vectors, **fields)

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
        """Four actions at a time, in registers. The vectors are padded so that reading past the last is safe."""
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
        self.scale *= factor
        if not _RESCALE < self.scale < 1 / _RESCALE:
            self.fold()

    @kernel(inline=False)
    def fold(self) -> None:
        """Move `offset` into `base` and `scale` into `trace`, and drop the entries that have faded."""
        kept, offset, scale, floor = 0, self.offset, self.scale, _NEGLIGIBLE * self.unit
        for position in range(self.live_count):
            i = self.live[position]
            entry = self.trace[i]
            self.base[i] += offset * entry
            stays = abs(entry * scale) > floor
            self.trace[i] = entry * scale if stays else 0.0
            self.live[kept] = i
            kept += stays
        self.live_count, self.offset, self.scale = kept, 0.0, 1.0

    def _set_trace(self, i: int, old: float, new: float) -> None:
        """Change one entry of `trace`, and leave w as it is."""
        self.live[self.live_count] = i
        self.live_count += old == 0.0
        self.trace[i] = new
        self.base[i] -= self.offset * (new - old)

    def add_trace(self, row: Row, action: int, amount: float) -> None:
        amount /= self.scale
        for k in range(row.count):
            i = row.index[k] * self.actions + action
            new = self.trace[i] + amount * row.amount(k)
            self._set_trace(i, self.trace[i], new if new != 0.0 else _ALIVE)
        if not row.binary and row.norm > 0.0:
            self.unit = min(self.unit, row.norm)

    def replace_trace(self, row: Row, action: int, amount: float) -> bool:
        for k in range(row.count):
            if row.amount(k) != 0.0 and row.amount(k) != 1.0:
                return False
        new = amount / self.scale + _ALIVE
        for k in range(row.count):
            if row.amount(k) != 0.0:
                i = row.index[k] * self.actions + action
                self._set_trace(i, self.trace[i], new)
        return True

    def trace_dot(self, row: Row, action: int) -> float:
        return self.scale * self._sum(self.trace, row, action)

    def follow_trace(self, amount: float) -> None:
        self.offset += amount * self.scale

    def read(self) -> Floats:
        weights, live = self.base[: 1 - _LANES].copy(), self.live[: self.live_count]
        weights[live] += self.offset * self.trace[live]
        return weights.reshape(-1, self.actions).T

    def write(self, weights: Floats) -> None:
        self.base[: 1 - _LANES], self.offset = weights.T.ravel(), 0.0

    def sound(self) -> bool:
        listed = np.sort(self.live[: max(self.live_count, 0)])
        inside = len(listed) == self.live_count and not self.trace[1 - _LANES :].any()
        return inside and np.array_equal(listed, np.flatnonzero(self.trace))
