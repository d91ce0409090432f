"""Mountain Car (Moore 1990), with Gymnasium's constants."""

import math
from dataclasses import dataclass

from valuefit.core.actions import ActionSpace
from valuefit.core.arrays import Floats
from valuefit.core.jit.compiling import kernel
from valuefit.core.random import Random
from valuefit.core.states import StateSpace
from valuefit.problems.problem import Problem
from valuefit.problems.world import Dynamics

_LEFT, _RIGHT, _GOAL, _TOP_SPEED, _FORCE, _GRAVITY = -1.2, 0.6, 0.5, 0.07, 0.001, 0.0025
_SERIES = tuple((-9) ** n / math.factorial(2 * n) for n in range(16))


@kernel()
def _slope(position: float) -> float:
    """cos 3x. On the track its power series is right to 1e-14, and far quicker than a call to the C library."""
    if abs(position) > -_LEFT:
        return math.cos(3 * position)
    u = position * position
    square, fourth = u * u, (u * u) * (u * u)
    total = 0.0
    for n in range(12, -1, -4):
        total = total * fourth + ((_SERIES[n] + _SERIES[n + 1] * u) + (_SERIES[n + 2] + _SERIES[n + 3] * u) * square)
    return total


class _MountainCar(Dynamics):
    def reset(self, state: Floats, random: Random) -> None:
        state[0], state[1] = random.uniform(-0.6, -0.4), 0.0

    def step(self, state: Floats, action: int, random: Random) -> tuple[float, bool]:
        velocity = state[1] - _GRAVITY * _slope(state[0]) + _FORCE * (action - 1)
        if abs(velocity) > _TOP_SPEED:
            velocity = math.copysign(_TOP_SPEED, velocity)
        position = state[0] + velocity
        if not _LEFT < position < _GOAL:
            position = min(max(position, _LEFT), _RIGHT)
            state[0], state[1] = position, max(velocity, 0.0) if position == _LEFT else velocity
            return -1.0, position >= _GOAL and velocity >= 0
        state[0], state[1] = position, velocity
        return -1.0, False


@dataclass(eq=False, repr=False)
class MountainCar(Problem):
    """Rock a weak car up a hill, at −1 a step. The state is position and velocity; push left, none or right."""

    states = StateSpace([_LEFT, -_TOP_SPEED], [_RIGHT, _TOP_SPEED])
    actions = ActionSpace(3)

    horizon: int | None = 200

    def dynamics(self) -> Dynamics:
        return _MountainCar()
