"""A model's answers, as new columns beside a table of states."""

import itertools
from typing import Any

import numpy as np
import polars as pl

from valuefit.advice.policy import SUPPORT, OpenStates, SupportedPolicy
from valuefit.approximators.model import Model
from valuefit.core.arrays import Floats
from valuefit.core.errors import InputError
from valuefit.core.states import StateSpace
from valuefit.logs import columns
from valuefit.logs.cells import Cells
from valuefit.logs.reader import read_episodes, read_order
from valuefit.logs.tables import plain, read_table, unguarded
from valuefit.logs.writer import label_column, state_names


def annotated(
    model: Any,
    source: Any,
    *,
    state: list[str] | None = None,
    allowed: list[str] | None = None,
    episode: list[str] | None = None,
    time: str | None = None,
    time_format: str | None = None,
    decimal: str | None = None,
) -> tuple[list[str], list[pl.Series]]:
    """The names and columns of a file or frame as they were, and then the model's. The rows keep their order."""
    if not hasattr(model, "states_"):
        raise InputError(f"A {type(model).__name__} cannot predict. Give a model file that train or fit saved.")
    space = model.states_
    names = state or state_names(space)
    cells = Cells(read_table(source, names), decimal)
    table = cells.table
    if not (state or space.names) and len(table.names) == space.dimension and not set(names) <= set(table.names):
        if np.isfinite(cells.parsed(pl.Series(table.names))).all():
            raise InputError(f"{table.source} needs a header row, such as {','.join(names)}.")
        names = table.names
    if len(names) != space.dimension:
        raise InputError(f"The model's state has {space.dimension} columns, but --state names {len(names)}.")
    rows = _states(cells, names, space)
    if isinstance(model, Model):
        added = _answers(model, rows, cells, allowed)
    else:
        added = _forecasts(model, rows, cells, episode or [], time or model.time_name_, time_format)
    taken, prefix = set(map(plain, table.names)), ""
    while any(plain(prefix + name) in taken for name in added):
        prefix += "predicted_"
    given = table.columns if table.separator is None else map(unguarded, table.columns)
    return [*table.names, *(prefix + name for name in added)], [*given, *added.values()]


def _states(cells: Cells, names: list[str], space: StateSpace) -> Floats:
    """Coded states. A label is matched by its text, since another file may have made a number of it."""
    rows = np.empty((len(cells.table), len(names)))
    for j, (name, known) in enumerate(zip(names, space.labels or [None] * len(names), strict=True)):
        if known is None:
            rows[:, j] = cells.numbers(name)
            continue
        (codes, found), place = cells.labels(name), {str(label): number for number, label in enumerate(known)}
        rows[:, j] = np.array([place.get(str(label), len(known)) for label in found])[codes]
        if not isinstance(space, OpenStates):
            cells.require(cells.table.column(name), rows[:, j] < len(known), "The model has never seen that label.")
    return rows


def _numbers(values: Floats) -> pl.Series:
    return pl.Series(np.where(np.isfinite(values), values + 0.0, np.nan), nan_to_null=True)


def _answers(model: Model, rows: Floats, cells: Cells, allowed: list[str] | None) -> dict[str, pl.Series]:
    if model.actions_ is None:
        values = np.asarray(model.state_values(model.states_.decode(rows))).reshape(len(rows), -1)
        return {"value" + f"_{j}" * (values.shape[1] > 1): _numbers(column) for j, column in enumerate(values.T)}
    labels = model.actions_.values.tolist()
    mask = columns.read_masks(cells, allowed, labels) if allowed else None
    values, best, flags = model.coded_values(rows, mask), model.coded_actions(rows, mask), {}
    if isinstance(model, SupportedPolicy):
        support = model.coded_support(rows)
        flags["support"] = pl.Series(SUPPORT).gather(support)
        unseen = support == SUPPORT.index("unseen")
        values[unseen], best[unseen] = np.nan, -1
    each = {f"value_{label}": _numbers(model.sign * column) for label, column in zip(labels, values.T, strict=True)}
    return {"action": label_column(labels, best), "value": _numbers(model.sign * values.max(axis=1)), **each, **flags}


def _forecasts(
    model: Any, rows: Floats, cells: Cells, episode: list[str], time: str | None, time_format: str | None
) -> dict[str, pl.Series]:
    group = read_episodes(cells, episode or model.episode_names_)[0]
    order, moments = read_order(cells, group, time, time_format)
    signals = np.column_stack([cells.numbers(name) for name in model.signal_names_])
    first, found = np.append(True, np.diff(group[order]) != 0), np.empty((*signals.shape, len(model.discounts_)))
    found[order] = model.coded_forecasts(
        rows[order], signals[order], None if moments is None else moments[order], first
    )
    names = (f"{name}_{discount:.6g}" for name, discount in itertools.product(model.signal_names_, model.discounts_))
    support = pl.Series(SUPPORT).gather(SUPPORT.index("outside") * model.coded_outside(rows))
    return dict(zip(names, map(_numbers, found.reshape(len(rows), -1).T), strict=True)) | {"support": support}
