"""A log's states and allowed actions, from the columns that hold them."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from valuefit.core import labels
from valuefit.core.arrays import Flags, Floats, Ints
from valuefit.core.errors import InputError
from valuefit.core.states import StateSpace
from valuefit.logs.cells import Cells
from valuefit.logs.tables import plain


def read_states(
    cells: Cells, names: list[str], next_names: list[str], categorical: list[str], ended: Flags, single: bool
) -> tuple[StateSpace, Floats, Floats | None]:
    """The space, and coded states and next states. A next state that is missing where `ended` is the state."""
    marked = set(map(plain, categorical))
    here = np.empty((len(cells.table), len(names)))
    there = np.empty_like(here) if next_names else None
    space = StateSpace.unbounded(() if single else (len(names),))
    known: list[list[Any] | None] = [None] * len(names)
    for j, name in enumerate(names):
        if marked.isdisjoint(map(plain, [name, *next_names[j : j + 1]])) and cells.are_quantities(name):
            here[:, j] = cells.numbers(name)
            if there is not None:
                given = cells.numbers(next_names[j], ended)
                there[:, j] = np.where(np.isfinite(given), given, here[:, j])
            both = here[:, j] if there is None else np.concatenate([here[:, j], there[:, j]])
            if (both == np.round(both)).all() and np.abs(both).max() < 2**53:
                own = StateSpace.of(np.array([both.min(), both.max()], dtype=np.int64))
                space.low[j], space.high[j], space.discrete[j] = own.low[0], own.high[0], own.discrete[0]
            continue
        here[:, j], found = cells.labels(name)
        if there is not None:
            codes, later = cells.labels(next_names[j], ended)
            found, places, later_places = _united(found, later)
            here[:, j] = places[here[:, j].astype(np.int64)]
            there[:, j] = np.where(codes < 0, here[:, j], np.append(later_places, 0)[codes])
        known[j], space.low[j], space.high[j], space.discrete[j] = found, 0, len(found) - 1, True
    space.names, space.labels = list(names), known if any(known) else None
    return space, here, there


def _united(first: list[Any], second: list[Any]) -> tuple[list[Any], Ints, Ints]:
    """The labels of both lists, and the place there of each one's own. 7 and "7" are one label."""
    by_text = {str(label): label for label in [*second, *first]}
    known = labels.distinct(np.array(list(by_text.values()), dtype=object))
    place = {str(label): number for number, label in enumerate(known)}
    return known, *(np.array([place[str(label)] for label in each], dtype=np.int64) for each in (first, second))  # type: ignore[return-value]


def identities(*batches: Floats) -> list[Ints]:
    """For batches of coded states, numbers from 0 that are equal where the states are."""
    rows, found = np.concatenate(batches), np.zeros(1, dtype=np.int64)
    for j, column in enumerate(rows.T):
        own = pl.Series(column + 0.0).rank("dense").to_numpy().astype(np.int64) - 1
        found = own if j == 0 else pl.Series(found * len(rows) + own).rank("dense").to_numpy().astype(np.int64) - 1
    return np.split(found, np.cumsum([len(batch) for batch in batches[:-1]], dtype=np.int64))


def listed_actions(cells: Cells, name: str, taken: Sequence[Any]) -> tuple[Ints, list[list[Any]]]:
    """For a column such as `left|right`: each row's place among its different lists, and those lists."""
    column = cells.table.column(name)
    if column.dtype.is_nested():
        column = column.cast(pl.List(pl.String)).list.join("|")
    column = column.cast(pl.String).fill_null("")
    distinct = column.unique().sort()
    by_text = {str(label): label for label in taken}
    spaced = any(" " in text for text in by_text)
    marks = r"\|" if distinct.str.contains(r"\|").any() else "[;,]" if spaced else r"[;,\s]"

    def split(text: str) -> list[str]:
        pieces = [text] if text in by_text else re.split(marks, text.strip("[]{} "))
        return [each if each in by_text else each.strip(" '\"") for each in pieces if each.strip()]

    lists = [split(text) for text in distinct]
    others = sorted({word for words in lists for word in words} - by_text.keys())
    by_text |= dict(zip(others, cells.meanings(pl.Series(name, others, pl.String)), strict=True))
    meant = [[by_text[word] for word in words if by_text[word] is not None] for words in lists]
    return distinct.search_sorted(column).to_numpy().astype(np.int64), meant


def read_masks(cells: Cells, names: list[str], actions: list[Any]) -> Flags:
    """A flag for each row and action, from one column that lists actions or from a column for each."""
    if len(names) == 1:
        codes, lists = listed_actions(cells, names[0], actions)
        return np.array([[action in listed for action in actions] for listed in map(set, lists)])[codes]
    if len(names) != len(actions):
        raise InputError(
            f"{len(names)} columns of allowed actions were named, but the actions are {actions}. "
            "Name a column for each, in that order, or one column that lists them, as in left|right."
        )
    named = [[name for name in names if f" {plain(name)}".endswith(f" {plain(action)}")] for action in actions]
    ordered = [each[0] for each in named] if all(len(each) == 1 for each in named) else names
    return np.column_stack([cells.flags(name) for name in ordered])
