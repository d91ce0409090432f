"""The random walk (Sutton & Barto, example 7.1)."""

import numpy as np

from valuefit.core import checks
from valuefit.core.actions import ActionSpace
from valuefit.core.arrays import Floats
from valuefit.core.random import Random
from valuefit.core.states import StateSpace
from valuefit.problems.problem import Problem
from valuefit.problems.world import Dynamics


class _RandomWalk(Dynamics):
    length: int

    def reset(self, state: Floats, random: Random) -> None:
        state[0] = self.length // 2

    def step(self, state: Floats, action: int, random: Random) -> tuple[float, bool]:
        move = 2 * random.integers(2) - 1
        if not 0 <= state[0] + move < self.length:
            return float(move), True
        state[0] += move
        return 0.0, False


class RandomWalk(Problem):
    """From the middle of states 0 to `length` − 1, step left or right at random. There is one action.

    Stepping off the left end pays −1, and off the right +1.
    """

    actions = ActionSpace(1)
    discount = 1.0

    def __init__(self, length: int = 19) -> None:
        self.length = checks.whole("length", length)
        self.states = StateSpace.counted(self.length)

    def dynamics(self) -> Dynamics:
        return _RandomWalk(length=self.length)

    def true_values(self) -> Floats:
        """Each state's undiscounted value."""
        return np.linspace(-1, 1, self.length + 2)[1:-1]
