"""Policy iteration in the finite model that a log gives over cells of states."""

import dataclasses
import functools

import numpy as np
from scipy import sparse

from valuefit.core import checks
from valuefit.core.arrays import Flags, Floats, Ints
from valuefit.evaluation.equations import Equations
from valuefit.evaluation.partition import Partition
from valuefit.evaluation.sample import Sample
from valuefit.logs.columns import identities

_MOST_ROUNDS = 100
_POOLED = 5.0
"""An action's variance in a cell is taken with this many rows' worth of its variance overall."""
_NOISE = 2.0
"""Standard errors. Among so many cells, some stray this far by chance."""
_NEARLY_ONE = 1 - 1e-9


@dataclasses.dataclass(frozen=True)
class Lessons:
    """A sample's rewards, measured against a first guess at each point's value.

    `surprise` is r + γ guess(s') − guess(s), which leaves the best policy as it is (Ng, Harada & Russell 1999).
    With it, an action that is logged at the good end of a cell gets no credit for the place. A row is not `going`
    if it ends or leaves the data; what follows is then already in its surprise.
    """

    sample: Sample
    guess: Floats
    surprise: Floats
    going: Flags


class Table:
    """The counts and moves of each action in each cell. A node is a cell with one set of allowed actions."""

    def __init__(self, sample: Sample, cells: Partition) -> None:
        checks.fits_in_memory("A table of states by actions", 4 * len(cells) * sample.actions, "Group some of them.")
        self.sample, self.cells = sample, cells
        self.cell, self.known = cells.locate(sample.points)
        self.shape = len(cells), sample.actions
        self.pair = self.cell[sample.here] * sample.actions + sample.action
        self.counts = self._total(None).astype(np.int64)
        self.usual = (self.counts + self.counts.sum(axis=0) / (len(sample) + 1)).argmax(axis=1)

    def open(self, support: int) -> Flags:
        """The actions that were logged `support` times in each cell, and its usual one."""
        return (self.counts >= support) | (np.arange(self.shape[1]) == self.usual[:, None])

    def mean_guess(self, lessons: Lessons) -> Floats:
        here = self.sample.here
        return np.bincount(self.cell[here], lessons.guess[here]) / self.counts.sum(axis=1)

    def values(self, lessons: Lessons, support: int, prior: float, caution: float) -> Floats:
        """The best policy's action values, with −inf for those that are closed.

        An action's advantage over the logged mix is shrunk as if it had `prior` more rows that showed none. It also
        pays `caution` times the amount by which its standard error exceeds that of the usual action.
        """
        sample, counts = self.sample, np.maximum(self.counts, 1)
        node, cell, logged = self._nodes
        going = lessons.going & (logged.sum(axis=1) > 0)[node[sample.there]]
        shares = min(sample.discount, _NEARLY_ONE) * going / counts.ravel()[self.pair]
        moves = sparse.csr_array((shares, (self.pair, node[sample.there])), shape=(counts.size, len(cell)))
        reward = self._total(lessons.surprise) / counts
        trust, error = counts / (counts + prior), self._errors(lessons.surprise, reward)
        penalty = caution * np.maximum(error - error[np.arange(len(error)), self.usual][:, None], 0.0)
        # An action logged at the bad end of a cell, such as a repair, need not gain as much in the rest of it.
        places = self._total(lessons.guess[sample.here]) / counts
        penalty += np.maximum(places[np.arange(len(places)), self.usual][:, None] - places, 0.0) * (self.counts > 0)
        habit = logged / np.maximum(logged.sum(axis=1, keepdims=True), 1)
        nodes, choice = np.arange(len(cell)), habit.argmax(axis=1)
        choices = self.open(support)[cell] & (logged > 0)
        choices[nodes, choice] |= ~choices.any(axis=1)
        at, action = np.nonzero(logged)
        for _ in range(_MOST_ROUNDS):
            own = trust[cell, choice]
            mix = habit[at, action] * (1 - own[at]) + (action == choice[at]) * own[at]
            acting = sparse.csr_array((mix, (at, cell[at] * self.shape[1] + action)), shape=moves.shape[::-1])
            worth = Equations(acting @ moves).solve(acting @ reward.ravel() - penalty[cell, choice])
            plain = reward + (moves @ worth).reshape(self.shape)
            mixed = (habit * plain[cell]).sum(axis=1, keepdims=True)
            scores = np.where(choices, mixed + trust[cell] * (plain[cell] - mixed) - penalty[cell], -np.inf)
            better = scores.max(axis=1) > scores[nodes, choice] + 1e-9 * np.abs(plain).max()
            if not better.any():
                break
            choice = np.where(better, scores.argmax(axis=1), choice)
        mixed = (self.counts * plain).sum(axis=1, keepdims=True) / self.counts.sum(axis=1, keepdims=True)
        values = self.mean_guess(lessons)[:, None] + mixed + trust * (plain - mixed) - penalty
        values = np.where(self.open(support), values, -np.inf)
        on_a_line = sample.labelled.tolist() == [False]
        return _without_islands(values, penalty, error, self.counts.sum(axis=1)) if on_a_line else values

    @functools.cached_property
    def _nodes(self) -> tuple[Ints, Ints, Ints]:
        """Each point's node, each node's cell, and how often each of its allowed actions was logged in that cell."""
        if (masks := self.sample.masks) is None:
            return self.cell, np.arange(self.shape[0]), self.counts
        node = identities(np.column_stack([self.cell, np.packbits(masks, axis=1)]))[0]
        example = np.empty(node.max() + 1, dtype=np.int64)
        example[node] = np.arange(len(node))
        return node, self.cell[example], self.counts[self.cell[example]] * masks[example]

    def _total(self, terms: Floats | None) -> Floats:
        return np.bincount(self.pair, terms, self.shape[0] * self.shape[1]).reshape(self.shape).astype(float)

    def _errors(self, terms: Floats, means: Floats) -> Floats:
        squares, freedom = self._total((terms - means.ravel()[self.pair]) ** 2), np.maximum(self.counts - 1, 0)
        overall = squares.sum() / max(freedom.sum(), 1)
        of_action = (squares.sum(axis=0) + overall) / (freedom.sum(axis=0) + 1)
        return np.sqrt((squares + _POOLED * of_action) / (freedom + _POOLED) / np.maximum(self.counts, 1))


def _without_islands(values: Floats, penalty: Floats, errors: Floats, rows: Ints) -> Floats:
    """Along a line of cells, a stretch takes the action on both sides of it, unless the log shows that is worse.

    The two actions' values there, which differ by no more than their noise, change places.
    """
    cells = np.arange(len(values))
    for _ in cells:
        own = values.argmax(axis=1)
        starts = np.flatnonzero(np.diff(own, prepend=-1))
        run = np.searchsorted(starts, cells, side="right") - 1
        before, after = np.append(-1, own[starts[:-1]]), np.append(own[starts[1:]], -2)
        around = np.where(before == after, before, own[starts])[run]
        plain = values + penalty
        loss = np.bincount(run, rows * (plain[cells, own] - plain[cells, around]))
        noise = np.sqrt(np.bincount(run, rows**2 * (errors[cells, own] ** 2 + errors[cells, around] ** 2)))
        if not len(weak := np.flatnonzero((before == after) & (loss < _NOISE * noise))):
            break
        at = np.flatnonzero(run == weak[loss[weak].argmin()])
        values[at, own[at]], values[at, around[at]] = values[at, around[at]], values[at, own[at]]
    return values
