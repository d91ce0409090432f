"""Fitted Q evaluation (Le, Voloshin & Yue 2019), solved exactly, with each row's influence on the result.

The fixed point of a linear regression is an M-estimate, so its error is, to first order, a weighted sum of the rows'
Bellman residuals. The weights solve the transposed equations: they say how much more the policy visits a row than
the log does. The error from the regression's own bias is a product of the errors in values and in weights.
"""

import dataclasses
import functools
import math
from typing import Any

import numpy as np
from scipy import sparse

from valuefit.core.arrays import Flags, Floats
from valuefit.evaluation.equations import Equations, trapped
from valuefit.evaluation.regression import Regression
from valuefit.evaluation.sample import Sample

_ROWS_A_WEIGHT, _MOST_WEIGHTS = 4, 6000
"""Cells are far smaller than would predict best: their noise averages out in a value, and their bias does not."""
_LARGER_FOR_PRACTICE = 4
_NOISIER = 1.5
_LEAST_STAKES = 0.25
"""A guess about an action may be out by at least this many standard deviations of the targets."""
_MOST_PRODUCTS = 2e8
"""Rows times slopes squared. Past this, only the columns that matter most get a slope."""
_BINS, _LEAST_RELEVANCE, _RELEVANCE_ROWS = 8, 0.15, 100_000


@dataclasses.dataclass(frozen=True)
class Solution:
    """A policy's `values` at a sample's points, and for each row its Bellman residual, weight and leverage.

    `visits` is the discounted number of visits to each point. `guessed` is the share of a visit for which the log
    has no evidence on the policy's action, and `stakes` is how far one such guess may be out.
    """

    values: Floats
    residuals: Floats
    weights: Floats
    leverage: Floats
    visits: Floats
    guessed: Floats
    stakes: float = 0.0

    @property
    def noise(self) -> float:
        """The variance of a target about its true mean."""
        return float((self.residuals**2).sum() / max((1 - self.leverage).sum(), 1.0))


