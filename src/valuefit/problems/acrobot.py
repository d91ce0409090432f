"""The acrobot (Sutton 1996), with Gymnasium's constants: unit masses, lengths and moments of inertia."""

import math
from dataclasses import dataclass

from valuefit.core.actions import ActionSpace
from valuefit.core.arrays import Floats
from valuefit.core.jit.compiling import kernel
from valuefit.core.random import Random
from valuefit.core.states import StateSpace
from valuefit.problems.problem import Problem
from valuefit.problems.world import Dynamics, Scene

_GRAVITY, _SECONDS, _TOP_SPIN_1, _TOP_SPIN_2 = 9.8, 0.2, 4 * math.pi, 9 * math.pi


@kernel(inline=False)
def _accelerations(angle1: float, angle2: float, spin1: float, spin2: float, torque: float) -> tuple[float, float]:
    sin1, cos1, sin2, cos2 = math.sin(angle1), math.cos(angle1), math.sin(angle2), math.cos(angle2)
    inertia, coupling = 3.5 + cos2, 1.25 + 0.5 * cos2
    pull2 = 0.5 * _GRAVITY * (sin1 * cos2 + cos1 * sin2)
    pull1 = 1.5 * _GRAVITY * sin1 + pull2 - sin2 * spin2 * (0.5 * spin2 + spin1)
    share = coupling / inertia
    second = (torque + share * pull1 - 0.5 * spin1 * spin1 * sin2 - pull2) / (1.25 - share * coupling)
    return -share * second - pull1 / inertia, second


@kernel()
def _wrapped(angle: float) -> float:
    return angle - 2 * math.pi * math.floor(angle / (2 * math.pi) + 0.5)


class _Acrobot(Dynamics):
    def reset(self, state: Floats, random: Random) -> None:
        for j in range(4):
            state[j] = random.uniform(-0.1, 0.1)

    def step(self, state: Floats, action: int, random: Random) -> tuple[float, bool]:
        """One step of the classical Runge–Kutta method."""
        rates = totals = (0.0, 0.0, 0.0, 0.0)
        for reach, weight in ((0.0, 1.0), (0.5, 2.0), (0.5, 2.0), (1.0, 1.0)):
            ahead = reach * _SECONDS
            spin1, spin2 = state[2] + ahead * rates[2], state[3] + ahead * rates[3]
            first, second = _accelerations(
                state[0] + ahead * rates[0], state[1] + ahead * rates[1], spin1, spin2, action - 1.0
            )
            rates = spin1, spin2, first, second
            totals = (
                totals[0] + weight * spin1, totals[1] + weight * spin2,
                totals[2] + weight * first, totals[3] + weight * second,
            )  # fmt: skip
        state[0] = _wrapped(state[0] + _SECONDS / 6 * totals[0])
        state[1] = _wrapped(state[1] + _SECONDS / 6 * totals[1])
        state[2] = min(max(state[2] + _SECONDS / 6 * totals[2], -_TOP_SPIN_1), _TOP_SPIN_1)
        state[3] = min(max(state[3] + _SECONDS / 6 * totals[3], -_TOP_SPIN_2), _TOP_SPIN_2)
        high_enough = -math.cos(state[0]) - math.cos(state[0] + state[1]) > 1.0
        return 0.0 if high_enough else -1.0, high_enough

    def observe(self, state: Floats, scene: Scene) -> None:
        for joint in range(2):
            scene.observation[2 * joint] = math.cos(state[joint])
            scene.observation[2 * joint + 1] = math.sin(state[joint])
            scene.observation[4 + joint] = state[2 + joint]


@dataclass(eq=False, repr=False)
class Acrobot(Problem):
    """Swing a two-link arm above a line, at −1 a step, with a torque of −1, 0 or 1 at its elbow.

    The simulator's state is two angles and two spins. The agent sees each angle's cosine and sine, and the spins.
    """

    states = StateSpace([-1, -1, -1, -1, -_TOP_SPIN_1, -_TOP_SPIN_2], [1, 1, 1, 1, _TOP_SPIN_1, _TOP_SPIN_2])
    actions = ActionSpace(3)
    state_size = 4

    horizon: int | None = 500

    def dynamics(self) -> Dynamics:
        return _Acrobot()
