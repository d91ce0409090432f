"""Searching near a good ranking of actions, where each policy tried is judged by noisy play."""

import warnings

import numpy as np
from scipy.linalg import null_space

from valuefit.core.arrays import Floats

POPULATION = 32
_FIRST_SPREAD, _LAST_SPREAD = 0.6, 0.3
"""How far from the mean a trial lies, as a share of the length of the weights."""
_SHAPE_RATE = 0.3
_FLAT = 1e-9


def directions(weights: Floats, covariance: Floats) -> Floats:
    """Columns that each change about equally many choices. The direction that only scales the weights is left out.

    `covariance` says how features vary between actions that are close rivals.
    """
    sizes, axes = np.linalg.eigh(covariance)
    kept = sizes > _FLAT * max(sizes[-1], 0.0)
    axes, roots = axes[:, kept], np.sqrt(sizes[kept])
    whitened = roots * (weights @ axes)
    return (axes / roots) @ null_space(whitened[None]) * np.linalg.norm(whitened) if whitened.any() else axes[:, :0]


class Search:
    """CMA-ES along the columns of `basis`: `ask` for weights, and `tell` their scores.

    Left to itself, CMA-ES narrows until its trials differ by less than the noise, and stalls. So its spread follows a
    schedule, its shape adapts slowly, and the answer is an average of its means.
    """

    def __init__(self, weights: Floats, basis: Floats, generations: int, seed: int) -> None:
        with warnings.catch_warnings(action="ignore"):
            import cma

        count, random = basis.shape[1], np.random.default_rng(seed)
        self.centre, self.basis = weights, basis
        self.spreads = np.geomspace(_FIRST_SPREAD, _LAST_SPREAD, generations) / np.sqrt(count)
        options = {
            "popsize": POPULATION,
            "randn": lambda *shape: random.standard_normal(shape),
            "seed": np.nan,  # or it would seed NumPy's global generator
            "verbose": -9,
            "AdaptSigma": False,
            "CMA_on": _SHAPE_RATE,
        }
        self.strategy = cma.CMAEvolutionStrategy(np.zeros(count), self.spreads[0], options)
        self.means: list[Floats] = []

    def ask(self) -> list[Floats]:
        volume = np.linalg.slogdet(self.strategy.sm.covariance_matrix)[1] / self.basis.shape[1]
        self.strategy.sigma = self.spreads[len(self.means)] / np.exp(volume / 2)
        self.asked = self.strategy.ask()
        return [self.centre + self.basis @ point for point in self.asked]

    def tell(self, scores: list[float]) -> None:
        self.strategy.tell(self.asked, [-score for score in scores])
        self.means.append(self.strategy.mean.copy())

    @property
    def best(self) -> Floats:
        """The average of the later means, which holds far less noise than any one of them."""
        return self.centre + self.basis @ np.mean(self.means[len(self.means) // 2 :], axis=0)
