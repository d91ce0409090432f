"""When to replace an engine (after Rust 1987, *Optimal Replacement of GMC Bus Engines*)."""

import math

import numpy as np

from valuefit.core import checks
from valuefit.core.actions import ActionSpace
from valuefit.core.arrays import Floats
from valuefit.core.random import Random
from valuefit.core.states import StateSpace
from valuefit.problems.problem import Problem
from valuefit.problems.world import Dynamics

_MONTHLY = 5000.0
"""The most miles driven in a month."""
_LIMIT = 450_000.0
_GRID_MILES = 500


class _Engine(Dynamics):
    replacement: float
    upkeep: float

    def reset(self, state: Floats, random: Random) -> None:
        state[0] = 0.0

    def step(self, state: Floats, action: int, random: Random) -> tuple[float, bool]:
        cost = self.replacement if action == 1 else self.upkeep * state[0] / 100_000
        state[0] = min((0.0 if action == 1 else state[0]) + random.uniform(0.0, _MONTHLY), _LIMIT)
        return cost, False


class EngineReplacement(Problem):
    """Each month, keep an engine or replace it. The state is its mileage, which stops counting at 450,000.

    Keeping it costs `upkeep` for each 100,000 miles, and replacing it costs `replacement`. A month then adds
    up to 5,000 miles, uniformly. An engine never finishes: episodes are cut after `horizon` months.
    """

    states = StateSpace([0.0], [_LIMIT], shape=(), names=["mileage"])
    actions = ActionSpace(["keep", "replace"])
    costs = True
    discount = 0.99

    def __init__(self, replacement: float = 10.0, upkeep: float = 0.4, horizon: int | None = 120) -> None:
        self.replacement = checks.number("replacement", replacement, 0)
        self.upkeep = checks.number("upkeep", upkeep, 0)
        self.horizon = horizon

    def dynamics(self) -> Dynamics:
        return _Engine(replacement=self.replacement, upkeep=self.upkeep)

    def practice(self, mileage: float) -> Floats:
        """A manager who replaces late and by habit: the probabilities of keeping and of replacing."""
        probability = 0.002 + 0.06 / (1 + math.exp((220_000 - mileage) / 30_000))
        return np.array([1 - probability, probability])

    @staticmethod
    def mileages() -> Floats:
        """The grid on which `true_cost` takes a policy."""
        return np.arange(0, _LIMIT + 1, _GRID_MILES)

    def true_cost(self, replacing: Floats, discount: float | None = None) -> float:
        """The discounted cost from new, given the probability of replacing at each of `mileages()`."""
        from scipy import sparse
        from scipy.sparse.linalg import spsolve

        miles, probability = self.mileages(), checks.finite("replacing", replacing)
        shares = np.convolve(np.ones(round(_MONTHLY / _GRID_MILES)), [0.5, 0.5]) * _GRID_MILES / _MONTHLY
        rows, added = np.indices((len(miles), len(shares))).reshape(2, -1)
        weights = np.concatenate([(1 - probability[rows]) * shares[added], probability[rows] * shares[added]])
        targets = np.concatenate([np.minimum(rows + added, len(miles) - 1), added])
        moves = sparse.csc_array((weights, (np.tile(rows, 2), targets)), shape=(len(miles),) * 2)
        cost = probability * self.replacement + (1 - probability) * self.upkeep * miles / 100_000
        discount = self.discount if discount is None else discount
        return float(spsolve(sparse.eye_array(len(miles), format="csc") - discount * moves, cost)[0])
