"""Nearest neighbours as plain arrays."""

from typing import Any

import numpy as np

from valuefit.core.archive import Saved
from valuefit.core.arrays import Floats, Ints


class Neighbors(Saved):
    """The mean target of the `count` nearest rows, by the Minkowski distance of this `power`.

    Equal rows are one of the `points`, with their mean target as its value and their number as its multiplicity.
    So repeats of a state all count, where scikit-learn would take an arbitrary few.
    """

    def __init__(self, points: Floats, multiplicity: Floats, count: int, power: float, by_distance: bool) -> None:
        self.points = points
        self.multiplicity = multiplicity
        self.count = count
        self.power = power
        self.by_distance = by_distance
        self.values = np.zeros(len(points))

    def __repr__(self) -> str:
        return f"Neighbors({self.count} of {len(self.points):,} points)"

    def shares(self, rows: Floats) -> tuple[Ints, Floats]:
        """For each row, its nearest points and the share of each in its value."""
        if "_tree" not in vars(self):
            from scipy.spatial import KDTree

            self._tree = KDTree(self.points)
        distance, nearest = self._tree.query(rows, min(self.count, len(self.points)), p=self.power)
        distance, nearest = distance.reshape(len(rows), -1), nearest.reshape(len(rows), -1)
        nearest = np.minimum(nearest, len(self.points) - 1)  # a distance that overflows finds no point
        repeats = self.multiplicity[nearest]
        shares = np.minimum(np.maximum(self.count - repeats.cumsum(axis=1) + repeats, 0.0), repeats)
        if self.by_distance:
            inside = (distance > 0) & np.isfinite(distance)
            shares *= np.divide(distance[:, :1], distance, out=np.ones_like(distance), where=inside)
        return nearest, shares / shares.sum(axis=1, keepdims=True)

    def predict(self, rows: Any) -> Floats:
        nearest, shares = self.shares(rows)
        return (self.values[nearest] * shares).sum(axis=1)
