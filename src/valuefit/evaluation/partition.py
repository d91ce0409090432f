"""Cutting logged states into cells: one for each combination of labels, divided further along the quantities."""

from typing import Any

import numpy as np

from valuefit.approximators.regression.forest import LEAF, Forest
from valuefit.core.archive import Saved
from valuefit.core.arrays import Flags, Floats, Ints
from valuefit.core.errors import InputError
from valuefit.logs.columns import identities

_EXPECTED = 5.0
"""An action's absence from a cell means something once this many uses of it were to be expected there."""


class Partition(Saved):
    """A `tree` whose leaves hold cell numbers. `low[cell]` and `high[cell]` bound the rows that made each cell."""

    def __init__(self, tree: Forest, low: Floats, high: Floats, labelled: Flags) -> None:
        self.tree = tree
        self.low = low
        self.high = high
        self.labelled = labelled

    def __len__(self) -> int:
        return len(self.low)

    def locate(self, rows: Floats) -> tuple[Ints, Flags]:
        """Each row's cell, and whether that has the row's labels. If not, no cell has them."""
        cells = self.tree.predict(rows).astype(np.int64)
        known = np.ones(len(rows), dtype=bool)
        for column in np.flatnonzero(self.labelled):
            known &= rows[:, column] == self.low[cells, column]
        return cells, known

    def nearest(self, rows: Floats, cells: Ints) -> Floats:
        """The rows, moved into the bounds of their cells."""
        return np.clip(rows, self.low[cells], self.high[cells])

    def _opened(self, supplied: dict[str, Any]) -> None:
        cells = self.tree.nodes["value"]
        shaped = self.low.shape == self.high.shape == (len(self), self.tree.width) == (len(self), *self.labelled.shape)
        if not (shaped and len(self.tree.nodes["roots"]) == 1 and ((cells >= 0) & (cells < len(self))).all()):
            raise InputError("the cells in it are not consistent.")


def outside(rows: Floats, low: Floats, high: Floats) -> Flags:
    return np.asarray(((rows < low) | (rows > high)).any(axis=1))


def partition(
    rows: Floats, labelled: Flags, weights: Floats, least: int, actions: Ints | None = None, support: int = 1
) -> Partition:
    """Cells of at least `least` rows, where labels allow. Each cut halves the column of greatest weighted spread.

    Given the `actions` taken, no cut leaves a side without a choice merely by making it small: it keeps `support`
    rows of actions other than the usual one. Rewards play no part, so a cell's mean is an unbiased one.
    """
    group = identities(rows[:, labelled])[0] if labelled.any() else np.zeros(len(rows), dtype=np.int64)
    order = np.argsort(group, kind="stable")
    bounds = np.append(0, np.cumsum(np.bincount(group)))
    nodes, first, last = _label_tree(np.where(labelled, rows[order[bounds[:-1]]], 0.0))
    column, threshold, left = nodes
    begin, end = bounds[first].tolist(), bounds[last].tolist()
    wide = (np.array(column) == LEAF) & (bounds[last] - bounds[first] >= 2 * least)
    waiting = [] if labelled.all() else np.flatnonzero(wide).tolist()
    cutter = _Cutter(rows, np.where(labelled, 0.0, weights), least, actions, support)
    while waiting:
        node = waiting.pop()
        members = order[begin[node] : end[node]]
        cut = cutter.cut(members)
        if cut is None:
            continue
        column[node], threshold[node], left[node] = *cut, len(column)
        below = rows[members, cut[0]] <= cut[1]
        members[:] = np.concatenate([members[below], members[~below]])
        middle = begin[node] + int(below.sum())
        for start, stop in ((begin[node], middle), (middle, end[node])):
            waiting += [len(column)] * (stop - start >= 2 * least)
            for values, value in ((column, LEAF), (threshold, 0.0), (left, 0), (begin, start), (end, stop)):
                values.append(value)
    leaves, starts = np.flatnonzero(np.array(column) == LEAF), np.array(begin)
    leaves = leaves[np.argsort(starts[leaves])]
    cell = np.zeros(len(column))
    cell[leaves] = np.arange(len(leaves))
    tree = np.array(column), np.array(threshold), np.array(left), np.array(left) + 1, cell
    low, high = (extreme.reduceat(rows[order], starts[leaves]) for extreme in (np.minimum, np.maximum))
    return Partition(Forest([tree], 0.0, rows.shape[1], single=False), low, high, labelled)


