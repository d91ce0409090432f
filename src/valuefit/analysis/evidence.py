"""Passes over transitions for a diagnosis: which features are active, and how firmly the rows fix an eigenvalue."""

import dataclasses
from typing import Any

import numpy as np
from scipy import sparse

from valuefit.core.arrays import Floats, Ints
from valuefit.core.transitions import Transitions
from valuefit.features.base import Features
from valuefit.linalg import matrices
from valuefit.linalg.sums import over_chunks
from valuefit.linalg.traces import accumulated

_STRETCHES = 30
"""A long episode is cut into stretches that count as independent, so that there are at least this many."""


@dataclasses.dataclass(frozen=True)
class Census:
    visits: Ints
    """For each feature, the rows in whose state it is active."""
    arrivals: Ints
    """The same for next states."""
    largest_norm: float
    """Of ρ‖x‖²."""

    def __add__(self, other: "Census") -> "Census":
        largest = max(self.largest_norm, other.largest_norm)
        return Census(self.visits + other.visits, self.arrivals + other.arrivals, largest)


@dataclasses.dataclass(frozen=True)
class Evidence:
    """Transitions as `sums_of` takes them: for V, or for Q if there are `next_probabilities`."""

    data: Transitions
    features: Features
    discount: float
    trace_decay: float
    ratio: Floats | None
    next_probabilities: Floats | None

    def _ends(self, part: slice) -> tuple[Any, Any, Floats]:
        """x, x', and the weight that x has in the trace."""
        coded, of_states = self.data.coded, self.next_probabilities is None
        here = matrices.taken(self.features, coded.state[part], None if of_states else coded.action[part])  # type: ignore[index]
        probabilities = None if self.next_probabilities is None else self.next_probabilities[part]
        there = matrices.following(self.features, coded.next_state[part], ~self.data.terminated[part], probabilities)
        return here, there, self.ratio[part] if of_states and self.ratio is not None else np.ones(here.shape[0])

    def census(self) -> Census:
        def of_chunk(part: slice) -> Census:
            here, there, weight = self._ends(part)
            if sparse.issparse(here):
                here.sum_duplicates()
            largest = float((weight * (here * here).sum(axis=1)).max())
            return Census(_active(matrices.scaled(here, weight)), _active(matrices.scaled(there, weight)), largest)

        return over_chunks(self.features, len(self.data), of_chunk)

    def standard_errors(self, left: Any, right: Any) -> Floats:
        """Of the real part of leftᵀ A right for each column: to first order, that of an eigenvalue.

        The rows of an episode depend on each other, so the spread is taken between episodes.
        """
        rows = len(self.data)
        starts = np.append(True, self.data.ends()[:-1])
        decay = ~starts * self.discount * self.trace_decay * (1.0 if self.ratio is None else self.ratio)
        starts[:: max(rows // _STRETCHES, 1)] = True
        # Re(u v) for complex u and v, in real arithmetic.
        pairs = [(left.real, right.real), *([(-left.imag, right.imag)] if right.imag.any() else [])]
        pairs = [(np.ascontiguousarray(u), np.ascontiguousarray(v)) for u, v in pairs]

        def of_chunk(part: slice) -> Floats:
            (here, there, weight), terms = self._ends(part), 0.0
            for u, v in pairs:
                trace = (here @ u) * weight[:, None]
                trace = accumulated(trace, decay[part]) if self.trace_decay else trace
                terms = terms + trace * (here @ v - self.discount * (there @ v))
            first = np.flatnonzero(np.append(True, starts[part][1:]))
            totals, lengths = np.add.reduceat(terms, first), np.diff(first, append=len(weight)).astype(float)
            squares = np.full(totals.shape[1], lengths @ lengths)
            return np.array([totals.sum(axis=0), (totals**2).sum(axis=0), lengths @ totals, squares])

        total, square, crossed, lengths = over_chunks(self.features, rows, of_chunk)
        mean = total / rows
        return np.sqrt(np.maximum(square - 2 * mean * crossed + mean**2 * lengths, 0.0)) / rows


def _active(matrix: Any) -> Ints:
    if sparse.issparse(matrix):
        return np.bincount(matrix.indices[matrix.data != 0], minlength=matrix.shape[1])
    return np.count_nonzero(matrix, axis=0)
