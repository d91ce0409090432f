"""Recursive least squares: A⁻¹ and the weights, brought up to date after each transition."""

import dataclasses

import numpy as np

from valuefit.core.arrays import Floats
from valuefit.core.errors import InputError
from valuefit.core.jit.parts import Part
from valuefit.core.jit.vectors import add_scaled, dot
from valuefit.core.pacing import paced
from valuefit.core.transitions import Transitions
from valuefit.features.base import Features
from valuefit.linalg import matrices
from valuefit.linalg.sums import Edges

RIDGE = 1e-6
"""The default. The recursion has to start from an inverse, so it cannot do without one."""
_ROWS_AT_ONCE = 1024


class _ShermanMorrison(Part):
    """All matrices are flat, row after row. `weights` has a row for each signal."""

    size: int
    inverse: Floats
    weights: Floats
    trace: Floats
    gain: Floats
    pulled: Floats
    weighted: Floats
    change: Floats
    decay: Floats
    reward: Floats

    def run(self) -> None:
        size, inverse, trace, gain, pulled = self.size, self.inverse, self.trace, self.gain, self.pulled
        for i in range(len(self.decay)):
            for j in range(size):
                entry = self.decay[i] * trace[j] + self.weighted[i * size + j]
                trace[j], pulled[j] = 0.0 if abs(entry) < 1e-150 else entry, 0.0
            for j in range(size):
                gain[j] = dot(inverse, j * size, trace, 0, size)
                if self.change[i * size + j] != 0.0:
                    add_scaled(pulled, 0, self.change[i * size + j], inverse, j * size, size)
            shrink = 1.0 / (1.0 + dot(self.change, i * size, gain, 0, size))
            for signal in range(self.reward.shape[1]):
                error = self.reward[i, signal] - dot(self.change, i * size, self.weights, signal * size, size)
                add_scaled(self.weights, signal * size, shrink * error, gain, 0, size)
            for j in range(size):
                if gain[j] != 0.0:
                    add_scaled(inverse, j * size, -shrink * gain[j], pulled, 0, size)


@dataclasses.dataclass(frozen=True)
class Recursion:
    """For each discount: (A + ridge · I)⁻¹, the weights of each signal, and the trace."""

    inverse: Floats
    weights: Floats
    trace: Floats
    edges: Edges

    @classmethod
    def start(cls, size: int, discounts: int, signals: int, ridge: float) -> "Recursion":
        if discounts * size**2 > matrices.MOST_DENSE**2:
            raise InputError(
                f"Recursive LSTD with {size:,} weights is too large for memory, as its inverse is dense. "
                "Leave recursive out: partial_fit serves streams too."
            )
        inverse = np.tile(np.eye(size) / ridge, (discounts, 1, 1))
        return cls(inverse, np.zeros((discounts, signals, size)), np.zeros((discounts, size)), Edges(None, None))

    def after(
        self, data: Transitions, features: Features, discounts: list[float], trace_decay: float, ratio: Floats | None
    ) -> "Recursion":
        """The recursion once it has seen these rows as well."""
        edges, size, position = Edges.of(data), self.trace.shape[1], 0
        later = Recursion(self.inverse.copy(), self.weights.copy(), self.trace.copy(), edges)
        ratio = np.ones(len(data)) if ratio is None else ratio
        carried = np.concatenate([[self.edges.leads_to(edges)], ~data.ends()[:-1]]) * trace_decay * ratio

        def advance(count: int) -> bool:
            nonlocal position
            part, position = slice(position, position + count), position + count
            here = matrices.dense(matrices.taken(features, data.coded.state[part], None))
            there = matrices.dense(matrices.following(features, data.coded.next_state[part], ~data.terminated[part]))
            for k, discount in enumerate(discounts):
                _ShermanMorrison(
                    size=size,
                    **{name: getattr(later, name)[k].reshape(-1) for name in ("inverse", "weights", "trace")},
                    **{name: np.empty(size) for name in ("gain", "pulled")},
                    weighted=matrices.scaled(here, ratio[part]).ravel(),
                    change=(here - discount * there).ravel(),
                    decay=discount * carried[part],
                    reward=data.reward[part].reshape(len(here), -1),
                ).call("run")
            return position < len(data)

        paced(advance, first=16, most=_ROWS_AT_ONCE)
        if not np.isfinite(later.weights).all():
            raise InputError("Recursive LSTD met a singular matrix or overflowed. Raise ridge, or leave recursive out.")
        return later
