"""Sums for regression on returns. A cut episode is closed with the value of its last state, which keeps them linear."""

import dataclasses
from typing import Any

import numpy as np

from valuefit.core.arrays import Flags, Floats
from valuefit.core.transitions import Transitions
from valuefit.features.base import Features
from valuefit.linalg import matrices
from valuefit.linalg.matrices import outer_sum, scaled
from valuefit.linalg.sums import Edges, Seam, Sums, over_chunks
from valuefit.linalg.traces import accumulated


@dataclasses.dataclass(frozen=True)
class Returns:
    """A = Σ W x (x − γᵏ x_last)ᵀ and b = Σ W G x, where W is the product of the ratios to the episode's end.

    Later rows would change W for the last episode, so that is kept apart as `unfinished`. `weight` is W in the first
    row, and `whole` says that all rows are of one unfinished episode.
    """

    finished: Sums
    unfinished: Sums
    edges: Edges
    seams: list[Seam]
    weight: float
    whole: bool

    def __add__(self, other: "Returns") -> "Returns":
        edges, finished, pairs = self.edges + other.edges, self.finished + other.finished, zip(self.seams, other.seams)  # noqa: B905
        if not self.edges.leads_to(other.edges):
            seams = [mine.beside(theirs) for mine, theirs in pairs]
            return Returns(finished + self.unfinished, other.unfinished, edges, seams, self.weight, False)
        old, a, b, seams = self.unfinished, [], [], []
        for k, (mine, theirs) in enumerate(pairs):
            a.append(other.weight * (old.a[k] + outer_sum(mine.trace, theirs.change)))
            b.append(other.weight * (old.b[k] + mine.trace.T @ theirs.reward))
            seams.append(dataclasses.replace(mine, trace=other.weight * mine.trace).joined(theirs))
        longer, weight = Sums(a, b, old.c, old.rows), self.weight * (other.weight if self.whole else 1.0)
        if other.whole:
            return Returns(finished, longer + other.unfinished, edges, seams, weight, self.whole)
        return Returns(finished + longer, other.unfinished, edges, seams, weight, False)

    def finite(self) -> bool:
        return self.finished.finite() and self.unfinished.finite()

    def closed(self) -> Sums:
        return self.finished + self.unfinished


def returns_of(data: Transitions, features: Features, discount: Any, ratio: Floats | None = None) -> Returns:
    """The sums for fitted features and one discount or several."""

    def of_chunk(part: slice) -> Returns:
        return _of_chunk(data[part], features, np.ravel(discount).tolist(), None if ratio is None else ratio[part])

    return over_chunks(features, len(data), of_chunk)


def _from_the_end(rows: Floats, factor: Floats, ends: Flags) -> Floats:
    """yᵢ = rowsᵢ + factorᵢ · yᵢ₊₁ within each episode."""
    return accumulated(rows[::-1], (factor * ~ends)[::-1])[::-1]


def _of_chunk(data: Transitions, features: Features, discounts: list[float], ratio: Floats | None) -> Returns:
    rows, ends, edges = len(data), data.ends(), Edges.of(data)
    last_rows = np.flatnonzero(ends)
    episode: Any = np.cumsum(ends) - ends
    here = matrices.taken(features, data.coded.state, None)
    last = matrices.following(features, data.coded.next_state[last_rows], ~data.terminated[last_rows])
    weight = None if ratio is None else _from_the_end((ratio * ends)[:, None], ratio, ends)[:, 0]
    weighted = scaled(here, weight)
    split = rows if edges.last is None else int(np.searchsorted(episode, episode[-1]))
    # For each discount, a row's return so far, then the discount that is left for its episode's last state.
    given = np.column_stack([data.reward.reshape(rows, -1), ends])
    totals = [_from_the_end(given, np.full(rows, discount), ends) for discount in discounts]
    lefts = [discount * total[:, -1] for discount, total in zip(discounts, totals, strict=True)]

    def sums(part: slice) -> Sums:
        x = here[part]
        z = x if weight is None else weighted[part]
        c, cut = outer_sum(x, x), ~data.terminated[last_rows][episode[part]]
        own, closing, z_cut = c if weight is None else outer_sum(z, x), last[episode[part][cut]], z[cut]
        a = [own - outer_sum(z_cut, scaled(closing, left[part][cut])) for left in lefts]
        return Sums(a, [z.T @ total[part, :-1] for total in totals], c, len(cut))

    whole = split == 0
    seams = [
        Seam(
            change=here[:1] - left[0] * last[:1],
            reward=total[:1, :-1].copy(),
            through=left[0] * whole,
            trace=matrices.as_row(left * (np.arange(rows) >= split), like=here) @ weighted,
        )
        for left, total in zip(lefts, totals, strict=True)
    ]
    first_weight = 1.0 if weight is None else weight[0]
    return Returns(sums(slice(split)), sums(slice(split, rows)), edges, seams, first_weight, whole)
