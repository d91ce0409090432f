"""Σ leftᵢ rightᵢᵀ over chosen rows of two tall, narrow matrices.

BLAS would need the rows copied out first, and is tuned for wide matrices. Here a few dozen rows at a time are packed
where they stay in cache, and a tile of the result is held in registers while they pass.
"""

import functools
import threading
from typing import Any

import numpy as np
from llvmlite import binding

from valuefit.core.arrays import Floats, Ints
from valuefit.core.jit.compiling import kernel
from valuefit.core.jit.lanes import aligned, load_some, store
from valuefit.core.jit.lanes import total as lanes_total
from valuefit.core.jit.parts import Part

_NARROWEST, _WIDEST = 16, 1024
"""With fewer columns a tile is mostly padding, and with more the result leaves the cache. BLAS takes those."""
_LANE = 8 if binding.get_host_cpu_features().get("avx512f") else 4
_TILE_ROWS, _TILE_COLUMNS, _PACKED = 6, 2 * _LANE, 64
_WORTH_A_CALL = 2**22
"""Multiplications."""


@kernel(inline=False)
def _copy(target: Floats, target_start: int, source: Floats, source_start: int, length: int) -> None:
    """Copy a stretch of at least one lane. A last lane that overlaps the one before saves a scalar tail."""
    for k in range(0, length - _LANE, _LANE):
        store(target, target_start + k, load_some(source, source_start + k, _LANE))
    store(target, target_start + length - _LANE, load_some(source, source_start + length - _LANE, _LANE))


class _Product(Part):
    """Matrices are flat. Rows of the packed ones and of `total` are `stride` long: whole tiles, padded with zeros."""

    size: int
    stride: int
    left: Floats
    right: Floats
    rows: Ints
    symmetric: bool
    packed_left: Floats
    packed_right: Floats
    total: Floats

    def run(self) -> None:
        size, stride = self.size, self.stride
        for first in range(0, len(self.rows), _PACKED):
            count = min(_PACKED, len(self.rows) - first)
            for k in range(count):
                _copy(self.packed_left, k * stride, self.left, self.rows[first + k] * size, size)
                _copy(self.packed_right, k * stride, self.right, self.rows[first + k] * size, size)
            for j in range(0, size, _TILE_COLUMNS):
                for i in range(0, min(j + _TILE_COLUMNS, size) if self.symmetric else size, _TILE_ROWS):
                    self._tile(i, j, count)

    @kernel(reassociate=True, inline=False)
    def _tile(self, i: int, j: int, count: int) -> None:
        left, right, stride = self.packed_left, self.packed_right, self.stride
        a0, b0 = self._read(i, j)
        a1, b1 = self._read(i + 1, j)
        a2, b2 = self._read(i + 2, j)
        a3, b3 = self._read(i + 3, j)
        a4, b4 = self._read(i + 4, j)
        a5, b5 = self._read(i + 5, j)
        for k in range(count):
            at = k * stride
            a, b = load_some(right, at + j, _LANE), load_some(right, at + j + _LANE, _LANE)
            a0, b0 = a0 + left[at + i] * a, b0 + left[at + i] * b
            a1, b1 = a1 + left[at + i + 1] * a, b1 + left[at + i + 1] * b
            a2, b2 = a2 + left[at + i + 2] * a, b2 + left[at + i + 2] * b
            a3, b3 = a3 + left[at + i + 3] * a, b3 + left[at + i + 3] * b
            a4, b4 = a4 + left[at + i + 4] * a, b4 + left[at + i + 4] * b
            a5, b5 = a5 + left[at + i + 5] * a, b5 + left[at + i + 5] * b
        self._write(i, j, a0, b0)
        self._write(i + 1, j, a1, b1)
        self._write(i + 2, j, a2, b2)
        self._write(i + 3, j, a3, b3)
        self._write(i + 4, j, a4, b4)
        self._write(i + 5, j, a5, b5)

    def _read(self, i: int, j: int) -> tuple[Any, Any]:
        at = i * self.stride + j
        return load_some(self.total, at, _LANE), load_some(self.total, at + _LANE, _LANE)

    def _write(self, i: int, j: int, first: Any, second: Any) -> None:
        store(self.total, i * self.stride + j, first)
        store(self.total, i * self.stride + j + _LANE, second)


_NOTHING = {"left": np.empty(0), "right": np.empty(0), "rows": np.empty(0, dtype=np.int64)}


@functools.lru_cache(maxsize=32)
def _worker(size: int, thread: int) -> tuple[_Product, Any]:
    # An odd number of cache lines a row keeps a column's entries from competing for the same few places in the cache.
    stride = -(-size // 16) * 16 + 8
    packed = {name: aligned(np.zeros(_PACKED * stride), np.float64) for name in ("packed_left", "packed_right")}
    total = aligned(np.zeros((size + _TILE_ROWS) * stride), np.float64)
    product = _Product(size=size, stride=stride, total=total, **packed, **_NOTHING)
    return product, product.bind("run", nogil=True)


def product(left: Floats, right: Floats, rows: Ints | None = None) -> Floats:
    """`left[rows].T @ right[rows]`, for matrices of one shape. `rows` must lie within them."""
    count, size = left.shape
    if not _NARROWEST <= size <= _WIDEST or (count if rows is None else len(rows)) * size**2 < _WORTH_A_CALL:
        return left.T @ right if rows is None or len(rows) == count else left[rows].T @ right[rows]
    part, run = _worker(size, threading.get_ident())
    part.left, part.right, part.symmetric = left.ravel(), right.ravel(), left is right
    part.rows = np.arange(count) if rows is None else rows
    part.total[:] = 0.0
    run()
    for name, empty in _NOTHING.items():
        setattr(part, name, empty)
    total = part.total.reshape(-1, part.stride)[:size, :size]
    return np.triu(total) + np.triu(total, 1).T if left is right else total.copy()


class _Scores(Part):
    """`weights` has `lanes` lanes a row. The last lies over a row's last columns, with zeros where it overlaps."""

    size: int
    lanes: int
    matrix: Floats
    weights: Floats
    scores: Floats

    @kernel(reassociate=True)
    def run(self) -> None:
        matrix, weights, size, last = self.matrix, self.weights, self.size, (self.lanes - 1) * _LANE
        for i in range(len(self.scores)):
            for j in range(self.scores.shape[1]):
                at = j * (last + _LANE)
                sums = load_some(matrix, (i + 1) * size - _LANE, _LANE) * load_some(weights, at + last, _LANE)
                for k in range(0, last, _LANE):
                    sums = sums + load_some(matrix, i * size + k, _LANE) * load_some(weights, at + k, _LANE)
                self.scores[i, j] = lanes_total(sums)


def scores(matrix: Floats, weights: Floats) -> Floats:
    """`matrix @ weights.T`. For a few rows of weights this reads the matrix once, where BLAS would copy it first."""
    count, size = matrix.shape
    if size < _NARROWEST or len(weights) > _TILE_ROWS or 8 * count * weights.size < _WORTH_A_CALL:
        return matrix @ weights.T
    lanes = -(-size // _LANE)
    laid = np.insert(weights, [(lanes - 1) * _LANE] * (lanes * _LANE - size), 0.0, axis=1)
    vectors = {"matrix": matrix.ravel(), "weights": aligned(laid, np.float64)}
    part = _Scores(size=size, lanes=lanes, scores=np.empty((count, len(weights))), **vectors)
    part.call("run")
    return part.scores
