"""The box that a family of features is laid over."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from valuefit.core import checks
from valuefit.core.arrays import Floats, Matrix
from valuefit.core.errors import InputError
from valuefit.core.states import StateSpace, is_sparse
from valuefit.features.base import Features
from valuefit.features.row import Encoder, Row

_FEW_COLUMNS = 8
"""NumPy reduces fewer than these far faster one at a time."""


def per_column(name: str, values: ArrayLike | None, dimension: int) -> Floats:
    """One number, or one for each column of the state, as the latter."""
    array = checks.finite(name, values).ravel()
    if len(array) not in (1, dimension):
        raise InputError(f"{name} must be one number, or one for each of {dimension} columns, not {len(array)}.")
    return np.broadcast_to(array, dimension).copy()


class Ranged(Features):
    """Features over a box: `low` and `high` if given, else the space's bounds, else the sample's extremes."""

    low: ArrayLike | None
    high: ArrayLike | None
    low_: Floats
    high_: Floats

    def needs_sample(self, states: StateSpace) -> bool:
        ends = (self.low, states.low), (self.high, states.high)
        return not hasattr(self, "size_") and any(given is None and np.isinf(bound).any() for given, bound in ends)

    def dimension(self) -> int | None:
        return max((np.size(end) for end in (self.low, self.high) if end is not None and np.ndim(end)), default=None)

    def _fit(self, sample: Matrix | None) -> None:
        self._measure()
        self._fit_ranges(sample)

    def _fit_ranges(self, sample: Matrix) -> None:
        space = self.states_
        if self.needs_sample(space) and sample is None:
            raise InputError(
                f"{type(self).__name__} needs the range of each column of the state, and one step at a time "
                "cannot tell it. Give low= and high=."
            )

        def settle(name: str, given: ArrayLike | None, bound: Floats, extreme: str) -> Floats:
            if given is not None:
                return per_column(name, given, space.dimension)
            if np.isfinite(bound).all():
                return bound
            if space.dimension < _FEW_COLUMNS and not is_sparse(sample):
                seen: Any = [getattr(column, extreme)() for column in sample.T]
            else:
                seen = getattr(sample, extreme)(axis=0)
            return np.where(np.isfinite(bound), bound, seen.toarray().ravel() if is_sparse(seen) else seen)

        low, high = settle("low", self.low, space.low, "min"), settle("high", self.high, space.high, "max")
        both_given = self.low is not None and self.high is not None
        with np.errstate(over="ignore"):
            wrong = (low > high) | (both_given & (low == high)) | np.isinf(high - low)
        if wrong.any():
            j = int(wrong.argmax())
            raise InputError(f"low must be below high, but for {space.column_name(j)} they are {low[j]} and {high[j]}.")
        # A column that never varies gets a range around its one value.
        margin = np.where(high - low < 1e-300, np.maximum(np.abs(low), 1.0) / 2, 0.0)
        self.low_, self.high_ = low - margin, high + margin

    def _box(self) -> dict[str, Floats]:
        """The fields of a `BoxEncoder`."""
        return {"low": self.low_, "scale": 1 / (self.high_ - self.low_)}


class BoxEncoder(Encoder):
    low: Floats
    scale: Floats

    def position(self, row: Row, column: int) -> float:
        """Where the state lies along a column: 0 at `low`, and 1 at `high`."""
        return (row.state[column] - self.low[column]) * self.scale[column]

    def clipped(self, row: Row, column: int) -> float:
        """The position held within [0, 1). Even NaN lands inside, so it is safe to index with."""
        position = self.position(row, column)
        position = position if position > 0.0 else 0.0
        return position if position < _ALMOST_ONE else _ALMOST_ONE


_ALMOST_ONE = 1 - 2.0**-32
