"""The state as it is."""

import numpy as np

from valuefit.core.arrays import Floats, Matrix
from valuefit.core.states import is_sparse
from valuefit.features.base import Features
from valuefit.features.row import Encoder, Row


class IdentityEncoder(Encoder):
    def encode(self, row: Row) -> bool:
        for j in range(row.count):
            row.value[j] = row.state[j]
        return True


class _PackedEncoder(Encoder):
    """Reads a sparse state packed as its count of entries, then each one's index and value."""

    def encode(self, row: Row) -> bool:
        if not (0 <= row.state[0] <= len(row.index) and 2 * row.state[0] < row.columns):
            return False
        row.count = int(row.state[0])
        for k in range(row.count):
            if not 0 <= row.state[1 + 2 * k] < len(row.index):
                return False
            row.index[k], row.value[k] = int(row.state[1 + 2 * k]), row.state[2 + 2 * k]
        return True


class Identity(Features):
    """The state's own columns. If the first data is a SciPy sparse matrix, the features stay sparse."""

    may_be_binary = True

    sparse = property(lambda self: vars(self).get("packed_", False))  # type: ignore[assignment]

    def _fit(self, sample: Matrix | None) -> None:
        self.packed_ = is_sparse(sample)
        self._measure()

    def _measure(self) -> None:
        self.size_ = self.width_ = self.states_.dimension

    @property
    def columns(self) -> int:
        return 1 + 2 * self.size_ if self.packed_ else self.size_

    def rows(self, states: Matrix, least: int = 0) -> Floats:
        if not self.packed_:
            return super().rows(states)
        from scipy import sparse

        states = sparse.csr_array(states)
        counts = np.diff(states.indptr)
        packed = np.zeros((len(counts), max(least, 1 + 2 * counts.max(initial=0))))
        row = np.repeat(np.arange(len(counts)), counts)
        place = 1 + 2 * (np.arange(states.nnz) - states.indptr[row])
        packed[:, 0], packed[row, place], packed[row, place + 1] = counts, states.indices, states.data
        return packed

    def encoder(self) -> Encoder:
        return _PackedEncoder() if self.packed_ else IdentityEncoder()
