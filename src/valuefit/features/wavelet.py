"""Haar wavelets: coarse and fine detail in one sparse, orthogonal basis."""

from dataclasses import dataclass

from numpy.typing import ArrayLike

from valuefit.core import checks
from valuefit.features.ranges import BoxEncoder, Ranged
from valuefit.features.row import Row


class WaveletEncoder(BoxEncoder):
    levels: int

    def encode(self, row: Row) -> bool:
        index, value, filled, stride = row.index, row.value, 1, 1
        index[0], value[0] = 0, 1.0
        for j in range(row.columns - 1, -1, -1):
            cell = int(self.clipped(row, j) * (1 << self.levels))
            for level in range(self.levels):
                half = cell >> (self.levels - 1 - level)
                wavelet, sign = (1 << level) + (half >> 1), 1.0 - 2.0 * (half & 1)
                for k in range(filled):
                    index[(level + 1) * filled + k] = index[k] + wavelet * stride
                    value[(level + 1) * filled + k] = value[k] * sign
            filled *= self.levels + 1
            stride <<= self.levels
        return True


@dataclass(eq=False, repr=False)
class Wavelet(Ranged):
    """Products over the columns of a constant or a Haar wavelet, +1 then −1, of one of `levels` scales.

    They span all functions that are constant on a grid of 2^levels cells a side, with (levels + 1) a column
    active at once. A state past the range counts as on its edge.
    """

    sparse = True

    levels: int = 4
    low: ArrayLike | None = None
    high: ArrayLike | None = None

    def _measure(self) -> None:
        levels, dimension = checks.whole("levels", self.levels), self.states_.dimension
        checks.number("levels", levels, 1, 27)
        self.size_, self.width_ = 2 ** (levels * dimension), (levels + 1) ** dimension

    def encoder(self) -> WaveletEncoder:
        return WaveletEncoder(**self._box(), levels=self.levels)
