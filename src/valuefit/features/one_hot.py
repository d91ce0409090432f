"""One feature for each state: the table."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from valuefit.core import checks
from valuefit.core.arrays import Flags, Floats, Matrix
from valuefit.core.errors import InputError
from valuefit.core.states import is_sparse
from valuefit.features.base import Features
from valuefit.features.row import Encoder, Row


class OneHotEncoder(Encoder):
    first: Floats
    counts: Floats

    def encode(self, row: Row) -> bool:
        index = 0.0
        for j in range(row.columns):
            value = row.state[j] - self.first[j]
            if not (0.0 <= value < self.counts[j] and value == int(value)):
                return False
            index = index * self.counts[j] + value
        row.index[0] = int(index)
        return True


@dataclass(eq=False, repr=False)
class OneHot(Features):
    """A table of `n` states, numbered from 0, or from where a discrete space of that size starts.

    For states of several columns, `n` has a count for each. Left out, it comes from a discrete space.
    """

    sparse = True
    binary = True

    n: int | Sequence[int] | None = None

    def dimension(self) -> int | None:
        return None if self.n is None else int(np.size(self.n))

    def _fit(self, sample: Floats | None) -> None:
        space = self.states_
        if self.n is None and not space.discrete.all():
            raise InputError("OneHot needs the number of states, as these are not known to be discrete.")
        counts = space.high - space.low + 1 if self.n is None else np.ravel(self.n).tolist()
        self.counts_ = [checks.whole("n", count) for count in counts]
        self.first_ = np.where(space.discrete & (space.high - space.low + 1 == self.counts_), space.low, 0.0)
        self._measure()

    def _measure(self) -> None:
        if len(self.counts_) != self.states_.dimension:
            raise InputError(f"OneHot needs a count for each of {self.states_.dimension} columns.")
        self.size_, self.width_ = math.prod(self.counts_), 1

    def check(self, rows: Matrix, unused: Flags | None = None) -> None:
        values = (rows.toarray() if is_sparse(rows) else rows) - self.first_
        wrong = (values < 0) | (values >= self.counts_) | (values != np.floor(values))
        if unused is not None:
            wrong[unused] = False
        if wrong.any():
            row, j = np.argwhere(wrong)[0]
            raise InputError(
                f"The state in row {row} has {rows[row, j]:g}, but OneHot takes whole numbers "
                f"from {self.first_[j]:g} to {self.first_[j] + self.counts_[j] - 1:g}."
            )

    def encoder(self) -> OneHotEncoder:
        return OneHotEncoder(first=self.first_, counts=np.array(self.counts_, dtype=np.float64))
