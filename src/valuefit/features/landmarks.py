"""Distances to chosen points."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from valuefit.core import checks
from valuefit.core.arrays import Floats
from valuefit.core.errors import InputError
from valuefit.features.base import Features
from valuefit.features.row import Encoder, Row


def points_of(name: str, points: ArrayLike | None) -> Floats:
    """Points as rows. A flat list is points on a line."""
    array = checks.finite(name, points)
    if array.ndim not in (1, 2) or not array.size:
        raise InputError(f"{name} must have a row for each point, not shape {array.shape}.")
    return array.reshape(len(array), -1)


class DistanceEncoder(Encoder):
    """`points` has all the points' first coordinates, then their second, so that the inner loop is long."""

    points: Floats
    scale: Floats

    def squared_distances(self, row: Row, first: int) -> None:
        """Fill the row's values from `first` on."""
        count = row.count - first
        for k in range(count):
            row.value[first + k] = 0.0
        for j in range(row.columns):
            coordinate, scale = row.state[j], self.scale[j]
            for k in range(count):
                row.value[first + k] += ((coordinate - self.points[j * count + k]) * scale) ** 2

    def encode(self, row: Row) -> bool:
        self.squared_distances(row, 0)
        for k in range(row.count):
            row.value[k] = math.sqrt(row.value[k])
        return True


@dataclass(eq=False, repr=False)
class Landmarks(Features):
    """The Euclidean distance from the state to each of `points`. Add `Constant()` for an intercept."""

    points: ArrayLike

    def dimension(self) -> int:
        return points_of("points", self.points).shape[1]

    def _fit(self, sample: Floats | None) -> None:
        self.points_ = points_of("points", self.points).copy()
        self._measure()

    def _measure(self) -> None:
        self.size_ = self.width_ = len(self.points_)

    def encoder(self) -> DistanceEncoder:
        return DistanceEncoder(points=self.points_.T.ravel(), scale=np.ones(self.states_.dimension))
