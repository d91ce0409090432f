"""LSTDQ's equations (C − γ N) w = b for a greedy policy that keeps changing."""

import dataclasses
import functools
import math
import operator
from typing import Any

import numpy as np

from valuefit.batch.lspi_passes import GreedyPolicy, Pieces, Totals, assembled
from valuefit.core.arrays import Flags, Floats, Matrix
from valuefit.core.transitions import Transitions
from valuefit.learning.coder import Coder
from valuefit.linalg.matrices import added
from valuefit.linalg.solver import Solver
from valuefit.logs.sources import Source


@dataclasses.dataclass(frozen=True)
class Census:
    """The actions that have data, and the least and greatest reward in rows that go on and in rows that terminate."""

    usable: Flags
    least: Floats
    most: Floats

    @classmethod
    def of(cls, data: Transitions) -> "Census":
        kinds = ~data.terminated, data.terminated
        return cls(
            np.bincount(data.coded.action, minlength=len(data.actions)) > 0,  # type: ignore[arg-type]
            np.array([data.reward.min(where=kind, initial=np.inf) for kind in kinds]),
            np.array([data.reward.max(where=kind, initial=-np.inf) for kind in kinds]),
        )

    def __add__(self, other: "Census") -> "Census":
        return Census(
            self.usable | other.usable, np.minimum(self.least, other.least), np.maximum(self.most, other.most)
        )

    def bounds(self, discount: float) -> tuple[float, float]:
        """The range of returns. Each lies between that of going on for ever and that of terminating at once."""

        def highest(going_on: float, ending: float) -> float:
            if discount < 1:
                return max(going_on / (1 - discount), ending)
            return math.inf if going_on > 0 else max(ending, 0.0 if going_on == 0 or math.isinf(ending) else ending)

        return -highest(*-self.least), highest(*self.most)


def _census(coder: Coder, data: Transitions) -> Census:
    return Census.of(coder(data))


def _pass(coder: Coder, method: str, arguments: tuple[Any, ...], data: Transitions) -> Totals:
    return Pieces(data.recoded(coder.states, coder.actions), coder.features, keep=False).total(method, *arguments)


class System:
    """Data in memory remembers its features and its last actions. Shards are told the last policy instead."""

    c: Matrix
    b: Floats
    n: Matrix

    def __init__(self, sources: list[Source], coder: Coder, discount: float, ridge: float) -> None:
        self.coder, self.features, self.discount, self.ridge = coder, coder.features, discount, ridge
        self.rows = sum(source.rows for source in sources)
        self.census: Census = functools.reduce(
            operator.add, (source.total(functools.partial(_census, coder)) for source in sources)
        )
        self._held = [Pieces(coder(source.held), self.features) for source in sources if source.held is not None]
        self._shards = [source for source in sources if source.held is None]
        self._policy: GreedyPolicy | None = None
        self.rank: int | None = None

    def _total(self, method: str, *arguments: Any, for_shards: tuple[Any, ...] = ()) -> Totals:
        task = functools.partial(_pass, self.coder, method, (*arguments, *for_shards))
        parts = [pieces.total(method, *arguments) for pieces in self._held]
        return functools.reduce(operator.add, parts + [source.total(task) for source in self._shards])

    def follow(self, weights: Floats) -> int:
        """Make the policy greedy in these weights, and say in how many rows that changes the next action."""
        before, self._policy = self._policy, GreedyPolicy(weights, self.census.usable)
        if before is None:
            totals = self._total("begin", self._policy)
            self.c, self.n = (assembled(totals, name, self.features) for name in "cn")
            blank = np.zeros(self.features.size_)
            self.b = np.concatenate([totals.named.get(("b", block), blank) for block in range(len(weights))])
            self.squares = self.c.diagonal()
            return self.rows
        totals = self._total("follow", self._policy, for_shards=(before,))
        if totals.named["changed"]:
            self.n = added(self.n, assembled(totals, "n", self.features))
        return totals.named["changed"]

    def changes(self, weights: Floats) -> int:
        """What `follow` would say, at a fraction of its cost, with the policy left as it is."""
        policy = GreedyPolicy(weights, self.census.usable)
        return self._total("changes", policy, for_shards=(self._policy,)).named["changed"]

    def evaluate(self) -> Floats:
        """The present policy's weights."""
        solver = Solver(self.c - self.discount * self.n, self.squares, self.ridge)
        weights, self.rank = solver(self.b), solver.rank
        return self.shaped(weights, self.squares)

    def back_up(self, weights: Floats, times: int) -> Floats:
        """Regress on R + γ Q(S', π(S')), so many times over."""
        flat = np.where(self.squares > 0, weights.ravel(), 0.0)
        for _ in range(times):
            flat = self._regression(self.b + self.discount * (self.n @ flat))
            if not np.abs(flat).max() < 1e100:
                break
        return self.shaped(flat, self.squares)

    @functools.cached_property
    def _regression(self) -> Solver:
        return Solver(self.c, self.squares, self.ridge, ranked=False)

    def shaped(self, flat: Floats, squares: Floats) -> Floats:
        """Weights in blocks. In a table, an action never tried in a state ranks below all that were tried there."""
        weights = flat.reshape(-1, self.features.size_)
        if not self.features.tabular:
            return weights
        tried = squares.reshape(weights.shape) > 0
        floor = weights.min(where=tried, initial=np.inf)
        return np.where(tried | ~tried.any(axis=0), weights, floor - max(abs(floor), 1.0))

    def size(self, weights: Floats) -> float:
        """The root mean square of the values of the actions taken."""
        flat = weights.ravel()
        return math.sqrt(max(flat @ (self.c @ flat), 0.0) / self.rows)

    def impossible_share(self, weights: Floats) -> float:
        """How many of the values of the actions taken lie outside the range of returns."""
        low, high = self.census.bounds(self.discount)
        rounding = 1e-6 * self.size(weights)
        return self._total("outside", weights, low - rounding, high + rounding).named["outside"] / self.rows
