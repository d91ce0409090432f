"""Polynomials of bounded total degree."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from valuefit.core import checks
from valuefit.core.arrays import Ints
from valuefit.features.base import Features
from valuefit.features.ranges import BoxEncoder, Ranged
from valuefit.features.row import Encoder, Row


class PolynomialEncoder(BoxEncoder):
    """Each degree's monomials are column j times those of the last degree that use no column before j."""

    degree: int
    starts: Ints

    def encode(self, row: Row) -> bool:
        value, starts, filled = row.value, self.starts, 1
        value[0] = 1.0
        for j in range(row.columns):
            starts[j] = 0
        for _ in range(self.degree):
            end = filled
            for j in range(row.columns):
                start, starts[j], factor = starts[j], filled, 2.0 * self.position(row, j) - 1.0
                for k in range(end - start):
                    value[filled + k] = factor * value[start + k]
                filled += end - start
        return True


@dataclass(eq=False, repr=False)
class Polynomial(Ranged):
    """Every monomial of total degree up to `degree`, lowest first, with the range scaled to [−1, 1]."""

    degree: int = 2
    low: ArrayLike | None = None
    high: ArrayLike | None = None

    def _measure(self) -> None:
        degree, dimension = checks.whole("degree", self.degree, low=0), self.states_.dimension
        size = math.comb(degree + dimension, min(degree, dimension))
        checks.fits_in_memory(f"A polynomial of degree {degree} in {dimension} columns", size, "Lower the degree.")
        self.size_ = self.width_ = size

    def encoder(self) -> PolynomialEncoder:
        starts = np.zeros(self.states_.dimension, dtype=np.int64)
        return PolynomialEncoder(**self._box(), degree=self.degree, starts=starts)


class ConstantEncoder(Encoder):
    def encode(self, row: Row) -> bool:
        return True  # a row's values start at 1


class Constant(Features):
    """The number 1: an intercept to join to other features."""

    binary = True

    def _measure(self) -> None:
        self.size_ = self.width_ = 1

    def encoder(self) -> ConstantEncoder:
        return ConstantEncoder()
