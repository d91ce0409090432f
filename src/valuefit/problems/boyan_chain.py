"""The Boyan chain (Boyan 2002)."""

from dataclasses import dataclass

import numpy as np

from valuefit.core import checks
from valuefit.core.actions import ActionSpace
from valuefit.core.arrays import Floats
from valuefit.core.errors import InputError
from valuefit.core.random import Random
from valuefit.core.states import StateSpace
from valuefit.features.base import Features
from valuefit.features.row import Encoder, Row
from valuefit.problems.problem import Problem
from valuefit.problems.world import Dynamics

_SPACING = 4


class _BoyanChain(Dynamics):
    start: int

    def reset(self, state: Floats, random: Random) -> None:
        state[0] = self.start

    def step(self, state: Floats, action: int, random: Random) -> tuple[float, bool]:
        if state[0] < 2:
            reward, state[0] = -2.0 * state[0], 0.0
            return reward, True
        state[0] -= 1 + random.integers(2)
        return -3.0, state[0] == 0


class _HatEncoder(Encoder):
    def encode(self, row: Row) -> bool:
        for k in range(row.count):
            row.value[k] = max(1.0 - abs(row.state[0] / _SPACING - (row.count - 1 - k)), 0.0)
        return True


@dataclass(eq=False, repr=False)
class BoyanFeatures(Features):
    """`count` features that interpolate between every fourth state, from the start down to state 0."""

    count: int = 4

    def dimension(self) -> int:
        return 1

    def _measure(self) -> None:
        self.size_ = self.width_ = checks.whole("count", self.count)

    def encoder(self) -> Encoder:
        return _HatEncoder()


class BoyanChain(Problem):
    """From state `length` − 1, go down by one or two at random for −3; from state 1, to 0 for −2. State 0 is the end.

    There is one action. Its `features()` can hold the true values exactly.
    """

    actions = ActionSpace(1)
    discount = 1.0

    def __init__(self, length: int = 13) -> None:
        self.length = checks.whole("length", length, low=1 + _SPACING)
        if self.length % _SPACING != 1:
            raise InputError(f"length must be one more than a multiple of {_SPACING}, such as 13, not {length}.")
        self.states = StateSpace.counted(self.length)

    def dynamics(self) -> Dynamics:
        return _BoyanChain(start=self.length - 1)

    def features(self) -> Features:
        return BoyanFeatures(self.length // _SPACING + 1)

    def true_values(self) -> Floats:
        """Each state's undiscounted value."""
        return -2.0 * np.arange(self.length) + 0.0
