"""Features written out in full, a row for each state."""

import numpy as np

from valuefit.core import checks
from valuefit.core.arrays import Flags, Floats, Matrix
from valuefit.core.errors import InputError
from valuefit.core.states import is_sparse
from valuefit.features.base import Features
from valuefit.features.one_hot import OneHot
from valuefit.features.row import Encoder, Row


class _LookupEncoder(Encoder):
    table: Floats
    first: float

    def encode(self, row: Row) -> bool:
        place = row.state[0] - self.first
        if not (0.0 <= place < len(self.table) and place == int(place)):
            return False
        for k in range(self.table.shape[1]):
            row.value[k] = self.table[int(place), k]
        return True


class Lookup(Features):
    """State i has the features `table[i]`. A table of shape (states, actions, size) gives joint features."""

    may_be_binary = True

    def __init__(self, table: Matrix) -> None:
        self.table = table.toarray() if is_sparse(table) else table

    joint = property(lambda self: checks.floats("table", self.table).ndim == 3)  # type: ignore[assignment]

    def dimension(self) -> int:
        return 1

    def _fit(self, sample: Floats | None) -> None:
        table = checks.finite("The table of features", self.table)
        self.table = (table[:, None] if table.ndim == 1 else table).copy()
        self._measure()
        self.numbering_ = OneHot(len(table)).fitted(self.states_)

    def _measure(self) -> None:
        table = checks.floats("table", self.table)
        if table.ndim not in (2, 3) or not table.size or (self.joint and table.shape[1] != self.actions_):
            raise InputError(
                f"A table of features has shape (states, size) or (states, {self.actions_}, size), not {table.shape}."
            )
        self.size_ = self.width_ = table.shape[-1]

    def check(self, rows: Matrix, unused: Flags | None = None) -> None:
        try:
            self.numbering_.check(rows, unused)
        except InputError as error:
            raise InputError(str(error).replace("OneHot", "this table of features")) from None

    def encoder(self) -> Encoder:
        table = np.ascontiguousarray(self.table).reshape(len(self.table), -1)
        return _LookupEncoder(table=table, first=self.numbering_.first_[0])
