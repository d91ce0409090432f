"""Functions and classes of a user's own, as 0.1.0 let them be written. Saved sweeps hold digests of this code."""

import numpy as np

import valuefit as vf
from valuefit.features.row import Encoder
from valuefit.incremental.rules import Rule


def energy(state):
    return np.array([1.0, np.sin(3 * state[0]), 200 * state[1] ** 2])


def pushes(state, action):
    return np.array([1.0, state[0], 10 * state[1] * (action - 1)])


def with_the_motion(state):
    return [0.6, 0.3, 0.1] if state[1] < 0 else [0.1, 0.3, 0.6]


def bowl(weights, state):
    return weights[0] + np.tanh(weights[1] * state[0])


def bowl_gradient(weights, state):
    return np.array([1.0, state[0] / np.cosh(weights[1] * state[0]) ** 2])


def reset(state, random):
    state[0] = 2


def step(state, action, random):
    sold = min(state[0] + action, random.integers(3))
    state[0] += action - sold
    return action + 0.2 * state[0] - 3.0 * sold, False


def allowed(state, mask):
    for order in range(len(mask)):
        mask[order] = state[0] + order <= 5


def shop():
    return vf.Simulator(
        reset, step, allowed=allowed, actions=3, low=[0], high=[5], discrete=True, horizon=30, costs=True
    )


class Slowing(Rule):
    count: float

    def update(self, store, row, next_row, step):
        self.count += 1.0
        store.add(row, step.action, step.step_size * step.error / (1.0 + self.count / 100))
        return True


class SlowingTD(vf.TD):
    def _rule(self):
        return Slowing()


class Candidate(vf.LSTD):
    """0.1.0 had a class of this name too."""


class Ramps(Encoder):
    def encode(self, row):
        for k in range(row.count):
            row.value[k] = max(row.state[0] + 0.3 * k, 0.0)
        return True


class RampFeatures(vf.features.Features):
    def __init__(self, count=4):
        self.count = count

    def _fit(self, sample):
        self.size_ = self.width_ = self.count

    def encoder(self):
        return Ramps()
