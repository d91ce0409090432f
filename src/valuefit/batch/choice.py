"""The one rule that chooses features for least squares when the user gives none. It sees sizes and states only."""

import math
from typing import Any

import numpy as np

from valuefit.core.arrays import Floats
from valuefit.core.states import StateSpace
from valuefit.features import choice
from valuefit.features.base import Features
from valuefit.features.identity import Identity
from valuefit.features.one_hot import OneHot
from valuefit.features.radial import Radial
from valuefit.features.tiles import Tiles

RIDGE = 0.01
"""For the features chosen here, which lie between 0 and 1 whatever the state's units."""
_MOST_CENTERS, _MOST_A_COLUMN, _MOST_WEIGHTS, _FEWEST_A_COLUMN = 625, 24, 2000, 3


def choose(states: StateSpace, sample: Any, rows: int, actions: int) -> tuple[Features, float]:
    """Features and their ridge: a table, the state itself, or about √rows Gaussians."""
    if choice.fits_a_table(states):
        return OneHot(), 0.0
    if choice.already_features(states, sample):
        return Identity(), 0.0
    if states.labels is not None:
        # Labels have no distances, so each column gets cells of its own.
        return Tiles(4, 6, groups=[[j] for j in range(states.dimension)]), RIDGE
    budget = max(min(math.isqrt(rows), _MOST_CENTERS, _MOST_WEIGHTS // actions), _FEWEST_A_COLUMN)
    low, high = sample.min(axis=0), sample.max(axis=0)
    extent, varying = np.where(high > low, high - low, 1.0), max(int((high > low).sum()), 1)
    count = min(int(budget ** (1 / varying) + 1e-9), _MOST_A_COLUMN)
    if count < _FEWEST_A_COLUMN:
        return _scattered(sample, budget), RIDGE
    counts = np.where(high > low, count, 1)
    spacing = extent / (count - 1)
    return Radial(counts.tolist(), width=spacing, low=low - spacing / 2, high=high + spacing / 2), RIDGE


def _scattered(sample: Floats, count: int) -> Radial:
    """Too many columns for a grid: centres at states of the data, wide enough to overlap."""
    picked = np.random.default_rng(0).choice(len(sample), min(count, len(sample)), replace=False)
    centers = np.unique(sample[picked], axis=0)
    spread = centers.std(axis=0)
    return Radial(centers=centers, width=np.where(spread > 0, spread, 1.0) * math.sqrt(sample.shape[1]))
