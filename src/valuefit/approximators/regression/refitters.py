"""One regression, made again and again on the same inputs with new targets.

Each kind does once whatever does not depend on the targets: a factorisation, or a search for neighbours.
"""

import copy
from typing import Any

import numpy as np

from valuefit.approximators.regression import regressors
from valuefit.approximators.regression.neighbors import Neighbors
from valuefit.core import checks
from valuefit.core.arrays import Floats, Matrix
from valuefit.core.errors import InputError
from valuefit.core.states import is_sparse
from valuefit.linalg import matrices
from valuefit.linalg.solver import Solver


class Refitter:
    """Made from `inputs`, their `weights` if any, and the `queries` at which each fit is read."""

    noisy = False
    """Whether a small change of targets can change the fit by a jump, so that rounds may never agree."""

    def refit(self, targets: Floats) -> Floats:
        """The new fit at the queries."""
        raise NotImplementedError

    def result(self) -> Any:
        """The last fit, as a model file holds it."""
        raise NotImplementedError


class LinearRefitter(Refitter):
    """Least squares, with the least norm after scaling each feature to unit root mean square."""

    def __init__(self, inputs: Matrix, weights: Floats | None, queries: Matrix) -> None:
        self._weighted = (inputs if weights is None else matrices.scaled(inputs, weights)).T
        gram, self._queries = self._weighted @ inputs, queries
        self._solver = Solver(gram, gram.diagonal())

    def refit(self, targets: Floats) -> Floats:
        self._weights = self._solver(self._weighted @ targets)
        return self._queries @ self._weights

    def result(self) -> Floats:
        return self._weights.copy()


class _NeighborsRefitter(Refitter):
    def __init__(self, regressor: Any, inputs: Floats, weights: Floats | None, queries: Floats) -> None:
        from scipy import sparse

        if weights is not None:
            raise InputError("Nearest neighbours cannot weigh rows by their ratio. Use trees or linear features.")
        points, self._point, repeats = np.unique(inputs, axis=0, return_inverse=True, return_counts=True)
        count = checks.whole("n_neighbors", regressor.n_neighbors)
        power = regressors.POWERS[regressor.metric] or checks.number("p", regressor.p, 1)
        self._model = Neighbors(points, repeats.astype(float), count, power, regressor.weights == "distance")
        nearest, shares = self._model.shares(queries)
        starts = np.arange(0, shares.size + 1, shares.shape[1])
        self._smoother = sparse.csr_array((shares.ravel(), nearest.ravel(), starts), (len(queries), len(points)))

    def refit(self, targets: Floats) -> Floats:
        self._model.values = np.bincount(self._point.ravel(), targets) / self._model.multiplicity
        return self._smoother @ self._model.values

    def result(self) -> Neighbors:
        return copy.copy(self._model)


class _GeneralRefitter(Refitter):
    noisy = True

    def __init__(self, regressor: Any, inputs: Floats, weights: Floats | None, queries: Floats) -> None:
        from sklearn.utils.validation import has_fit_parameter

        if weights is not None and not has_fit_parameter(regressor, "sample_weight"):
            raise InputError(f"{type(regressor).__name__} takes no sample_weight, so it cannot learn off-policy.")
        self._regressor, self._inputs, self._queries = regressor, inputs, queries
        self._options = {} if weights is None else {"sample_weight": weights}
        if not regressors.are_trees(regressor):
            regressors.Foreign(regressor)
        self._proven = regressors.are_trees(regressor)

    def refit(self, targets: Floats) -> Floats:
        try:
            self._regressor.fit(self._inputs, targets, **self._options)
            predicted = np.ravel(self._regressor.predict(self._queries))
        except (ValueError, TypeError) as error:
            raise InputError(f"{type(self._regressor).__name__} failed on {len(targets):,} rows: {error}") from error
        if not self._proven:  # some types appear only in a fitted regressor
            self._proven = bool(self.result())
        return predicted

    def result(self) -> Any:
        return regressors.kept(self._regressor)


class _ScaledRefitter(Refitter):
    def __init__(self, scaler: Any, regressor: Any, inputs: Floats, weights: Floats | None, queries: Floats) -> None:
        self._scaled = scaled = regressors.Scaled.like(scaler.fit(inputs))
        self._inner = _unscaled(regressor, scaled.transform(inputs), weights, scaled.transform(queries))
        self.noisy = self._inner.noisy

    def refit(self, targets: Floats) -> Floats:
        return self._inner.refit(targets)

    def result(self) -> Any:
        return regressors.Scaled(self._scaled.center, self._scaled.spread, self._inner.result())


def _unscaled(regressor: Any, *data: Any) -> Refitter:
    return (_NeighborsRefitter if regressors.are_neighbors(regressor) else _GeneralRefitter)(regressor, *data)


def dense(rows: Matrix) -> Floats:
    if not is_sparse(rows):
        return rows
    checks.fits_in_memory("A dense copy of these sparse rows", rows.shape[0] * rows.shape[1], "Use linear features.")
    return rows.toarray()


def refitter(regressor: Any, inputs: Matrix, weights: Floats | None, queries: Matrix, seed: int) -> Refitter:
    """For a scikit-learn regressor, which is left as it is, or with None for least squares."""
    if regressor is None:
        return LinearRefitter(inputs, weights, queries)
    from sklearn.base import clone

    regressor = clone(regressor)
    for name, value in regressor.get_params().items():
        # One seed for all rounds, so that they differ only by their targets.
        if name.endswith("random_state") and not isinstance(value, int):
            regressor.set_params(**{name: seed % 2**32})
        if name.endswith("warm_start"):
            regressor.set_params(**{name: False})
    scaler, last = regressors.split(regressor)
    data = dense(inputs), weights, dense(queries)
    return _unscaled(last, *data) if scaler is None else _ScaledRefitter(scaler, last, *data)