class _Fit:
    """One regression on a sample's rows, and the parts of its equations that no policy changes."""

    def __init__(self, sample: Sample, regression: Regression) -> None:
        self.sample, self.regression = sample, regression
        steps = (sample.discount * sample.going, sample.there, np.arange(len(sample) + 1))
        self.steps = sparse.csr_array(steps, shape=(len(sample), len(sample.points)))
        self.onward = (regression.features.T @ self.steps).tocsr()

    def _steady(self, reading: Any) -> tuple[Any, Any]:
        """`reading` without the slopes of cells that would amplify their own errors, and how weights then feed back.

        Such a cell is one that more rows enter than leave, as where episodes are cut off.
        """
        width, moves = self.regression.width, self.regression.inverse @ (self.onward @ reading)
        if width == 1:
            return reading, moves
        (row, column), entries = (listed := moves.tocoo()).coords, listed.data
        own, blocks = row // width == column // width, np.zeros((len(self.regression.cells), width, width))
        blocks[row[own] // width, row[own] % width, column[own] % width] = entries[own]
        growing = np.linalg.eigvals(blocks).real.max(axis=1) > self.sample.discount + 1e-9
        if not growing.any():
            return reading, moves
        kept = sparse.diags_array(1.0 - np.outer(growing, np.arange(width) > 0).ravel()).tocsr()
        return reading @ kept, moves @ kept

    def endless(self, reading: Any) -> Flags:
        """With no discount, the cells from which the log shows no way to an end."""
        width = self.regression.width
        if self.sample.discount < 1:
            return np.zeros(len(self.regression.cells), dtype=bool)
        return trapped((self.onward[::width] @ reading[:, ::width]) / self.regression.counts[:, None])

    def solve(self, reading: Any, fixed: Floats, guessed: Floats, reward: float = 1.0) -> Solution:
        """A point's value is `reading` times the weights, plus `fixed`. The rewards are scaled by `reward`."""
        sample, features, inverse = self.sample, self.regression.features, self.regression.inverse
        reading, moves = self._steady(reading)
        used = np.flatnonzero(np.bincount(reading.indices, minlength=reading.shape[1]))
        reading, moves = reading[:, used], moves[:, used]
        equations = Equations(moves[used])
        direct = inverse @ (features.T @ (reward * sample.reward) + self.onward @ fixed)
        solved = equations.solve(direct[used])
        values = reading @ solved + fixed
        starts = np.bincount(sample.starts, minlength=len(values)) / len(sample.starts)
        pull = np.zeros(len(direct))
        pull[used] = equations.solve(reading.T @ starts, transposed=True)
        weights = features @ (inverse @ pull)
        residuals = sample.targets(values) - features @ (direct + moves @ solved)
        return Solution(values, residuals, weights, self.regression.leverage, starts + self.steps.T @ weights, guessed)


class Evaluator:
    """Values policies on one sample. `coarseness` multiplies the rows in a cell; without `sloped`, cells are flat.

    `relevance` weighs the columns when cells are cut, and is found from the sample if it is left out.
    """

    def __init__(
        self, sample: Sample, relevance: Floats | None = None, coarseness: float = 1.0, sloped: bool = True
    ) -> None:
        self.sample, self.coarseness, self._states = sample, coarseness, sample.points[sample.here]
        spread = self._states.std(axis=0)
        varying = np.flatnonzero(~sample.labelled & (spread > 0))
        if relevance is None:
            relevance = _relevance(sample) if len(varying) > 1 else np.ones(len(spread))
        self.relevance, self.weights = relevance, relevance / np.where(spread > 0, spread, np.inf)
        most = int(min(math.sqrt(_MOST_PRODUCTS / len(sample)), len(sample) / 10)) * sloped
        self._slopes = varying[np.argsort(-relevance[varying], kind="stable")[:most]]
        width, count = len(self._slopes) + 1, len(sample)
        self._least = int(coarseness * max(_ROWS_A_WEIGHT * width, math.sqrt(count) / 5, count * width / _MOST_WEIGHTS))

    @functools.cached_property
    def _of_states(self) -> _Fit:
        least = _LARGER_FOR_PRACTICE * self._least
        return _Fit(self.sample, Regression(self._states, self.sample.labelled, self.weights, least, self._slopes))

    @functools.cached_property
    def _of_actions(self) -> _Fit:
        rows, labelled = np.column_stack([self.sample.action, self._states]), np.append(True, self.sample.labelled)
        return _Fit(self.sample, Regression(rows, labelled, np.append(0, self.weights), self._least, self._slopes + 1))

    @functools.cached_property
    def _flat(self) -> "Evaluator":
        return Evaluator(self.sample, self.relevance, self.coarseness, sloped=False)

    @functools.cached_property
    def _places(self) -> Any:
        return self._of_states.regression.design(self.sample.points)

    @functools.cached_property
    def unknown(self) -> Flags:
        """The points of whose future the log shows nothing."""
        places = self._places
        return ~places.known | self._of_states.endless(_scaled(places.features, places.known))[places.cells]

    @functools.cached_property
    def practice(self) -> Solution:
        """The logged behaviour's own value. An unknown point is worth as little as the worst known one."""
        fit, unknown = self._of_states, self.unknown.astype(float)
        reading = _scaled(self._places.features, 1 - unknown)
        found = fit.solve(reading, 0 * unknown, unknown)
        if unknown.any():
            lost = fit.solve(reading, unknown, unknown, reward=0.0).values
            seen = (lost < 0.999) & ~self.unknown
            worst = (found.values[seen] / (1 - lost[seen])).min() if seen.any() else self.sample.reward.min()
            found = fit.solve(reading, np.clip(worst, *self.sample.limits) * unknown, unknown)
        if not self._sound(found):
            return self._flat.practice
        # Means alone do not confound the log's own actions, so they serve where slopes make the value much noisier.
        if len(self._slopes) and _error(found) > _NOISIER * _error(self._flat.practice):
            return self._flat.practice
        return dataclasses.replace(found, stakes=float(self.sample.targets(found.values).std()))

    def solve(self, chances: Any, stops: Flags | None = None) -> Solution:
        """The value of a policy, given as a sparse array of its probabilities at each point.

        Where the log has no rows near by for its action, the logged behaviour takes that step. If `stops` marks some
        points, then at those and at every such step the logged behaviour takes over for good.
        """
        fit, count = self._of_actions, len(self.sample.points)
        chances = _scaled(chances, ~self.unknown if stops is None else ~(self.unknown | stops))
        reading, covered = self._reading(chances, strict=True)
        guessed = np.where(covered < 1 - 1e-9, 1 - covered, 0.0)
        if stops is None and guessed[~self.unknown].any():
            pairs = (np.ones(len(self.sample)), (self._of_states.regression.cell, self.sample.action))
            habits = _scaled(sparse.csr_array(pairs), 1 / self._of_states.regression.counts)
            lacking = np.flatnonzero(guessed * ~self.unknown)
            choice = (guessed[lacking], (lacking, self._places.cells[lacking]))
            reading += self._reading(sparse.csr_array(choice, shape=(count, habits.shape[0])) @ habits, strict=False)[0]
        width = fit.regression.width
        if (endless := fit.endless(reading)).any():
            guessed = np.minimum(guessed + reading[:, ::width] @ endless, 1.0)
            reading = reading @ sparse.diags_array(np.repeat(~endless, width).astype(float))
        rest = 1 - reading[:, ::width].sum(axis=1)
        found = fit.solve(reading, np.where(rest > 1e-9, rest, 0.0) * self.practice.values, guessed)
        if not self._sound(found):
            return self._flat.solve(chances, stops)
        # A guessed action may be out by as much as actions differ, and an unknown state by as much as states do.
        practice, guesses = self.practice, max(float(found.visits @ guessed), 1e-300)
        effect = max(math.sqrt(max(practice.noise - found.noise, 0.0)), _LEAST_STAKES * practice.stakes)
        lost = float(np.clip(found.visits @ self.unknown / guesses, 0.0, 1.0))
        return dataclasses.replace(found, stakes=lost * practice.stakes + (1 - lost) * effect)

    def _reading(self, chances: Any, strict: bool) -> tuple[Any, Floats]:
        """Each point's mean features under the policy, and the share of its actions that those cover."""
        chances = chances.tocoo()
        point, action = chances.coords
        design = self._of_actions.regression.design(np.column_stack([action, self.sample.points[point]]))
        shares = chances.data * (design.near if strict else design.known)
        mixing = sparse.csr_array((shares, (point, np.arange(len(point)))), shape=(chances.shape[0], len(point)))
        return mixing @ design.features, mixing.sum(axis=1)

    def _sound(self, found: Solution) -> bool:
        """Slopes can make the equations unstable, which shows as impossible values or negative visits. Means cannot."""
        if not len(self._slopes):
            return True
        (low, high), value = self.sample.limits, found.values[self.sample.starts].mean()
        slack = 1e-6 * np.abs(self.sample.reward).max()
        return bool(low - slack <= value <= high + slack and 0 < np.abs(found.weights).sum() < 5 * found.weights.sum())


def _error(found: Solution) -> float:
    return float(np.linalg.norm(found.weights * found.residuals))


def _scaled(matrix: Any, factors: Any) -> Any:
    """Each row of a sparse array times its factor."""
    return sparse.diags_array(np.asarray(factors, dtype=float)).tocsr() @ matrix


def _relevance(sample: Sample) -> Floats:
    """For each column, from 1 down: how much it tells of the reward, the value, or the advantage of each action."""
    if len(sample) > _RELEVANCE_ROWS:
        sample = sample.only(sample.units[:: len(sample) // _RELEVANCE_ROWS + 1])
    pilot = Evaluator(sample, np.ones(len(sample.labelled)), coarseness=3.0).practice
    outcomes = np.array([sample.reward, sample.targets(pilot.values), pilot.residuals])
    taken = np.maximum(np.bincount(sample.action), 1)
    outcomes -= np.array([(np.bincount(sample.action, each) / taken)[sample.action] for each in outcomes])
    noise, explained = outcomes.var(axis=1) + 1e-300, []
    for column in sample.points[sample.here].T:
        bins = np.searchsorted(np.quantile(column, np.arange(1, _BINS) / _BINS), column) + _BINS * sample.action
        counts = np.bincount(bins)
        between = np.array([(np.bincount(bins, each) ** 2 / np.maximum(counts, 1)).sum() for each in outcomes])
        groups = np.count_nonzero(counts)
        explained.append(np.maximum(between / noise - groups - 3 * math.sqrt(2 * groups), 0.0))
    shares = np.array(explained) * ~sample.labelled[:, None]
    return np.maximum(np.sqrt(shares / np.maximum(shares.max(axis=0), 1e-300)).max(axis=1), _LEAST_RELEVANCE)
