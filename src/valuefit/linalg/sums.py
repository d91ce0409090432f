"""A = Σ z (x − γ' x')ᵀ, b = Σ R z and C = Σ x xᵀ: all that linear TD(λ) needs to know of some transitions."""

import dataclasses
import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from valuefit.core.arrays import Floats
from valuefit.core.executors import on_cores
from valuefit.core.transitions import Transitions
from valuefit.features.base import Features
from valuefit.linalg import matrices
from valuefit.linalg.matrices import added, outer_sum, scaled
from valuefit.linalg.traces import traces

_OUT_OF_REACH = 1e-17


@dataclasses.dataclass(frozen=True)
class Edges:
    """Where a stretch of rows begins and ends, each as a coded state and an episode. A closed end is None."""

    first: tuple[list[float], Any] | None
    last: tuple[list[float], Any] | None

    @classmethod
    def of(cls, data: Transitions) -> "Edges":
        def place(states: Any, row: slice) -> tuple[list[float], Any]:
            episode = None if data.episode is None else data.episode[row].tolist()[0]
            return matrices.dense(states[row])[0].tolist(), episode

        last = None if data.terminated[-1] or data.truncated[-1] else place(data.coded.next_state, slice(-1, None))
        return cls(place(data.coded.state, slice(1)), last)

    def leads_to(self, other: "Edges") -> bool:
        """Whether the other stretch goes on with this one's last episode."""
        if self.last is None or other.first is None:
            return False
        (state, episode), (next_state, next_episode) = self.last, other.first
        return state == next_state and (episode is None or next_episode is None or episode == next_episode)

    def __add__(self, other: "Edges") -> "Edges":
        return Edges(self.first, other.last)


@dataclasses.dataclass(frozen=True)
class Seam:
    """What ties a stretch of rows to its neighbours. Vectors are matrices of one row.

    A trace z that flows in adds zᵀ`change` to A, zᵀ`reward` to b, and `through` · z to the `trace` that flows out.
    """

    change: Any
    reward: Floats
    through: float
    trace: Any

    def joined(self, other: "Seam") -> "Seam":
        return Seam(
            self.change + self.through * other.change,
            self.reward + self.through * other.reward,
            self.through * other.through,
            other.trace + other.through * self.trace,
        )

    def beside(self, other: "Seam") -> "Seam":
        return Seam(self.change, self.reward, 0.0, other.trace)


@dataclasses.dataclass(frozen=True)
class Sums:
    """Sums over `rows` transitions, for rewards even if the data has costs. Divide by `rows` for means.

    `a[k]` and `b[k]`, of shape (weights, signals), are for discount number k. `a[k]` and `c` are CSR arrays if the
    features are sparse. `first + second` is exactly the sums of the two in a row, even if an episode spans them.
    """

    a: list[Any]
    b: list[Floats]
    c: Any
    rows: int
    edges: Edges = Edges(None, None)
    seams: list[Seam] = dataclasses.field(default_factory=list)
    """One for each discount, or none if there are no traces."""

    def __add__(self, other: "Sums") -> "Sums":
        a, b = list(map(added, self.a, other.a)), list(map(operator.add, self.b, other.b))
        goes_on, seams = self.edges.leads_to(other.edges), []
        for k, (mine, theirs) in enumerate(zip(self.seams, other.seams, strict=False)):
            seams.append(mine.joined(theirs) if goes_on else mine.beside(theirs))
            if goes_on:
                a[k], b[k] = a[k] + outer_sum(mine.trace, theirs.change), b[k] + mine.trace.T @ theirs.reward
        return Sums(a, b, added(self.c, other.c), self.rows + other.rows, self.edges + other.edges, seams)

    def finite(self) -> bool:
        return all(map(matrices.finite, [*self.a, *self.b, self.c]))


def over_chunks(features: Features, rows: int, function: Callable[[slice], Any]) -> Any:
    """The total of a function of each chunk of rows, on all cores."""
    matrices.weight_count(features)
    length = matrices.chunk_rows(features)
    parts = [slice(start, start + length) for start in range(0, rows, length)]
    return functools.reduce(operator.add, on_cores(function, parts))


def sums_of(
    data: Transitions,
    features: Features,
    discount: Any,
    trace_decay: float = 0.0,
    ratio: Floats | None = None,
    next_probabilities: Floats | None = None,
) -> Sums:
    """The sums for fitted features and one discount or several.

    They are for V, with z = ρ (γλ z + x), unless `next_probabilities` gives the target policy in each next
    state. Then they are for Q, with z = γλρ z + x and a block of weights for each action. `ratio` is ρ; None is 1.
    """

    def of_chunk(part: slice) -> Sums:
        columns = (None if each is None else each[part] for each in (ratio, next_probabilities))
        return _of_chunk(data[part], features, np.ravel(discount).tolist(), trace_decay, *columns)

    return over_chunks(features, len(data), of_chunk)


def _of_chunk(
    data: Transitions,
    features: Features,
    discounts: list[float],
    trace_decay: float,
    ratio: Floats | None = None,
    next_probabilities: Floats | None = None,
) -> Sums:
    of_states, rows = next_probabilities is None, len(data)
    here = matrices.taken(features, data.coded.state, None if of_states else data.coded.action)
    there = matrices.following(features, data.coded.next_state, ~data.terminated, next_probabilities)
    weighted, reward = scaled(here, ratio if of_states else None), data.reward.reshape(rows, -1)
    c = outer_sum(here, here)
    if trace_decay == 0:
        own, onward = c if weighted is here else outer_sum(weighted, here), outer_sum(weighted, there)
        return Sums(
            [own - discount * onward for discount in discounts], [weighted.T @ reward] * len(discounts), c, rows
        )
    carried = np.concatenate([[True], ~data.ends()[:-1]]) * (trace_decay if ratio is None else trace_decay * ratio)
    traced = [_traced(weighted, here - discount * there, reward, discount * carried) for discount in discounts]
    a, b, seams = map(list, zip(*traced, strict=True))
    return Sums(a, b, c, rows, Edges.of(data), seams)


def _traced(weighted: Any, change: Any, reward: Floats, decay: Floats) -> tuple[Any, Floats, Seam]:
    a, b = None, 0.0
    for part, trace in traces(weighted, decay):
        product = outer_sum(trace, change[part])
        a, b = product if a is None else added(a, product), b + trace.T @ reward[part]
    with np.errstate(over="ignore", invalid="ignore"):
        reach = np.cumprod(decay)
    reach[~(reach > _OUT_OF_REACH)] = 0.0
    head = matrices.as_row(reach, like=change)
    return a, np.asarray(b), Seam(head @ change, reach[None] @ reward, reach[-1], trace[-1:].copy())
