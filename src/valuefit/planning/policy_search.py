"""Searching near a good ranking of actions, where each policy tried is judged by noisy play."""

import warnings

import numpy as np
from scipy.linalg import null_space

from valuefit.core.arrays import Floats

POPULATION = 32
_FIRST_SPREAD, _LAST_SPREAD = 0.5, 0.24
"""How far from the centre a trial lies, as a share of the length of the weights."""
_SHAPE_RATE = 0.3
_SETTLING = 0.4
"""The share of the generations that the answer leaves out."""
_FLAT = 1e-9


def whitening(covariance: Floats) -> Floats:
    """Columns of weights that each change about equally many choices.

    `covariance` says how features vary between actions that are close rivals.
    """
    sizes, axes = np.linalg.eigh(covariance)
    kept = sizes > _FLAT * max(sizes[-1], 0.0)
    return axes[:, kept] / np.sqrt(sizes[kept])


class Search:
    """CMA-ES on the unit sphere spanned by `basis`, since scale changes no choice: `ask` for weights, `tell` scores.

    CMA-ES works in the plane that touches the sphere at its mean, and the plane rolls along. In a fixed plane, trials
    far out differ less and so score better, which draws the mean away from the optimum.

    Left to itself, CMA-ES narrows until its trials differ by less than the noise, and stalls. So its spread follows a
    schedule, its shape adapts slowly, and the answer is an average of its means.
    """

    def __init__(self, weights: Floats, basis: Floats, generations: int, seed: int) -> None:
        with warnings.catch_warnings(action="ignore"):
            import cma

        start, random = np.linalg.lstsq(basis, weights)[0], np.random.default_rng(seed)
        self.basis, self.centres = basis * np.linalg.norm(start), [start / np.linalg.norm(start)]
        self.plane, count = null_space(start[None]), len(start) - 1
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

    def _on_sphere(self, step: Floats) -> Floats:
        point = self.centres[-1] + self.plane @ step
        return point / np.linalg.norm(point)

    def ask(self) -> list[Floats]:
        volume = np.linalg.slogdet(self.strategy.sm.covariance_matrix)[1] / self.plane.shape[1]
        self.strategy.sigma = self.spreads[len(self.centres) - 1] / np.exp(volume / 2)
        self.asked = self.strategy.ask()
        return [self.basis @ self._on_sphere(point - self.strategy.mean) for point in self.asked]

    def tell(self, scores: list[float]) -> None:
        mean = self.strategy.mean.copy()
        self.strategy.tell(self.asked, [-score for score in scores])
        old, new = self.centres[-1], self._on_sphere(self.strategy.mean - mean)
        self.plane = self.plane - np.outer(old + new, new @ self.plane) / (1 + old @ new)
        self.centres.append(new)

    @property
    def best(self) -> Floats:
        """The average of the later means, which holds far less noise than any one of them."""
        return self.basis @ np.mean(self.centres[round(_SETTLING * len(self.centres)) :], axis=0)
