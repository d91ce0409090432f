"""The eigenvalues of the expected TD update w += α (b − A w), in the directions that it can move."""

import functools
import math
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg
from scipy.sparse import linalg as sparse_linalg

from valuefit.core.arrays import Floats

Complexes = NDArray[np.complex128]

_REDUNDANT = 1e-10
"""A feature is redundant if the others leave less than this share of its mean square unexplained."""
_NEUTRAL = 1e-9
"""An error that changes by less than this share of itself for each visit neither grows nor shrinks."""
_ROUNDING = 1e-11
"""An eigenvalue this small beside the largest may be mostly rounding."""
_SMALL = 300
"""Up to this rank, every eigenvector is found."""
_WATCHED = 8
_SIMILAR_UNITS = 3
"""Features whose sizes lie within so many powers of ten."""


class Spectrum:
    """From dense A and C over features that are all active somewhere.

    Updates lie in the span of the sampled features, so w moves as `basis` · y, where y has an entry for each of an
    independent set of them. Redundant features then drop out exactly, and their zero eigenvalues need no tolerance.

    `eigenvalues` are those of −A, with the largest real part first. The columns of `left` and `right` belong to
    `watched`: the first of them, and those nearest to changing sign. They are scaled so that leftᵀ right = 1.
    """

    def __init__(self, a: Floats, c: Floats) -> None:
        size = np.sqrt(c.diagonal())
        factor, order, self.rank, _ = linalg.lapack.dpstrf(c / np.outer(size, size), tol=_REDUNDANT)
        self._kept, self._others = order[: self.rank] - 1, order[self.rank :] - 1
        self._factor, self._size = np.triu(factor[: self.rank, : self.rank]), size[self._kept]
        mix = linalg.solve_triangular(self._factor, factor[: self.rank, self.rank :])
        self._mix = mix.T * size[self._others, None] / self._size
        self._whole, self._sizes = (a, c), size
        self._a, self._c = (each[self._kept] for each in (a, c))
        self._a, self._c = (each[:, self._kept] + each[:, self._others] @ self._mix for each in (self._a, self._c))

        values, left, right = self._eigenpairs()
        moved, count = self._lifted(right), right.shape[1]
        pull, mass = ((moved.conj() * _times(each, moved)).sum(axis=0).real for each in (a, c))
        # For an eigenvector v, the real part is −v*Av / v*v, which rounding in the large eigenvalues does not spoil.
        faint = np.flatnonzero(abs(values[:count].real) < _ROUNDING * abs(values).max())
        values.real[faint] = -(pull / (abs(moved) ** 2).sum(axis=0))[faint]
        values.real[count:] = np.minimum(values.real[count:], values.real[:count].max())
        margin = np.copysign(pull / mass, -values.real[:count])
        values.real[:count] *= abs(margin) > _NEUTRAL

        deciding = int(values[:count].real.argmax())
        chosen = [deciding, *(each for each in np.argsort(margin)[:_WATCHED] if each != deciding)]
        self.watched, self.right = values[chosen], moved[:, chosen]
        self.left = np.zeros_like(self.right)
        overlap = (left * right).sum(axis=0)[chosen]
        self.left[self._kept] = left[:, chosen] / np.where(abs(overlap) > 1e-100, overlap, 1e-100)
        self.eigenvalues = values[np.argsort(-values.real, kind="stable")] + 0.0
        self.growth = float(self.watched[0].real) + 0.0

    def _lifted(self, reduced: Any) -> Any:
        whole = np.empty((len(self._kept) + len(self._others), reduced.shape[1]), dtype=reduced.dtype)
        whole[self._kept], whole[self._others] = reduced, _times(self._mix, reduced)
        return whole

    def _eigenpairs(self) -> tuple[Complexes, Complexes, Complexes]:
        """All eigenvalues, and the left and right vectors of as many of the first as can be afforded."""
        # With the large features first, the QR algorithm keeps the small eigenvalues' digits.
        order = np.argsort(-abs(self._c.diagonal()))
        update, back = -self._a[np.ix_(order, order)], np.argsort(order)
        if self.rank <= _SMALL:
            values, left, right = linalg.eig(update, left=True)
            return values, left.conj()[back], right[back]
        values = linalg.eigvals(update)
        values = values[np.argsort(-values.real)]
        shift = np.real_if_close(values[0] * (1 + 1e-9) + 1e-15 * abs(values).max(), tol=1e-300)
        factors = linalg.lu_factor(update - shift * np.eye(self.rank), overwrite_a=True)
        left = right = np.random.default_rng(0).normal(size=(self.rank, 1))
        for _ in range(3):
            left, right = linalg.lu_solve(factors, left, trans=1), linalg.lu_solve(factors, right)
            left, right = left / abs(left).max(), right / abs(right).max()
        return values, left[back], right[back]

    @property
    def step_size_limit(self) -> float:
        """The α from which |1 + α μ| ≥ 1 for some eigenvalue μ. Those lost in rounding are left out."""
        clear = self.eigenvalues[abs(self.eigenvalues) >= _ROUNDING * abs(self.eigenvalues).max()]
        return float((-2 * clear.real / abs(clear) ** 2).min()) if self.growth < 0 else 0.0

    @functools.cached_property
    def condition(self) -> float:
        """Of C over the independent features, each at unit root mean square."""
        spread = linalg.eigvalsh(self._factor.T @ self._factor)
        return float(spread[-1] / max(spread[0], 1e-300))

    @functools.cached_property
    def sensitivity(self) -> float:
        """The largest eigenvalue of A⁻¹C in size: how many times over the fixed point repeats a Bellman error."""
        if np.ptp(np.log10(self._sizes)) < _SIMILAR_UNITS:
            a, c = (each / np.outer(self._size, self._size) for each in (self._a, self._c))
        else:
            # Redundant features in other units make the basis nearly singular, and any basis gives these eigenvalues.
            basis = linalg.qr(self._sizes[:, None] * self._lifted(np.eye(self.rank)), mode="economic")[0]
            a, c = (each[self._kept] / np.outer(self._size, self._sizes) @ basis for each in self._whole)
        if self.rank <= _SMALL:
            with np.errstate(divide="ignore"):
                return float(1 / abs(linalg.eigvals(a, c)).min())
        with warnings.catch_warnings(action="ignore", category=linalg.LinAlgWarning):
            factors = linalg.lu_factor(a)
        if not factors[0].diagonal().all():
            return math.inf
        operator = sparse_linalg.LinearOperator(a.shape, lambda v: linalg.lu_solve(factors, c @ v), dtype=float)
        start = np.random.default_rng(0).normal(size=self.rank)
        return float(abs(sparse_linalg.eigs(operator, 1, v0=start, tol=0.02, return_eigenvectors=False)[0]))


def _times(matrix: Floats, vectors: Complexes) -> Complexes:
    """A real matrix times complex vectors, with no complex copy of the matrix."""
    return matrix @ vectors.real + 1j * (matrix @ vectors.imag) if np.iscomplexobj(vectors) else matrix @ vectors
