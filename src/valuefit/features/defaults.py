"""The rules that choose features when the user gives none. They see the space and a sample, never a name."""

import itertools
import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from valuefit.core.actions import ActionSpace
from valuefit.core.arrays import Floats, Matrix
from valuefit.core.errors import InputError
from valuefit.core.states import StateSpace, is_sparse
from valuefit.features.base import Features
from valuefit.features.function import Function
from valuefit.features.identity import Identity
from valuefit.features.lookup import Lookup
from valuefit.features.one_hot import OneHot
from valuefit.features.radial import Radial
from valuefit.features.tiles import Tiles

_LARGEST_TABLE = 2**16
_WIDE = 17
"""From this many columns, 0/1 states are taken to be features already."""

_LAYERS = ((2, 4, 0.5), (3, 8, 0.0), (2**30, 10, 0.0), (2**30, 24, 0.0))
"""The columns in a group, the cells across the spread, and how far that spread is stretched towards the box."""
_WIDENING = 1.6
"""A good policy goes further than a random one, so the spread is this many times the sample's."""
_REACH = 4.0
"""With no bounds, the box is this many times the sample's range."""
_ACTIVE = 160
_HASHED = 2**19
_FULLY_GROUPED = 8
_DRAWN_GROUPS = 40
_MOST_TILES = 4096
_LARGEST_SAMPLE = 100_000
_TINY = 1e-290
RIDGE = 0.01
"""For the features chosen for least squares, which lie between 0 and 1 whatever the state's units."""
_MOST_CENTERS, _MOST_A_COLUMN, _MOST_WEIGHTS, _FEWEST_A_COLUMN = 625, 24, 2000, 3

FeaturesLike: TypeAlias = Features | Callable[..., ArrayLike] | np.ndarray
"""A learner's first argument."""


def as_features(features: FeaturesLike) -> Features:
    """What a learner's first argument stands for. A bare function is `Function(f)`, and a matrix is a `Lookup`."""
    if isinstance(features, Features):
        return features
    if isinstance(features, np.ndarray) or is_sparse(features):
        return Lookup(features)
    if callable(features) and not isinstance(features, type):
        return Function(features)
    raise InputError(f"features must be an object such as features.Tiles(), or a function, not {features!r}.")


def features_or_table(features: FeaturesLike | ArrayLike) -> Features:
    """For a finite problem, where nested lists too stand for a row of features for each state."""
    return as_features(np.array(features) if isinstance(features, list | tuple) else features)  # type: ignore[arg-type]


def fitted(features: Features, states: StateSpace, sample: Matrix | None, actions: ActionSpace | None) -> Features:
    """For Q of these actions, or with None for V."""
    if features.joint and actions is None:
        raise InputError(
            "Joint features describe actions, so they cannot give V. Learn Q: of='actions', LSTDQ or FittedQ."
        )
    return features.fitted(states, sample, len(actions or [0]))


def fits_a_table(states: StateSpace) -> bool:
    return bool(states.discrete.all()) and math.prod((states.high - states.low + 1).tolist()) <= _LARGEST_TABLE


def already_features(states: StateSpace, sample: Matrix) -> bool:
    """Whether states are sparse or wide 0/1 vectors, to be used as they are."""
    if is_sparse(sample):
        return True
    return sample is not None and states.dimension >= _WIDE and bool(((sample == 0) | (sample == 1)).all())


def for_incremental(states: StateSpace, sample: Matrix) -> Features:
    """A table for few discrete states, the state itself if it is features already, and otherwise tiles."""
    if fits_a_table(states):
        return OneHot()
    if already_features(states, sample):
        return Identity()
    return _layered_tiles(states, sample)


def _layered_tiles(states: StateSpace, sample: Floats) -> Tiles:
    """Coarse grids over pairs and triples of columns learn fast, and fine ones over all columns get exact."""
    low, high, spread = _ranges(states, sample)
    groups, tiles = [], []
    for columns, cells, share in _LAYERS:
        cell = spread ** (1 - share) * (high - low) ** share / cells
        # Rounding must not turn on the last digits, or a change of units would change the tiles.
        counts = np.ceil(np.minimum((high - low) / cell, _MOST_TILES) - 1e-3)
        for group in _groups(states.dimension, columns):
            groups.append(group)
            tiles.append(counts)
    if states.dimension > _FULLY_GROUPED:
        groups += [[column] for column in range(states.dimension)]
        tiles += [tiles[0]] * states.dimension
    tilings = next((count for count in (16, 8, 4) if count * len(groups) <= _ACTIVE), 2)
    size = tilings * sum(math.prod(int(row[j]) + 1 for j in group) for row, group in zip(tiles, groups, strict=True))
    return Tiles(tilings, np.array(tiles), low, high, _HASHED if size > _HASHED else None, groups)


def _ranges(states: StateSpace, sample: Floats) -> tuple[Floats, Floats, Floats]:
    """The box to cover, which is the bounds where they are known, and the spread that sets the size of a cell."""
    least, most = np.quantile(sample[:: 1 + len(sample) // _LARGEST_SAMPLE], [0.001, 0.999], axis=0)
    flat = least == most
    least, most = np.where(flat, sample.min(axis=0), least), np.where(flat, sample.max(axis=0), most)
    middle, half = least / 2 + most / 2, most / 2 - least / 2
    reach = _REACH * np.where(half > _TINY, half, np.maximum(np.abs(middle), 1.0))
    low = np.where(np.isfinite(states.low), states.low, np.minimum(middle - reach, states.high - reach))
    high = np.where(np.isfinite(states.high), states.high, np.maximum(middle + reach, low + reach))
    if not np.isfinite(high - low).all():
        raise InputError(f"The states are too large to tile: they run from {least} to {most}.")
    high = np.where(high > low, high, low + reach)
    spread = np.minimum(middle + _WIDENING * half, high) - np.maximum(middle - _WIDENING * half, low)
    return low, high, np.where((spread > _TINY) & ~states.discrete, spread, high - low)


def _groups(dimension: int, columns: int) -> list[list[int]]:
    """Every set of so many columns, or for a wide state a fixed draw that covers the columns evenly."""
    if dimension <= _FULLY_GROUPED:
        return [list(group) for group in itertools.combinations(range(dimension), min(columns, dimension))]
    if columns > 3:
        return [list(range(dimension))]
    random, rounds = np.random.default_rng(columns), math.ceil(_DRAWN_GROUPS / (dimension // columns))
    order = np.concatenate([random.permutation(dimension)[dimension % columns :] for _ in range(rounds)])
    return np.sort(order.reshape(-1, columns)).tolist()


def for_least_squares(states: StateSpace, sample: Matrix, rows: int, actions: int) -> tuple[Features, float]:
    """Features and their ridge: a table, the state itself, or about √rows Gaussians."""
    if fits_a_table(states):
        return OneHot(), 0.0
    if already_features(states, sample):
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
