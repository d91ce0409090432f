"""Fitting weights that rank actions, given an estimate of what each action is worth."""

from typing import Any

import numpy as np
from scipy import optimize, sparse

from valuefit.core.arrays import Floats, Ints
from valuefit.linalg import matrices

_RIDGE = 3e-5
_MOST_STEPS = 60


class Choices:
    """A row of `features` for each action open in some states. `state` numbers each row's state, in order."""

    def __init__(self, features: Any, state: Ints) -> None:
        self.features, self.state = features, state
        self.firsts = np.flatnonzero(np.diff(state, prepend=-1))

    def best(self, values: Floats) -> Floats:
        """For each row, the highest value in its state."""
        return np.maximum.reduceat(values, self.firsts)[self.state]

    def _total(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self.firsts)[self.state]

    def probabilities(self, weights: Floats) -> Floats:
        """The softmax of the scores within each state."""
        scores = self.features @ weights
        odds = np.exp(np.maximum(scores - self.best(scores), -50.0))
        return odds / self._total(odds)

    def _means(self, probabilities: Floats) -> Any:
        return sparse.csr_array((probabilities, (self.state, np.arange(len(probabilities))))) @ self.features

    def covariance(self, probabilities: Floats) -> Floats:
        """How the features vary among one state's actions, when those are drawn with these probabilities."""
        means = self._means(probabilities)
        second = matrices.outer_sum(matrices.scaled(self.features, probabilities), self.features)
        return matrices.dense(second - matrices.outer_sum(means, means)) / len(self.firsts)

    def least_regret(self, values: Floats, start: Floats) -> Floats:
        """Weights whose softmax policy loses least against the best actions.

        The greedy policy's own regret is flat almost everywhere. This smooth one approaches it as the weights grow,
        and a small ridge sets how far they do.
        """
        regret = self.best(values) - values
        if not regret.any():
            return start
        regret /= regret.mean() * len(self.firsts)
        units = self._units()

        def loss(scaled: Floats) -> tuple[float, Floats]:
            lost = (probabilities := self.probabilities(scaled * units)) * regret
            slope = self.features.T @ (lost - probabilities * self._total(lost))
            return lost.sum() + _RIDGE * scaled @ scaled / 2, slope * units + _RIDGE * scaled

        first = np.divide(start, units, out=np.zeros_like(start), where=units > 0)
        options = {"maxiter": _MOST_STEPS, "ftol": 1e-6, "gtol": 0.0}
        return optimize.minimize(loss, first, jac=True, method="L-BFGS-B", options=options).x * units

    def _units(self) -> Floats:
        """For each weight, a change that moves scores by about 1; zero for one that cannot change a choice."""
        if sparse.issparse(self.features):
            largest = abs(self.features).max(axis=0).toarray().ravel()
            return np.divide(1.0, largest, out=np.zeros_like(largest), where=largest > 0)
        spread = (self.features - self.features[self.firsts][self.state]).std(axis=0)
        return np.divide(1.0, spread, out=np.zeros_like(spread), where=spread > 0)
