"""The policy that `recommend` gives: a table over cells of logged states, which acts only where it has evidence."""

import copy
import warnings
from typing import Any

import numpy as np

from valuefit.approximators.model import Model, chunks
from valuefit.core import labels
from valuefit.core.actions import ActionSpace
from valuefit.core.arrays import Flags, Floats, Ints
from valuefit.core.errors import InputError
from valuefit.core.states import StateSpace
from valuefit.evaluation.partition import Partition, outside

SUPPORT = ("supported", "thin", "outside", "unseen")
_MARGIN_OF_CELL, _MARGIN_OF_RANGE = 0.25, 0.05
"""A cell's rows speak for states this near to them, as shares of its width and of the column's range."""


class OpenStates(StateSpace):
    """A space that takes labels it has never seen, and gives them codes past its own."""

    @classmethod
    def like(cls, space: StateSpace) -> "OpenStates":
        return cls(space.low, space.high, space.discrete, space.shape, space.names, space.labels, space.layout)

    def encode(self, states: Any, name: str = "state") -> tuple[Any, bool]:
        try:
            return super().encode(states, name)
        except InputError:
            given = labels.as_array(name, self._ordered(states, name))
            if self.labels is None or given.size % self.dimension:
                raise
        wider, columns = copy.copy(self), given.reshape(-1, self.dimension).T
        wider.labels = [
            known and [*known, *set(labels.distinct(column)).difference(known)]
            for known, column in zip(self.labels, columns, strict=True)
        ]
        return StateSpace.encode(wider, states, name)


class SupportedPolicy(Model):
    """Takes the best action among those that the log has tried often enough in states like this one.

    `values_[cell]` has a value for each action, or −inf where the action is closed, and `counts_[cell]` says how
    often each was logged. Their last rows serve states whose labels the log never had. A `model_`, if there is one,
    adds `scale_` times its own values, read at the nearest point of the cell. `limits_` are the values that the
    rewards make possible. A cell is `thin_` if no action in it was logged often enough; only its usual one is open.
    """

    actions_: ActionSpace
    cells_: Partition
    values_: Floats
    counts_: Ints
    thin_: Flags
    limits_: tuple[float, float]
    discount_: float
    model_: Model | None = None
    scale_: float = 1.0
    action_name_: str = "action"
    fitted_on_: str = ""
    """A digest of the log, so that an estimate from the same log can say that it is not to be trusted."""

    def __repr__(self) -> str:
        return f"SupportedPolicy({len(self.cells_):,} cells, {len(self.actions_)} actions)"

    def coded_cells(self, rows: Floats) -> Ints:
        cells, known = self.cells_.locate(rows)
        return np.where(known, cells, len(self.cells_))

    def coded_values(self, rows: Any, allowed: Flags | None = None) -> Floats:
        cells = self.coded_cells(rows)
        values = self.values_[cells]
        closed = np.isneginf(values) if allowed is None else np.isneginf(values) | ~allowed
        if self.model_ is not None and (known := cells < len(self.cells_)).any():
            values[known] += self.scale_ * self.model_.coded_values(self.cells_.nearest(rows[known], cells[known]))
        return np.where(closed, -np.inf, np.clip(values, *self.limits_))

    def coded_actions(self, rows: Any, allowed: Flags | None = None) -> Ints:
        """If every open action is forbidden, the allowed one logged most often: in the cell, or else anywhere."""
        best = np.empty(len(rows), dtype=np.int64)
        for part in chunks(len(rows), len(self.actions_)):
            best[part] = super().coded_actions(rows[part], None if allowed is None else allowed[part])
        if allowed is not None and (stuck := (best < 0) & allowed.any(axis=1)).any():
            habit = self.counts_[self.coded_cells(rows[stuck])] + self.tie_breaks()
            best[stuck] = np.where(allowed[stuck], habit, -1.0).argmax(axis=1)
        return best

    def tie_breaks(self) -> Floats:
        """Added to a cell's counts, these favour the action that is commoner overall. Each is less than one row."""
        return self.counts_[-1] / (self.counts_[-1].sum() + 1)

    def reach(self) -> tuple[Floats, Floats]:
        """For each cell, the bounds within which its rows speak for a state."""
        low, high = self.cells_.low, self.cells_.high
        least, most = low.min(axis=0), high.max(axis=0)
        margin = np.maximum(_MARGIN_OF_CELL * (high - low), _MARGIN_OF_RANGE * (most - least))
        return np.maximum(low - margin, least), np.minimum(high + margin, most)

    def coded_support(self, rows: Floats) -> Ints:
        """Each state's place in `SUPPORT`."""
        (cells, known), (low, high) = self.cells_.locate(rows), self.reach()
        return np.select([~known, outside(rows, low[cells], high[cells]), self.thin_[cells]], [3, 2, 1], 0)

    def support(self, states: Any) -> Any:
        """For one state or each of a batch, how well the log covers it.

        `thin`: too few rows, so the usual action is kept. `outside`: treated as the nearest state within the data.
        `unseen`: its labels are not in the log at all.
        """
        rows, single, _ = self._coded(states, None)
        flags = np.array(SUPPORT, dtype=object)[self.coded_support(rows)]
        return flags[0] if single else flags

    def act(self, state: Any, *, allowed: Any = None) -> Any:
        """The best open action. A state with unseen labels gets the log's commonest action, and a warning."""
        if self.cells_.labelled.any() and not self.cells_.locate(self._coded(state, None)[0])[1].all():
            warnings.warn("A state is not in the log, so it gets the log's commonest action.", stacklevel=2)
        return super().act(state, allowed=allowed)

    def _opened(self, supplied: dict[str, Any]) -> None:
        shape = len(self.cells_) + 1, len(self.actions_)
        tables = self.values_.shape == self.counts_.shape == shape and self.thin_.shape == (shape[0] - 1,)
        if not (tables and self.cells_.tree.width == self.states_.dimension):
            raise InputError("its tables do not match its cells.")
