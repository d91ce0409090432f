"""Fitting candidates to a sample so that each stays inside the data."""

import copy
import functools
import math
from typing import Any

import numpy as np
from scipy import sparse

from valuefit.advice.candidates import LINEAR, NETWORK, NEVER, TABLE, Candidate
from valuefit.advice.policy import OpenStates, SupportedPolicy
from valuefit.advice.table import Lessons, Table
from valuefit.approximators.model import Model
from valuefit.core.actions import ActionSpace
from valuefit.core.arrays import Flags, Floats
from valuefit.core.states import StateSpace
from valuefit.core.transitions import Transitions
from valuefit.evaluation.fitted import Evaluator
from valuefit.evaluation.partition import partition
from valuefit.evaluation.sample import Sample

_ROWS_AN_ACTION = 10
_RIM = 0.02
_SMOOTHER = 2.0
"""A guess at each state's value needs larger cells than an estimate of their mean."""
_PILOT = Candidate(support=1, caution=0.5)
_LOOKAHEAD, _ROUNDS = 0.75, 3
"""A regression corrects a table's values, so it needs to look only a few steps ahead: this discount, these rounds."""
_MOST_REGRESSED, _MOST_SOLVED, _NETWORK_DRAWS = 30_000, 60_000, 400_000
_THIN = 3


def choices(policy: SupportedPolicy, sample: Sample) -> Any:
    """The policy's action at each point of a sample, as a sparse array of probabilities."""
    actions, count = policy.coded_actions(sample.points, sample.masks), len(sample.points)
    return sparse.csr_array((np.ones(count), np.maximum(actions, 0), np.arange(count + 1)), (count, sample.actions))