def _label_tree(keys: Floats) -> tuple[list[list[Any]], Ints, Ints]:
    """A search tree over sorted, different rows: its columns, thresholds and left children, and each node's rows."""
    differs = np.append(0, (keys[1:] != keys[:-1]).argmax(axis=1))
    first, last, levels, count = np.array([0]), np.array([len(keys)]), [], 0
    while len(first):
        inner, count = last - first > 1, count + len(first)
        column = np.where(inner, (keys[first] != keys[last - 1]).argmax(axis=1), LEAF)
        middle = first.copy()
        for j in np.unique(column[inner]):
            these, changes = column == j, np.append(np.flatnonzero(differs <= j), len(keys))
            place = np.searchsorted(changes, (first[these] + last[these]) // 2)
            middle[these] = changes[place - (changes[place] >= last[these])]
        left = np.where(inner, count + 2 * (np.cumsum(inner) - 1), 0)
        levels.append((column, np.where(inner, keys[middle, column] - 0.5, 0.0), left, first, last))
        first, last = (np.column_stack(pair)[inner].ravel() for pair in ((first, middle), (middle, last)))
    *nodes, first, last = map(np.concatenate, zip(*levels, strict=True))
    return [each.tolist() for each in nodes], first, last


class _Cutter:
    def __init__(self, rows: Floats, weights: Floats, least: int, actions: Ints | None, support: int) -> None:
        self.rows, self.weights, self.least, self.actions, self.support = rows, weights, least, actions, support
        self.lowest, self.highest = rows.min(axis=0), rows.max(axis=0)

    def cut(self, members: Ints) -> tuple[int, float] | None:
        """The column and threshold that divide these rows, if any may."""
        spreads = self.weights * self.rows[members[:: 1 + len(members) // 4096]].std(axis=0)
        for column in np.argsort(-spreads, kind="stable")[: np.count_nonzero(spreads)]:
            values = self.rows[members, column]
            for low, high in self._ranges(members, column, values):
                if low < high:
                    wanted = min(max(values.mean(), low), np.nextafter(high, -np.inf))
                    return int(column), _roundest(values[values <= wanted].max(), values[values > wanted].min())
        return None

    def _ranges(self, members: Ints, column: int, values: Floats) -> list[tuple[float, float]]:
        """Where a threshold may lie, best first. At the edge of the data only the outer side must keep its choice."""
        low, high = _inner_range(values, self.least)
        if self.actions is None:
            return [(low, high)]
        actions = self.actions[members]
        if len(unusual := values[actions != np.bincount(actions).argmax()]) < self.support:
            return [(low, high)]
        share, enough = np.mean(values <= values.mean()), _EXPECTED * self.support / len(unusual)
        first, last = _inner_range(unusual, self.support)
        first, last = low if share >= enough else max(low, first), high if 1 - share >= enough else min(high, last)
        bottom, top = values.min() == self.lowest[column], values.max() == self.highest[column]
        return [(first, last), *[(first if bottom else low, last if top else high)] * bool(bottom or top)]


def _inner_range(values: Floats, count: int) -> Floats:
    """The `count`-th least and the `count`-th greatest."""
    places = [count - 1, len(values) - count]
    return np.partition(values, places)[places]


def _roundest(low: float, high: float) -> float:
    """A number from `low` up to `high` that has few digits, for people to read."""
    middle = low / 2 + high / 2
    rounded = (float(f"{middle:.{digits}g}") for digits in range(1, 18))
    return next((each for each in rounded if low < each < high), float(low))
