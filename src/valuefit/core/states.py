"""What a state looks like, and how it becomes the row of floats that kernels take."""

import functools
import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from valuefit.core import checks, labels
from valuefit.core.archive import Saved
from valuefit.core.arrays import Floats
from valuefit.core.errors import InputError

_MEANINGLESS_BOUND = 1e18
_MOST_COUNTED = 4096
"""Integer data is taken for labels up to this many values a column, and for quantities beyond."""


def is_sparse(value: Any) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(value)


class StateSpace(Saved):
    """The columns of a state.

    `low` and `high` are infinite where unknown. A `discrete` column holds the integers between them.
    `shape` is that of one state as users give it, and `names` name the columns. `labels[j]`, if not None,
    lists what column j's integers stand for. `layout` describes nested states: an integer is a leaf of that
    size, a list is a tuple of layouts, and a dict is a dict of them.
    """

    def __init__(
        self,
        low: Any,
        high: Any,
        discrete: Any = False,
        shape: tuple[int, ...] | None = None,
        names: Sequence[str] | None = None,
        labels: Sequence[list[Any] | None] | None = None,
        layout: Any = None,
    ) -> None:
        low, high = checks.floats("low", low).ravel(), checks.floats("high", high).ravel()
        if low.shape != high.shape or not (low <= high).all():
            raise InputError(f"low and high must be of one length, with low ≤ high, not {low} and {high}.")
        self.low = np.where(np.abs(low) < _MEANINGLESS_BOUND, low, -np.inf)
        self.high = np.where(np.abs(high) < _MEANINGLESS_BOUND, high, np.inf)
        self.discrete = np.broadcast_to(discrete, low.shape).astype(bool)
        self.shape = low.shape if shape is None else tuple(shape)
        self.names = None if names is None else list(names)
        self.labels = None if labels is None or not any(labels) else list(labels)
        self.layout = layout

    def _opened(self, supplied: dict[str, object]) -> None:
        sizes = [math.prod(self.shape), *(len(each) for each in (self.names, self.labels) if each is not None)]
        if any(size != self.dimension for size in sizes) or not (self.low <= self.high).all():
            raise InputError("its states do not have the shape or the bounds that it gives them.")

    @classmethod
    def counted(cls, count: int, start: int = 0) -> "StateSpace":
        """One integer, from `start`."""
        return cls([start], [start + count - 1], discrete=True, shape=())

    @classmethod
    def unbounded(cls, shape: tuple[int, ...]) -> "StateSpace":
        infinite = np.full(math.prod(shape), np.inf)
        return cls(-infinite, infinite, shape=shape)

    @classmethod
    def of(cls, *batches: Any) -> "StateSpace":
        """The space that batches of states suggest: text is labels, and small integers are discrete."""
        if is_sparse(batches[0]):
            return cls.unbounded(batches[0].shape[-1:])
        arrays = [labels.as_array("state", batch) for batch in batches]
        shape = arrays[0].shape[1:]
        if any(array.ndim == 0 or array.shape[1:] != shape for array in arrays) or 0 in shape:
            raise InputError(f"States must be rows of one shape, not {[array.shape for array in arrays]}.")
        space = cls.unbounded(shape)
        if hasattr(batches[0], "columns"):
            space.names = [str(name) for name in batches[0].columns]
        if not len(arrays[0]) or any(array.dtype.kind == "f" for array in arrays):
            return space
        known: list[list[Any] | None] = [None] * space.dimension
        for j, column in enumerate(np.concatenate(arrays).reshape(-1, space.dimension).T):
            if column.dtype.kind in "biu":
                low, high = min(int(column.min()), 0), int(column.max())
            elif any(isinstance(value, str) for value in column):
                known[j] = found = labels.distinct(column)
                low, high = 0, len(found) - 1
            else:
                continue
            if known[j] or high - low < _MOST_COUNTED:
                space.low[j], space.high[j], space.discrete[j] = low, high, True
        space.labels = known if any(known) else None
        return space

    @property
    def dimension(self) -> int:
        return len(self.low)

    @property
    def bounded(self) -> bool:
        return bool(np.isfinite(self.low).all() and np.isfinite(self.high).all())

    def column_name(self, column: int) -> str:
        return self.names[column] if self.names else f"state[{column}]"

    def encode(self, states: Any, name: str = "state") -> tuple[Any, bool]:
        """One state or a batch as rows of floats, and whether it was one. Sparse rows stay sparse."""
        if is_sparse(states):
            return self._sparse_rows(states, name), states.ndim == 1
        states = self._ordered(states, name)
        array = checks.floats(name, states) if self.labels is None else labels.as_array(name, states)
        single = array.shape == self.shape or (self.dimension > 1 and array.shape == (self.dimension,))
        single = single or (self.dimension == 1 and array.ndim == 0)
        in_rows = array.shape[1:] in (self.shape, (self.dimension,)) or (self.dimension == array.ndim == 1)
        if not single and not (array.ndim and in_rows):
            raise InputError(
                f"{name} has shape {array.shape}, but one state has shape {self.shape} "
                f"and a batch has shape {('n', *self.shape)}.".replace("'", "")
            )
        rows = array.reshape(-1, self.dimension)
        if self.labels is not None:
            columns = [
                checks.floats(name, rows[:, j])
                if known is None
                else labels.codes(self.column_name(j), rows[:, j], known)
                for j, known in enumerate(self.labels)
            ]
            rows = np.column_stack(columns)
        return checks.finite(name, rows), single

    def decode(self, rows: Any) -> Any:
        """Rows of floats as a batch in the user's own terms. Nested states stay flat."""
        if is_sparse(rows):
            return rows
        if self.labels is not None:
            coded, rows = rows, rows.astype(object)
            for j, known in enumerate(self.labels):
                if known is not None:
                    rows[:, j] = np.array(known, dtype=object)[coded[:, j].astype(np.int64)]
        elif self.discrete.all() and (rows == (whole := rows.astype(np.int64))).all():
            rows = whole
        return rows.reshape(len(rows), *self.shape)

    def each(self, rows: Any) -> Iterator[Any]:
        """Rows of floats one at a time, each as a user's function expects a state."""
        if self.layout is not None:
            return (self._nested(self.layout, iter(self._leaves), row) for row in rows)
        states = self.decode(rows)
        return iter(states.tolist() if states.ndim == 1 else states.copy())

    def _nested(self, layout: Any, leaves: Iterator[Any], row: Floats) -> Any:
        if isinstance(layout, dict):
            return {key: self._nested(inner, leaves, row) for key, inner in layout.items()}
        if isinstance(layout, list):
            return tuple(self._nested(inner, leaves, row) for inner in layout)
        place = next(leaves)[1]
        if not self.discrete[place].all():
            return row[place].copy()
        return int(row[place][0]) if layout == 1 else row[place].astype(np.int64)

    def recode(self, rows: Any, source: "StateSpace") -> Any:
        """Rows coded for another space, as this one codes them."""
        if source.dimension != self.dimension:
            raise InputError(f"These states have {source.dimension} columns, but the model's have {self.dimension}.")
        if self.names and source.names and self.names != source.names:
            if sorted(self.names) != sorted(source.names):
                raise InputError(f"These states have columns {source.names}, but the model's are {self.names}.")
            order = [source.names.index(name) for name in self.names]
            return self.encode(source.decode(rows)[:, order])[0]
        return rows if source.labels == self.labels else self.encode(source.decode(rows))[0]

    def flatten(self, state: Any, out: Floats) -> None:
        """Write one nested state into a row."""
        for path, place in self._leaves:
            leaf = state
            for key in path:
                leaf = leaf[key]
            out[place] = leaf.ravel() if isinstance(leaf, np.ndarray) else leaf

    @functools.cached_property
    def _leaves(self) -> list[tuple[tuple[Any, ...], slice]]:
        leaves: list[tuple[tuple[Any, ...], slice]] = []

        def walk(layout: Any, path: tuple[Any, ...], start: int) -> int:
            if isinstance(layout, int):
                leaves.append((path, slice(start, start + layout)))
                return start + layout
            for key, inner in layout.items() if isinstance(layout, dict) else enumerate(layout):
                start = walk(inner, (*path, key), start)
            return start

        walk(self.layout, (), 0)
        return leaves

    def _ordered(self, states: Any, name: str) -> Any:
        """Nested states, dicts and data frames with their columns in this space's order."""
        try:
            if self.layout is not None and isinstance(states, Mapping | tuple):
                self.flatten(states, row := np.empty(self.dimension))
                return row
            if self.names and isinstance(states, Mapping):
                return np.stack([np.array(states[column], dtype=object) for column in self.names], axis=-1)
            if self.names and hasattr(states, "columns"):
                return self._ordered({column: states[column].to_numpy() for column in self.names}, name)
        except Exception as error:  # each kind of container has its own error for a missing key
            raise InputError(f"{name} does not have the parts {self.layout or self.names}: {error!r}.") from None
        nested = Mapping | tuple if self.layout is not None else Mapping
        if (self.layout or self.names) and isinstance(states, list) and states and isinstance(states[0], nested):
            return [self._ordered(state, name) for state in states]
        return states

    def _sparse_rows(self, states: Any, name: str) -> Any:
        from scipy import sparse

        if states.shape[-1] != self.dimension:
            raise InputError(f"{name} has {states.shape[-1]} columns, but a state has {self.dimension}.")
        rows = sparse.csr_array(states.reshape(-1, self.dimension), dtype=np.float64, copy=True)
        rows.sum_duplicates()
        rows.eliminate_zeros()
        if (wrong := np.flatnonzero(~np.isfinite(rows.data))).size:
            row = np.searchsorted(rows.indptr, wrong[0], side="right") - 1
            raise InputError(f"{name} is NaN or infinite in row {row}; it must be a finite number.")
        return rows
