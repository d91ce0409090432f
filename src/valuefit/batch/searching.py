"""Searching near a good ranking of actions, where each policy tried is judged by noisy play."""

import warnings

import numpy as np

from valuefit.core.arrays import Floats

_FLAT = 1e-9


class Search:
    """CMA-ES over the directions that change a policy. `ask` for weights, and `tell` their scores.

    `covariance` says how features vary between actions that are close rivals. In the coordinates that it gives, equal
    steps change about equally many choices, and the one direction that only scales the weights is left out.
    """

    def __init__(self, weights: Floats, covariance: Floats, population: int, spread: float, seed: int) -> None:
        with warnings.catch_warnings(action="ignore"):
            import cma
        from scipy.linalg import null_space

        sizes, axes = np.linalg.eigh(covariance)
        kept = sizes > _FLAT * sizes[-1]
        axes, roots = axes[:, kept], np.sqrt(sizes[kept])
        whitened = roots * (weights @ axes)
        self.centre = weights
        self.basis = (axes / roots) @ null_space(whitened[None]) * np.linalg.norm(whitened)
        count, random = self.basis.shape[1], np.random.default_rng(seed)
        options = {
            "popsize": population,
            "randn": lambda *shape: random.standard_normal(shape),
            "seed": np.nan,
            "verbose": -9,
            "AdaptSigma": False,
            "CMA_mirrors": population // 2,
            "CMA_mirrormethod": 0,
        }
        self.strategy = cma.CMAEvolutionStrategy(np.zeros(count), spread / np.sqrt(count), options)
        self.means: list[Floats] = []

    def ask(self) -> list[Floats]:
        self.asked = self.strategy.ask()
        return [self.centre + self.basis @ point for point in self.asked]

    def tell(self, scores: list[float]) -> None:
        self.strategy.tell(self.asked, [-score for score in scores])
        self.means.append(self.strategy.mean.copy())

    @property
    def best(self) -> Floats:
        """The average of the later means, which holds far less noise than any one of them."""
        return self.centre + self.basis @ np.mean(self.means[len(self.means) // 3 :], axis=0)
