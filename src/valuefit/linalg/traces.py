"""The eligibility trace of every row of a matrix of features: z = decay · z + x."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from valuefit.core.arrays import Flags, Floats, Ints
from valuefit.core.jit.parts import Part

_FADED = 1e-17
"""A sparse trace drops an entry that has fallen to this share of what was last added to it."""
_VANISHED = 1e-150
_ENTRIES_AT_ONCE = 2**22


class _Recurrence(Part):
    rows: Floats
    decay: Floats

    def run(self) -> None:
        rows = self.rows
        for i in range(1, len(rows)):
            decay = self.decay[i]
            for k in range(rows.shape[1] if decay != 0.0 else 0):
                entry = rows[i, k] + decay * rows[i - 1, k]
                rows[i, k] = 0.0 if abs(entry) < _VANISHED else entry  # subnormal numbers are slow


def accumulated(rows: Floats, decay: Floats) -> Floats:
    """yᵢ = rowsᵢ + decayᵢ · yᵢ₋₁"""
    recurrence = _Recurrence(rows=np.array(rows, dtype=np.float64, order="C"), decay=np.ascontiguousarray(decay))
    recurrence.call("run")
    return recurrence.rows


class _SparseTraces(Part):
    """Reads one CSR matrix and writes another. The first `count` of `live` are the trace's entries."""

    starts: Ints
    index: Ints
    value: Floats
    decay: Floats
    trace: Floats
    floor: Floats
    is_live: Flags
    live: Ints
    count: int
    out_starts: Ints
    out_index: Ints
    out_value: Floats

    def fill(self, first: int) -> int:
        """Write rows from `first` while there is room, and give the next to write."""
        written = 0
        for i in range(first, len(self.decay)):
            if written + self.count + self.starts[i + 1] - self.starts[i] > len(self.out_index):
                return i
            self._fade(self.decay[i])
            for k in range(self.starts[i], self.starts[i + 1]):
                self._add(self.index[k], self.value[k])
            for k in range(self.count):
                self.out_index[written + k], self.out_value[written + k] = self.live[k], self.trace[self.live[k]]
            written += self.count
            self.out_starts[i - first + 1] = written
        return len(self.decay)

    def _fade(self, decay: float) -> None:
        kept = 0
        for k in range(self.count):
            feature = self.live[k]
            self.trace[feature] *= decay
            if abs(self.trace[feature]) > self.floor[feature]:
                self.live[kept] = feature
                kept += 1
            else:
                self.trace[feature], self.is_live[feature] = 0.0, False
        self.count = kept

    def _add(self, feature: int, amount: float) -> None:
        if not self.is_live[feature]:
            self.live[self.count], self.is_live[feature] = feature, True
            self.count += 1
        self.trace[feature] += amount
        self.floor[feature] = _FADED * abs(self.trace[feature])


def traces(matrix: Any, decay: Floats) -> Iterator[tuple[slice, Any]]:
    """Stretches of rows with their traces, starting from zero. Sparse traces come in stretches of bounded size."""
    rows, size = matrix.shape
    if not sparse.issparse(matrix):
        yield slice(0, rows), accumulated(matrix, decay)
        return
    room = min(_ENTRIES_AT_ONCE, rows * min(size, matrix.nnz)) + min(size, matrix.nnz) + matrix.nnz
    writer = _SparseTraces(
        starts=matrix.indptr.astype(np.int64),
        index=matrix.indices.astype(np.int64),
        value=matrix.data,
        decay=decay,
        trace=np.zeros(size),
        floor=np.zeros(size),
        is_live=np.zeros(size, dtype=bool),
        live=np.zeros(size, dtype=np.int64),
        out_starts=np.zeros(rows + 1, dtype=np.int64),
        out_index=np.empty(room, dtype=np.int64),
        out_value=np.empty(room),
    )
    first = 0
    while first < rows:
        end = writer.call("fill", first)
        starts = writer.out_starts[: end - first + 1].astype(np.int32)
        entries = writer.out_value[: starts[-1]].copy(), writer.out_index[: starts[-1]].astype(np.int32)
        yield slice(first, end), sparse.csr_array((*entries, starts), shape=(end - first, size))
        first = end
