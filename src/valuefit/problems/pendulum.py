"""The inverted pendulum on a cart (Lagoudakis & Parr 2003)."""

import itertools
import math
from dataclasses import dataclass

from valuefit.core.actions import ActionSpace
from valuefit.core.arrays import Floats
from valuefit.core.jit.compiling import kernel
from valuefit.core.random import Random
from valuefit.core.states import StateSpace
from valuefit.features.base import Features
from valuefit.features.radial import Radial
from valuefit.problems.problem import Problem
from valuefit.problems.world import Dynamics

_GRAVITY, _POLE_MASS, _TOTAL_MASS, _LENGTH = 9.8, 2.0, 10.0, 0.5
_FORCE, _NOISE, _SECONDS, _START = 50.0, 10.0, 0.1, 0.2


@kernel()
def angular_acceleration(angle: float, spin: float, force: float) -> float:
    sin, cos, moment = math.sin(angle), math.cos(angle), _POLE_MASS * _LENGTH / _TOTAL_MASS
    torque = _GRAVITY * sin - moment * spin * spin * sin * cos - cos * force / _TOTAL_MASS
    return torque / (4 * _LENGTH / 3 - moment * cos * cos)


class _InvertedPendulum(Dynamics):
    def reset(self, state: Floats, random: Random) -> None:
        state[0], state[1] = random.uniform(-_START, _START), random.uniform(-_START, _START)

    def step(self, state: Floats, action: int, random: Random) -> tuple[float, bool]:
        """One step of the classical Runge–Kutta method."""
        force, angle, spin = (action - 1) * _FORCE + random.uniform(-_NOISE, _NOISE), state[0], state[1]
        speed, turn = 0.0, 0.0
        for ahead, share in ((0.0, 1 / 6), (0.5, 1 / 3), (0.5, 1 / 3), (1.0, 1 / 6)):
            then, speed = angle + ahead * _SECONDS * speed, spin + ahead * _SECONDS * turn
            turn = angular_acceleration(then, speed, force)
            state[0] += share * _SECONDS * speed
            state[1] += share * _SECONDS * turn
        fallen = abs(state[0]) > math.pi / 2
        return -1.0 if fallen else 0.0, fallen


@dataclass(eq=False, repr=False)
class InvertedPendulum(Problem):
    """Keep a pendulum above the horizontal; its fall pays −1. The state is its angle and spin.

    Actions 0, 1 and 2 push the cart with −50, 0 and 50 N, give or take 10, for a tenth of a second.
    """

    states = StateSpace.unbounded((2,))
    actions = ActionSpace(3)
    discount = 0.95

    horizon: int | None = 3000

    def dynamics(self) -> Dynamics:
        return _InvertedPendulum()

    def named_features(self, name: str) -> Features | None:
        """The name "paper" gives the constant and nine Gaussians of Lagoudakis & Parr."""
        centers = list(itertools.product((-math.pi / 4, 0.0, math.pi / 4), (-1.0, 0.0, 1.0)))
        return Radial(centers=centers, width=1.0) if name == "paper" else None
