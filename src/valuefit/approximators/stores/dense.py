"""Linear weights for dense features, joint or in a block for each action."""

from typing import ClassVar

import numpy as np

from valuefit.approximators.stores.store import Store
from valuefit.core.arrays import Floats
from valuefit.core.jit.vectors import add_scaled, dot, rescale
from valuefit.features.row import Row

_RESCALE = 1e-8


class DenseStore(Store):
    """z = `trace_scale` · `trace`, so that decaying it takes no pass over the vector."""

    remembered: ClassVar[tuple[str, ...]] = ("trace", "trace_scale")
    weights: Floats
    trace: Floats
    trace_scale: float
    blocks: int

    @classmethod
    def sized(cls, features: int, blocks: int, **fields: object) -> "DenseStore":
        vectors = {name: np.zeros(features * blocks) for name in ("weights", "trace")}
        return cls(blocks=blocks, trace_scale=1.0, **vectors, **fields)

    def _starts(self, row: Row, action: int) -> tuple[int, int]:
        """Where an action's weights start, and where its features do."""
        return (0, action * row.count) if row.joint else (action * row.count, 0)

    def _dot(self, vector: Floats, row: Row, action: int) -> float:
        mine, theirs = self._starts(row, action)
        return dot(vector, mine, row.value, theirs, row.count)

    def _add(self, vector: Floats, row: Row, action: int, amount: float) -> None:
        mine, theirs = self._starts(row, action)
        add_scaled(vector, mine, amount, row.value, theirs, row.count)

    def value(self, row: Row, action: int) -> float:
        return self._dot(self.weights, row, action)

    def add(self, row: Row, action: int, amount: float) -> None:
        self._add(self.weights, row, action, amount)

    def decay_trace(self, factor: float) -> None:
        self.trace_scale *= factor
        if not _RESCALE < self.trace_scale < 1 / _RESCALE:
            rescale(self.trace, self.trace_scale)
            self.trace_scale = 1.0

    def add_trace(self, row: Row, action: int, amount: float) -> None:
        self._add(self.trace, row, action, amount / self.trace_scale)

    def replace_trace(self, row: Row, action: int, amount: float) -> None:
        mine, theirs = self._starts(row, action)
        new = amount / self.trace_scale
        for k in range(row.count):
            self.trace[mine + k] = new if row.value[theirs + k] == 1.0 else self.trace[mine + k]

    def trace_dot(self, row: Row, action: int) -> float:
        return self.trace_scale * self._dot(self.trace, row, action)

    def follow_trace(self, amount: float) -> None:
        add_scaled(self.weights, 0, amount * self.trace_scale, self.trace, 0, len(self.trace))

    def position(self, row: Row, action: int, k: int) -> int:
        return self._starts(row, action)[0] + k

    def add_entry(self, row: Row, action: int, k: int, amount: float) -> None:
        self.weights[self.position(row, action, k)] += amount

    @property
    def shape(self) -> tuple[int, int]:
        return self.blocks, len(self.weights) // self.blocks

    def read(self) -> Floats:
        return self.weights.reshape(self.shape).copy()

    def write(self, weights: Floats | float) -> None:
        self.weights.reshape(self.shape)[...] = weights
