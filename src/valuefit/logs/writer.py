"""Transitions as a table that `read_log` reads back."""

from typing import Any

import numpy as np
import polars as pl

from valuefit.core.arrays import Flags, Floats, Ints
from valuefit.core.files import PathLike
from valuefit.core.states import StateSpace
from valuefit.core.transitions import Transitions
from valuefit.logs.tables import write_table


def state_names(space: StateSpace) -> list[str]:
    return space.names or (["state"] if space.dimension == 1 else [f"state_{j}" for j in range(space.dimension)])


def label_column(labels: list[Any], codes: Ints) -> pl.Series:
    """The label of each code, or nothing for −1. Labels of mixed kinds, and arrays, become text."""
    kinds = set(map(type, labels))
    plain = labels if len(kinds) == 1 and kinds <= {int, float, bool, str} else list(map(str, labels))
    return pl.Series([*plain, None]).gather(np.where(codes < 0, len(labels), codes))


def write_log(data: Transitions, path: PathLike) -> dict[str, Any]:
    """Write what `collect` recorded. Gives the arguments with which `read_log` reads it."""
    assert data.actions is not None and data.coded.action is not None and data.episode is not None
    space, actions, signal = data.states, data.actions.values.tolist(), "cost" if data.costs else "reward"
    names = state_names(space)
    following = [f"next_{name}" for name in names]
    rest = {"terminated": data.terminated.astype(np.int8), "truncated": data.truncated.astype(np.int8)}
    rest |= {"probability": data.behavior_probability}  # type: ignore[dict-item]
    for name, mask in (("allowed", data.allowed), ("next_allowed", data.next_allowed)):
        rest |= {} if mask is None else {name: _listed(mask, actions)}  # type: ignore[dict-item]
    columns = [
        data.episode,
        np.arange(len(data)) - np.searchsorted(data.episode, data.episode),
        *_state_columns(space, data.coded.state),
        label_column(actions, data.coded.action),
        (-data.reward if data.costs else data.reward) + 0.0,
        *_state_columns(space, data.coded.next_state),
        *rest.values(),
    ]
    write_table(["episode", "step", *names, "action", signal, *following, *rest], list(map(pl.Series, columns)), path)
    counted = space.dimension == 1 and space.discrete[0]
    labelled = [name for j, name in enumerate(names) if counted or (space.labels and space.labels[j])]
    named = {"state": names, "next_state": following, **({"categorical": labelled} if labelled else {})}
    return named | {name: name for name in ("action", signal, "episode", *rest)}


def _state_columns(space: StateSpace, rows: Floats) -> list[Any]:
    wholes = [
        column.astype(np.int64) if whole else column for column, whole in zip(rows.T, space.discrete, strict=True)
    ]
    known = space.labels or [None] * len(wholes)
    return [each if labels is None else label_column(labels, each) for each, labels in zip(wholes, known, strict=True)]


def _listed(mask: Flags, actions: list[Any]) -> pl.Series:
    kinds, codes = np.unique(mask, axis=0, return_inverse=True)
    return label_column(["|".join(str(actions[j]) for j in np.flatnonzero(kind)) for kind in kinds], codes.ravel())