class Learner:
    """Keeps what candidates share. `data` gives only the spaces and names."""

    def __init__(self, sample: Sample, data: Transitions, seed: int) -> None:
        self.sample, self.data, self.seed = sample, data, seed
        self.evaluator = Evaluator(sample, coarseness=_SMOOTHER)
        self._tables: dict[tuple[float, int], Table] = {}

    def fit(self, candidate: Candidate) -> SupportedPolicy:
        return self._policy(candidate, self._lessons)

    def _table(self, candidate: Candidate) -> Table:
        sample = self.sample
        # A table keeps a rare action by widening its cells. A regression would be read far from that action's rows.
        support = candidate.support if candidate.approximator == TABLE else NEVER
        coarseness, support = key = (1.0, NEVER) if sample.labelled.all() else (candidate.coarseness, support)
        if key not in self._tables:
            least = int(coarseness * max(_ROWS_AN_ACTION * sample.actions, math.sqrt(len(sample)) / 2))
            rows, weights = sample.points[sample.here], self.evaluator.weights
            self._tables[key] = Table(sample, partition(rows, sample.labelled, weights, least, sample.action, support))
        return self._tables[key]

    @functools.cached_property
    def _leaving(self) -> Flags:
        """Rows that go to where nothing is known, or drift from the rim of the data over its edge."""
        sample = self.sample
        (low, high), (near_low, near_high) = sample.edges, sample.inner_range(int(_RIM * len(sample)))
        here, there = sample.points[sample.here], sample.points[sample.there]
        up, down = (here >= near_high) & (there > np.maximum(high, here)), (here <= near_low) & (there < low)
        return (up | (down & (there < here))).any(axis=1) | self.evaluator.unknown[sample.there]

    def _against(self, guess: Floats) -> Lessons:
        """After a row that leaves the data, a policy gets what current practice gets."""
        sample, practice = self.sample, self.evaluator.practice.values
        targets = np.where(self._leaving, sample.targets(np.minimum(practice, guess)), sample.targets(guess))
        return Lessons(sample, guess, targets - guess[sample.here], sample.going & ~self._leaving)

    @functools.cached_property
    def _lessons(self) -> Lessons:
        lessons = self._against(self.evaluator.practice.values)
        if self.sample.labelled.all():
            return lessons
        pilot = self._policy(_PILOT, lessons)
        return self._against(self.evaluator.solve(choices(pilot, self.sample)).values)

    def _policy(self, candidate: Candidate, lessons: Lessons) -> SupportedPolicy:
        table, policy, limits = self._table(candidate), SupportedPolicy(), self.sample.limits
        if candidate.approximator == TABLE:
            values = table.values(lessons, candidate.support, candidate.prior, candidate.caution)
            # Cutting values down to what is possible must not make a worse action tie with the best.
            best = values.max(axis=1, keepdims=True)
            values[(values < best) & (np.clip(values, *limits) == np.clip(best, *limits))] = -np.inf
        else:
            opened = table.open(candidate.support)
            values = np.where(opened, table.mean_guess(lessons)[:, None], -np.inf)
            policy.scale_ = float(lessons.surprise.std()) or 1.0
            policy.model_ = self._regressed(candidate, lessons, opened[table.cell], policy.scale_)
        overall = table.counts.sum(axis=0)
        elsewhere = np.where(np.arange(len(overall)) == overall.argmax(), values.max(axis=1).min(), -np.inf)
        policy.values_, policy.counts_ = np.vstack([values, elsewhere]), np.vstack([table.counts, overall])
        policy.thin_ = table.counts.max(axis=1) < (_THIN if candidate.support == NEVER else candidate.support)
        policy.states_ = OpenStates.like(self.data.states)
        policy.actions_, policy.costs_ = self.data.actions, self.data.costs  # type: ignore[assignment]
        policy.cells_, policy.limits_, policy.discount_ = table.cells, limits, self.sample.discount
        policy.action_name_ = getattr(self.data, "action_name", None) or "action"
        return policy

    def _regressed(self, candidate: Candidate, lessons: Lessons, opened: Flags, scale: float) -> Model:
        """A model of how much better than the guess each action is. `opened` has a row for each point."""
        import valuefit as vf

        sample, linear = self.sample, candidate.approximator == LINEAR
        rows = self._some_rows(_MOST_SOLVED if linear else _MOST_REGRESSED)
        following = opened[sample.there[rows]] & (True if sample.masks is None else sample.masks[sample.there[rows]])
        data = Transitions(
            state=sample.points[sample.here[rows]],
            next_state=sample.points[sample.there[rows]],
            action=sample.action[rows],
            reward=lessons.surprise[rows] / scale,
            terminated=~(lessons.going[rows] & following.any(axis=1)),
            truncated=True,
            next_allowed=following,
            states=StateSpace.unbounded(sample.labelled.shape),
            actions=ActionSpace(sample.actions),
        )
        data.states = self._space(candidate)
        settings: dict[str, Any] = {"discount": min(sample.discount, _LOOKAHEAD), "seed": self.seed}
        if linear:
            return vf.LSPI(candidate.features, ridge=candidate.ridge, **settings).fit(data)
        if candidate.approximator == NETWORK:
            passes = min(max(_NETWORK_DRAWS // len(data), 1), 200)
            return vf.Replay(vf.QLearning(vf.Network(), **settings), passes=passes, seed=self.seed).fit(data)
        return vf.FittedQ(candidate.approximator, features=candidate.features, iterations=_ROUNDS, **settings).fit(data)

    def _space(self, candidate: Candidate) -> StateSpace:
        """Quantities take their range from the data, and default features never treat them as labels."""
        space, labelled = copy.copy(self.data.states), self.sample.labelled
        if candidate.features is None:
            space.discrete = labelled
        space.low, space.high = (
            np.where(space.discrete, bound, wide) for bound, wide in ((space.low, -np.inf), (space.high, np.inf))
        )
        return space

    def _some_rows(self, most: int) -> Any:
        """About `most` rows at random, with all those of the rare actions."""
        action = self.sample.action
        if len(action) <= most:
            return slice(None)
        counts = np.bincount(action)
        shares = most / np.count_nonzero(counts) / counts[action]
        return np.flatnonzero(np.random.default_rng(self.seed).random(len(action)) < shares)
