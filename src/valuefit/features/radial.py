"""Gaussian radial basis functions."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from valuefit.core import checks
from valuefit.core.arrays import Floats, Ints
from valuefit.core.errors import InputError
from valuefit.core.states import StateSpace
from valuefit.features.landmarks import DistanceEncoder, points_of
from valuefit.features.ranges import Ranged, per_column
from valuefit.features.row import Encoder, Row

_WIDTH_IN_SPACINGS = 0.8
_FARTHEST = 200.0
"""Squared distances, in widths, past which a Gaussian is 0: smaller numbers would slow arithmetic down."""


class ScatteredEncoder(DistanceEncoder):
    constant: int

    def encode(self, row: Row) -> bool:
        self.squared_distances(row, self.constant)
        for k in range(self.constant, row.count):
            row.value[k] = math.exp(-0.5 * row.value[k]) if row.value[k] < _FARTHEST else 0.0
        return True


class GridEncoder(Encoder):
    """On a grid each Gaussian is a product of one for each column, so few exponentials are needed."""

    centers: Floats
    counts: Ints
    scale: Floats
    constant: int

    def encode(self, row: Row) -> bool:
        first, filled, center = self.constant, 1, len(self.centers)
        row.value[first] = 1.0
        for j in range(row.columns - 1, -1, -1):
            # Block 0 is the source of the others, so it is scaled last.
            for block in range(self.counts[j] - 1, -1, -1):
                center -= 1
                squared = ((row.state[j] - self.centers[center]) * self.scale[j]) ** 2
                factor = math.exp(-0.5 * squared) if squared < _FARTHEST else 0.0
                for k in range(filled):
                    row.value[first + block * filled + k] = factor * row.value[first + k]
            filled *= self.counts[j]
        return True


@dataclass(eq=False, repr=False)
class Radial(Ranged):
    """A constant, then exp(−‖(x − c) / width‖² / 2) for each centre c.

    `count` centres a column sit in the middles of equal cells over the range; or give `centers`, a row each.
    `width` is in the state's own units, one number or one a column. The default is 0.8 of the spacing.
    """

    count: ArrayLike | None = None
    centers: ArrayLike | None = None
    width: ArrayLike | None = None
    constant: bool = True
    low: ArrayLike | None = None
    high: ArrayLike | None = None

    def needs_sample(self, states: StateSpace) -> bool:
        return self.centers is None and super().needs_sample(states)

    def dimension(self) -> int | None:
        return super().dimension() if self.centers is None else points_of("centers", self.centers).shape[1]

    def _fit(self, sample: Floats | None) -> None:
        if (self.count is None) == (self.centers is None):
            raise InputError("Radial takes either count, the centres a column, or centers, and not both.")
        spacing = self._fit_grid(sample) if self.centers is None else self._fit_scattered()
        given = _WIDTH_IN_SPACINGS * spacing if self.width is None else self.width
        self.sigma_ = per_column("width", given, self.states_.dimension)
        if (self.sigma_ <= 0).any():
            raise InputError(f"width must be above 0, not {self.width}.")
        self._measure()

    def _measure(self) -> None:
        on_a_grid = self.centers is None
        if on_a_grid and (len(self.axes_) != self.states_.dimension or not all(map(len, self.axes_))):
            raise InputError("Radial needs centres along each column.")
        count = math.prod(map(len, self.axes_)) if on_a_grid else len(self.centers_)
        self.size_ = self.width_ = count + bool(self.constant)

    def _fit_grid(self, sample: Floats | None) -> Floats:
        counts = [checks.whole("count", each) for each in per_column("count", self.count, self.states_.dimension)]
        size = math.prod(counts) + bool(self.constant)
        checks.fits_in_memory("The number of Radial features", size, "Lower count, or give centers.")
        self._fit_ranges(sample)
        half_step = 0.5 * (self.states_.discrete & (self.low is None and self.high is None))
        low, spacing = self.low_ - half_step, (self.high_ - self.low_ + 2 * half_step) / counts
        self.axes_ = [low[j] + spacing[j] * (np.arange(count) + 0.5) for j, count in enumerate(counts)]
        return spacing

    def _fit_scattered(self) -> Floats:
        self.centers_ = points_of("centers", self.centers).copy()
        count, dimension = self.centers_.shape
        distinct = np.array([len(np.unique(column)) for column in self.centers_.T])
        along = distinct if math.prod(distinct.tolist()) == count else np.full(dimension, count ** (1 / dimension))
        extent = np.ptp(self.centers_, axis=0)
        return np.where(extent > 0, extent / np.maximum(along - 1, 1), 1.0)

    def encoder(self) -> Encoder:
        shared = {"scale": 1 / self.sigma_, "constant": bool(self.constant)}
        if self.centers is not None:
            return ScatteredEncoder(points=self.centers_.T.ravel(), **shared)
        counts = np.array([len(axis) for axis in self.axes_], dtype=np.int64)
        return GridEncoder(centers=np.concatenate(self.axes_), counts=counts, **shared)
