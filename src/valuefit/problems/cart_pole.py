"""The cart and pole (Barto, Sutton & Anderson 1983), with Gymnasium's constants."""

import math
from dataclasses import dataclass

from valuefit.core.actions import ActionSpace
from valuefit.core.arrays import Floats
from valuefit.core.random import Random
from valuefit.core.states import StateSpace
from valuefit.problems.problem import Problem
from valuefit.problems.world import Dynamics

_GRAVITY, _POLE_MASS, _TOTAL_MASS, _HALF_LENGTH, _FORCE, _SECONDS = 9.8, 0.1, 1.1, 0.5, 10.0, 0.02
_TRACK, _TILT = 2.4, math.radians(12)


class _CartPole(Dynamics):
    def reset(self, state: Floats, random: Random) -> None:
        for j in range(4):
            state[j] = random.uniform(-0.05, 0.05)

    def step(self, state: Floats, action: int, random: Random) -> tuple[float, bool]:
        speed, angle, spin = state[1], state[2], state[3]
        sin, cos, moment = math.sin(angle), math.cos(angle), _POLE_MASS * _HALF_LENGTH / _TOTAL_MASS
        push = (2 * action - 1) * (_FORCE / _TOTAL_MASS) + moment * spin * spin * sin
        turn = (_GRAVITY * sin - cos * push) / (_HALF_LENGTH * 4 / 3 - moment * cos * cos)
        state[0] += _SECONDS * speed
        state[1] += _SECONDS * (push - moment * turn * cos)
        state[2] += _SECONDS * spin
        state[3] += _SECONDS * turn
        return 1.0, abs(state[0]) > _TRACK or abs(state[2]) > _TILT


@dataclass(eq=False, repr=False)
class CartPole(Problem):
    """Keep a pole upright, at +1 a step. The state is position, speed, angle and spin; push left or right."""

    states = StateSpace([-2 * _TRACK, -math.inf, -2 * _TILT, -math.inf], [2 * _TRACK, math.inf, 2 * _TILT, math.inf])
    actions = ActionSpace(2)

    horizon: int | None = 500

    def dynamics(self) -> Dynamics:
        return _CartPole()
