"""The chain walk (Lagoudakis & Parr 2003)."""

from collections.abc import Sequence

import numpy as np

from valuefit.core import checks
from valuefit.core.actions import ActionSpace
from valuefit.core.arrays import Floats
from valuefit.core.errors import InputError
from valuefit.core.random import Random
from valuefit.core.states import StateSpace
from valuefit.problems.problem import Problem
from valuefit.problems.world import Dynamics


class _ChainWalk(Dynamics):
    cost: Floats
    success: float

    def reset(self, state: Floats, random: Random) -> None:
        state[0] = 1 + random.integers(len(self.cost))

    def step(self, state: Floats, action: int, random: Random) -> tuple[float, bool]:
        move = 2 * action - 1 if random.random() < self.success else 1 - 2 * action
        state[0] = min(max(state[0] + move, 1), len(self.cost))
        return self.cost[int(state[0]) - 1], False


class ChainWalk(Problem):
    """States 1 to `length`, from a uniform start. Action 0 goes left and 1 goes right, or the other way if it fails.

    The ends block. Entering one of `goals` costs −1. The walk never terminates: `horizon` cuts it into short ones.
    """

    actions = ActionSpace(2)
    costs = True
    discount = 0.9

    def __init__(
        self, length: int = 50, goals: Sequence[int] = (10, 41), success: float = 0.9, horizon: int | None = None
    ) -> None:
        self.length = checks.whole("length", length)
        self.goals = tuple(checks.whole("goals", goal) for goal in np.ravel(goals).tolist())
        if max(self.goals, default=1) > self.length:
            raise InputError(f"goals must be states from 1 to {self.length}, not {goals}.")
        self.success = checks.number("success", success, 0, 1)
        self.horizon = horizon
        self.states = StateSpace.counted(self.length, start=1)

    def _costs(self) -> Floats:
        return np.where(np.isin(np.arange(1, self.length + 1), self.goals), -1.0, 0.0)

    def dynamics(self) -> Dynamics:
        return _ChainWalk(cost=self._costs(), success=self.success)

    def tables(self) -> tuple[Floats, Floats]:
        """The probability of each next state, (states, actions, states), and the expected cost, (states, actions)."""
        places = np.arange(self.length)
        left, right = (np.eye(self.length)[np.clip(places + move, 0, self.length - 1)] for move in (-1, 1))
        probabilities = np.stack([left, right], 1) * self.success + np.stack([right, left], 1) * (1 - self.success)
        return probabilities, probabilities @ self._costs()
