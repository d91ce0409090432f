"""A compiled simulator with landmark features: a robot that knows only how far it is from each beacon."""

import math

import valuefit as vf
from valuefit import features

BEACONS = [(x, y) for x in (0, 2.5, 5, 7.5, 10) for y in (0, 2.5, 5, 7.5, 10)]
MOVES = ((0.0, 0.5), (0.5, 0.0), (0.0, -0.5), (-0.5, 0.0))


def reset(state, random):
    state[0], state[1] = random.uniform(0, 10), random.uniform(0, 10)


def step(state, action, random):
    """Each move costs 1, until the robot is within a metre of its dock."""
    for axis in range(2):
        state[axis] = min(max(state[axis] + MOVES[action][axis] + 0.1 * random.normal(), 0.0), 10.0)
    return 1.0, math.hypot(state[0] - 7.5, state[1] - 7.5) < 1


if __name__ == "__main__":
    moves = ["north", "east", "south", "west"]
    robot = vf.Simulator(reset, step, actions=moves, low=[0, 0], high=[10, 10], horizon=100, costs=True)
    data = vf.collect(robot, steps=100_000, seed=0)
    policy = vf.LSPI(features.Landmarks(BEACONS) + features.Constant(), discount=0.95).fit(data)
    print("Moves to the dock:", vf.evaluate(policy, robot))
    print("At random:        ", vf.evaluate(None, robot))
    print("From (1, 7.5), go", policy.act([1, 7.5]))
