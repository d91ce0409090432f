"""The one rule that chooses features when the user gives none. It sees the space and a sample, never a name."""

import math
from typing import Any

import numpy as np

from valuefit.core.errors import InputError
from valuefit.core.states import StateSpace, is_sparse
from valuefit.features.base import Features
from valuefit.features.function import Function
from valuefit.features.identity import Identity
from valuefit.features.lookup import Lookup
from valuefit.features.one_hot import OneHot
from valuefit.features.tiles import Tiles

_LARGEST_TABLE = 2**16
_WIDE = 17
"""From this many columns, 0/1 states are taken to be features already."""


def as_features(features: Any) -> Features:
    """What a learner's first argument stands for. A bare function is `Function(f)`, and a matrix is a `Lookup`."""
    if isinstance(features, Features):
        return features
    if isinstance(features, np.ndarray) or is_sparse(features):
        return Lookup(features)
    if callable(features) and not isinstance(features, type):
        return Function(features)
    raise InputError(f"features must be an object such as features.Tiles(), or a function, not {features!r}.")


def fits_a_table(states: StateSpace) -> bool:
    return bool(states.discrete.all()) and math.prod((states.high - states.low + 1).tolist()) <= _LARGEST_TABLE


def already_features(states: StateSpace, sample: Any) -> bool:
    """Whether states are sparse or wide 0/1 vectors, to be used as they are."""
    if is_sparse(sample):
        return True
    return sample is not None and states.dimension >= _WIDE and bool(((sample == 0) | (sample == 1)).all())


def choose(states: StateSpace, sample: Any) -> Features:
    """A table for few discrete states, the state itself if it is features already, and otherwise tiles."""
    if fits_a_table(states):
        return OneHot()
    if already_features(states, sample):
        return Identity()
    return Tiles(16, 8, size=2**20 if states.dimension > 4 else None)
