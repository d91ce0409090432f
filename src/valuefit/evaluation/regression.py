"""The regression inside fitted Q evaluation: in each cell a mean, and a slope along each quantity."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, special

from valuefit.core.arrays import Flags, Floats, Ints
from valuefit.evaluation.partition import partition

_RIDGE = 1e-3
_FAR = 1e-4
"""A state is far from a cell if a normal cloud shaped like its rows would have this share further out."""
_NEAR = 0.02
"""A step of this many standard deviations of a column is never far."""
_ROWS_A_SLOPE = 3


class Design(NamedTuple):
    """Features of some states. They are `known` if a cell has their labels, and `near` if its rows surround them."""

    features: Any
    cells: Ints
    known: Flags
    near: Flags


class Regression:
    """Least squares on `rows`, which never extrapolates: a state is read at the nearest point of its cell's bounds.

    `slopes` are the columns that get one. With none it is a table of means.
    """

    def __init__(self, rows: Floats, labelled: Flags, weights: Floats, least: int, slopes: Ints) -> None:
        self.cells, self.slopes, self.width = partition(rows, labelled, weights, least), slopes, len(slopes) + 1
        self.cell = cells = self.cells.locate(rows)[0]
        self.counts = np.bincount(cells)
        self._unit = np.where((spread := rows.std(axis=0)) > 0, spread, 1.0)
        self._mean = np.column_stack([np.bincount(cells, column) for column in rows.T]) / self.counts[:, None]
        size = (self.cells.high - self.cells.low)[:, slopes]
        sloping = (size > 0) & (self.counts >= _ROWS_A_SLOPE * self.width)[:, None]
        self._scale = np.divide(1.0, size, out=np.zeros_like(size), where=sloping)
        self.features = self._features(rows, cells)
        gram = (self.features.T @ self.features + 1e-300 * sparse.eye_array(self.size)).tobsr((self.width,) * 2).data
        self.inverse = _block_inverse(gram, np.append(0.0, np.full(len(slopes), _RIDGE)))
        self.leverage = self._squared_length(self.features, self.inverse)
        # Distances use each column's own unit, so that a column that is constant in a cell still counts.
        stretch = np.column_stack([np.ones(len(size)), size / self._unit[slopes]])
        scatter = gram * stretch[:, :, None] * stretch[:, None, :] / self.counts[:, None, None]
        blur = np.where(sloping, 0.0, stretch[:, 1:] ** 2) + _NEAR**2
        self._precision = _block_inverse(scatter, np.column_stack([np.zeros(len(size)), blur]))

    @property
    def size(self) -> int:
        return len(self.cells) * self.width

    def design(self, rows: Floats) -> Design:
        cells, known = self.cells.locate(rows)
        near = known.copy()
        if len(self.slopes):
            offsets = self._spread_out(((rows - self._mean[cells]) / self._unit)[:, self.slopes], cells)
            near &= self._squared_length(offsets, self._precision) - 1 <= special.chdtri(len(self.slopes), _FAR)
        return Design(self._features(self.cells.nearest(rows, cells), cells), cells, known, near)

    def _features(self, rows: Floats, cells: Ints) -> Any:
        return self._spread_out((rows - self._mean[cells])[:, self.slopes] * self._scale[cells], cells)

    def _spread_out(self, offsets: Floats, cells: Ints) -> Any:
        """A 1 and the offsets, in the columns of each row's cell."""
        values = np.column_stack([np.ones(len(cells)), offsets])
        columns = (cells[:, None] * self.width + np.arange(self.width)).astype(np.int32)
        starts = np.arange(0, values.size + 1, self.width, dtype=np.int32 if values.size < 2**31 else np.int64)
        return sparse.csr_array((values.ravel(), columns.ravel(), starts), shape=(len(cells), self.size))

    def _squared_length(self, features: Any, metric: Any) -> Floats:
        return (features @ metric).multiply(features).sum(axis=1)


def _block_inverse(blocks: Floats, added: Floats) -> Any:
    """The inverse of a block-diagonal matrix, with something added to its diagonal."""
    count, width, _ = blocks.shape
    inverses = np.linalg.inv(blocks + added[..., None] * np.eye(width))
    return sparse.bsr_array((inverses, np.arange(count), np.arange(count + 1))).tocsr()
