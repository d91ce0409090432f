"""Solving x = b + M x, the form that every Bellman equation on a log takes."""

import contextlib
import functools
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from valuefit.analysis.chains import routes
from valuefit.core.arrays import Flags, Floats

_SMALL, _KRYLOV_STEPS, _PRECISION = 400, 300, 1e-11


class Equations:
    """A well-mixed chain is solved in a few Krylov steps, and a slow one is sparse enough to factorise."""

    def __init__(self, moves: Any) -> None:
        self.matrix = (sparse.eye_array(moves.shape[0]) - moves).tocsr()

    @functools.cached_property
    def _factors(self) -> Any:
        with contextlib.suppress(RuntimeError):
            return linalg.splu(self.matrix.tocsc())
        return None

    def solve(self, known: Floats, transposed: bool = False) -> Floats:
        """NaN if there is no single solution."""
        if not (size := np.linalg.norm(known)):
            return np.zeros(len(known))
        if len(known) > _SMALL and "_factors" not in vars(self):
            matrix = self.matrix.T if transposed else self.matrix
            # A start that is spread out: from a sparse one the method can break down at once.
            start = np.cos(np.arange(len(known))) / len(known)
            with np.errstate(all="ignore"):
                found = linalg.bicgstab(matrix, known / size, start, rtol=_PRECISION, maxiter=_KRYLOV_STEPS)[0]
                if np.linalg.norm(matrix @ found - known / size) <= 100 * _PRECISION:
                    return found * size
        if self._factors is None:
            return np.full(len(known), np.nan)
        return self._factors.solve(known, "T" if transposed else "N")


def trapped(moves: Any) -> Flags:
    """The states from which a chain can never end. A row of `moves` sums to less than 1 where it may."""
    return routes(moves, moves.sum(axis=1) < 1 - 1e-9) < 0
