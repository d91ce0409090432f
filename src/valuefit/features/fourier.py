"""The Fourier basis (Konidaris, Osentoski & Thomas 2011)."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from valuefit.core import checks
from valuefit.core.arrays import Floats
from valuefit.features.ranges import BoxEncoder, Ranged
from valuefit.features.row import Row


class FourierEncoder(BoxEncoder):
    """cos(π c·x) is the real part of a product of rotations, so each column takes one sine and one cosine."""

    order: int
    imaginary: Floats

    def encode(self, row: Row) -> bool:
        real, imaginary, filled = row.value, self.imaginary, 1
        real[0], imaginary[0] = 1.0, 0.0
        for j in range(row.columns - 1, -1, -1):
            angle = math.pi * min(max(self.position(row, j), 0.0), 1.0)
            turn_cos, turn_sin, cos, sin = math.cos(angle), math.sin(angle), 1.0, 0.0
            for multiple in range(1, self.order + 1):
                cos, sin = cos * turn_cos - sin * turn_sin, sin * turn_cos + cos * turn_sin
                for k in range(filled):
                    a, b = real[k], imaginary[k]
                    real[multiple * filled + k] = a * cos - b * sin
                    imaginary[multiple * filled + k] = a * sin + b * cos
            filled *= self.order + 1
        return True


@dataclass(eq=False, repr=False)
class Fourier(Ranged):
    """cos(π c·x) for each vector c of integers from 0 to `order`, with x scaled and clipped to [0, 1]."""

    order: int = 3
    low: ArrayLike | None = None
    high: ArrayLike | None = None

    def _measure(self) -> None:
        self.size_ = self.width_ = (checks.whole("order", self.order, low=0) + 1) ** self.states_.dimension

    def encoder(self) -> FourierEncoder:
        return FourierEncoder(**self._box(), order=self.order, imaginary=np.zeros(self.size_))
