"""Gymnasium's spaces as ours."""

import itertools
import math
from typing import Any

import numpy as np
from gymnasium import spaces

from valuefit.core import checks
from valuefit.core.actions import MOST_ACTIONS, ActionSpace
from valuefit.core.errors import InputError
from valuefit.core.states import StateSpace

_GRID = {1: 5, 2: 3, 3: 3}
"""Points a side for a Box of actions, by its dimension. Odd counts include the middle."""


def _columns(space: Any) -> tuple[list[tuple[Any, Any, bool]], Any]:
    """Each leaf's bounds and whether it is discrete, and the layout of the leaves."""
    if isinstance(space, spaces.Tuple | spaces.Dict):
        keys = list(space.spaces) if isinstance(space, spaces.Dict) else range(len(space))
        leaves, layouts = zip(*(_columns(space[key]) for key in keys), strict=True)  # type: ignore[index]
        layout = dict(zip(keys, layouts, strict=True)) if isinstance(space, spaces.Dict) else list(layouts)
        return list(itertools.chain(*leaves)), layout
    if isinstance(space, spaces.Box):
        leaf: Any = space.low, space.high, np.dtype(space.dtype).kind in "biu"
    elif isinstance(space, spaces.Discrete):
        leaf = space.start, space.start + space.n - 1, True
    elif isinstance(space, spaces.MultiDiscrete):
        leaf = space.start, space.start + space.nvec - 1, True
    elif isinstance(space, spaces.MultiBinary):
        leaf = np.zeros(space.shape), np.ones(space.shape), True
    else:
        raise InputError(
            f"The observation space {space} is not supported. Use Box, Discrete, MultiDiscrete, MultiBinary, "
            "or a Tuple or Dict of those."
        )
    return [leaf], int(np.size(leaf[0]))


def state_space(space: Any) -> StateSpace:
    leaves, layout = _columns(space)
    low, high = (np.concatenate([np.ravel(leaf[end]).astype(np.float64) for leaf in leaves]) for end in (0, 1))
    # An integer Box may use its type's whole range to mean no bound.
    unbounded = high - low >= 2**31 - 1
    whole = np.concatenate([np.full(np.size(leaf[0]), leaf[2]) for leaf in leaves])
    low, high = np.where(whole & unbounded, -np.inf, low), np.where(whole & unbounded, np.inf, high)
    if isinstance(layout, int):
        return StateSpace(low, high, whole & ~unbounded, shape=space.shape)
    return StateSpace(low, high, whole & ~unbounded, layout=layout)


def action_space(space: Any, grid: int | None = None) -> ActionSpace:
    if isinstance(space, spaces.Discrete):
        return ActionSpace(range(int(space.start), int(space.start + space.n)))
    if isinstance(space, spaces.MultiDiscrete):
        axes: list[Any] = [range(a, a + n) for a, n in zip(space.start.flat, space.nvec.flat, strict=True)]
    elif isinstance(space, spaces.MultiBinary):
        axes = [(0, 1)] * math.prod(space.shape)
    elif isinstance(space, spaces.Box) and space.low.size in _GRID and space.is_bounded():
        points = _GRID[space.low.size] if grid is None else checks.whole("grid", grid, low=2)
        ends = zip(space.low.flat, space.high.flat, strict=True)
        axes = [np.unique(np.linspace(low, high, points).astype(space.dtype)) for low, high in ends]
    else:
        raise InputError(
            f"The action space {space} is not supported. Use Discrete, MultiDiscrete, MultiBinary, "
            "or a bounded Box of up to 3 dimensions."
        )
    if (count := math.prod(map(len, axes))) > MOST_ACTIONS:
        raise InputError(f"The action space {space} has {count:,} actions, past the limit of {MOST_ACTIONS:,}.")
    return ActionSpace(np.array(list(itertools.product(*axes)), dtype=space.dtype).reshape(-1, *space.shape))


def action_mask(mask: Any, count: int) -> Any:
    """A flag for each action. Gymnasium gives MultiDiscrete actions a tuple with a mask for each part."""
    if isinstance(mask, tuple) and np.ndim(mask[0]):
        mask = np.array([all(flags) for flags in itertools.product(*mask)])
    if np.shape(mask) != (count,):
        raise InputError(f"The action_mask in info has shape {np.shape(mask)}, but there are {count} actions.")
    return mask
