"""Solving A w = b so that the answer does not depend on the units of a feature."""

from collections.abc import Callable

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import gcrotmk, splu

from valuefit.core.arrays import Floats, Matrix
from valuefit.core.errors import InputError
from valuefit.linalg.matrices import dense, finite

MOST_RANKED = 2000
"""Sparse features with more weights in use than this go to the sparse solver, which gives no rank."""
SMALL_RIDGE = 1e-8
"""For features scaled to unit root mean square, and a matrix of means."""
_NEGLIGIBLE = 1e-12
"""A scaled matrix's singular values below this are rounding error."""
_SURELY_REGULAR = 1e-10
_LONGEST = 1e3
"""A feature that is far larger in next states has its column cut to this, or it would make the rest look negligible."""
_CHEAP_FILL, _MOST_FILL = 2**24, 2**28
"""Entries of a sparse triangular factor: 200 MB, and 3 GB."""
_ATTEMPTS = (1e-12, 6), (1e-7, 40)
"""Relative residuals, and the restarts allowed for each. The second is about what the small ridge leaves anyway."""


class Solver:
    """Solves (A + ridge · I) w = b. `squares` is Σ x² for each feature; one that is never active gets weight 0.

    With no ridge, a singular system gets the solution of least norm once each feature has unit root mean square, and
    `rank` is set by the first solve. Without `ranked`, a small ridge stands in for that.
    """

    def __init__(self, a: Matrix, squares: Floats, ridge: float = 0.0, ranked: bool = True) -> None:
        if not (finite(a) and finite(squares)):
            raise InputError(_OVERFLOW)
        self.rank: int | None = None
        self._solve: Callable[[Floats], Floats]
        self._used = used = np.flatnonzero(squares > 0)
        self._scale = scale = 1 / np.sqrt(squares[used] + ridge)
        if len(used) < len(squares):
            a = a[used][:, used]
        large = sparse.issparse(a) and len(used) > MOST_RANKED
        diagonal = ridge * scale * scale if ridge or (ranked and not large) else np.full(len(used), SMALL_RIDGE)
        if large:
            self._shrink = np.ones(len(used))
            scaling = sparse.diags_array(scale)
            self._solve = _SparseSolver(scaling @ a @ scaling + sparse.diags_array(diagonal))
            return
        self._matrix = dense(a) * scale[:, None]
        self._matrix *= scale
        self._matrix[np.diag_indices(len(used))] += diagonal
        self._shrink = 1 / np.maximum(abs(self._matrix).max(axis=0, initial=0) / _LONGEST, 1)
        self._matrix *= self._shrink
        self._ranked = ranked and not ridge
        self._solve = self._regular() or self._singular

    def __call__(self, b: Floats) -> Floats:
        """Weights of the shape of b, which may have a column for each of several signals."""
        if not np.isfinite(b).all():
            raise InputError(_OVERFLOW)
        weights = np.zeros(b.shape)
        weights[self._used] = (self._solve((b[self._used].T * self._scale).T).T * self._scale * self._shrink).T
        return weights

    def _regular(self) -> Callable[[Floats], Floats] | None:
        """An LU factorisation, unless the matrix may be singular."""
        if not self._matrix.size:
            self.rank = 0
            return lambda b: b
        factors, pivots, singular = linalg.lapack.dgetrf(self._matrix.T)
        if singular or (self._ranked and linalg.lapack.dgecon(factors, self._norm())[0] < _SURELY_REGULAR):
            return None
        self.rank = len(factors) if self._ranked else None
        return lambda b: linalg.lu_solve((factors, pivots), b, trans=1, check_finite=False)

    def _norm(self) -> float:
        """A is a difference of sums near 1, so its rounding error is no smaller than theirs."""
        return max(np.abs(self._matrix).sum(axis=1).max(), 1.0)

    def _singular(self, b: Floats) -> Floats:
        largest = np.linalg.norm(self._matrix, axis=0).max()
        if largest < _NEGLIGIBLE:
            self.rank = 0
            return np.zeros(b.shape)
        cutoff, again = _NEGLIGIBLE * max(1.0, 1 / largest), self.rank is not None
        given = np.eye(len(b)) if again else b  # a solver that is used again repays its whole pseudo-inverse
        found, _, rank, _ = linalg.lstsq(self._matrix, given, cutoff, check_finite=False, lapack_driver="gelsy")
        self.rank = int(rank)
        if again:
            self._solve = found.dot
        return found @ b if again else found


class _SparseSolver:
    """Factors that would fill in are avoided by a Krylov method. That stalls if rows are few for the weights."""

    def __init__(self, matrix: Matrix) -> None:
        self._matrix, self._factors = matrix.tocsr(), None
        self._fill = _envelope(self._matrix)

    def __call__(self, b: Floats) -> Floats:
        return self._column(b) if b.ndim == 1 else np.column_stack([self._column(each) for each in b.T])

    def _column(self, b: Floats) -> Floats:
        if self._factors is None and self._fill > _CHEAP_FILL:
            weights = None
            for residual, restarts in _ATTEMPTS:
                weights, failed = gcrotmk(self._matrix, b, weights, rtol=residual, maxiter=restarts, m=40, k=20)
                if not failed:
                    return weights
            if self._fill > _MOST_FILL:
                raise InputError(
                    f"The least-squares system of {len(b):,} weights is too large for memory to factor, and too near "
                    "singular to solve by iteration. Give a larger ridge, such as 1, more rows, or fewer features."
                )
        factors = self._factors = self._factors or splu(
            self._matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0.01, options={"SymmetricMode": True}
        )
        return factors.solve(b)


def _envelope(matrix: Matrix) -> int:
    """The entries in a banded factor, which a good ordering beats. Hubs are set aside: each fills one row at most."""
    size, hub = matrix.shape[0], 10 * matrix.shape[0] ** 0.5
    plain = np.diff(matrix.indptr) + np.bincount(matrix.indices, minlength=size) <= 2 * hub
    if not plain.any():
        return size**2 // 2
    links = sparse.csr_array((np.ones(matrix.nnz, dtype=bool), matrix.indices, matrix.indptr), matrix.shape)
    links = (links + links.T + sparse.eye_array(size, dtype=bool))[plain][:, plain]
    place = np.argsort(reverse_cuthill_mckee(links, symmetric_mode=True)).astype(np.int32)
    return int((place - np.minimum.reduceat(place[links.indices], links.indptr[:-1])).sum() + (~plain).sum() * size)


_OVERFLOW = "The least-squares sums overflowed. Scale the features and rewards down; with ratios, lower trace_decay."
