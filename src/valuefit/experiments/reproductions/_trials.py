"""The small problems on which `convergence` tries each method. Each has a known model, so values can be judged."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from valuefit.analysis.finite_mdp import FiniteMDP
from valuefit.approximators.differentiable import Differentiable
from valuefit.approximators.networks.network import Network
from valuefit.core.arrays import Floats
from valuefit.features.lookup import Lookup
from valuefit.problems.chain_walk import ChainWalk

_GROWTH, _TURN = 0.05, math.sqrt(3) / 2
_A, _C = np.array([100.0, -70.0, -30.0]), np.array([23.094, 75.056, -98.150])


@dataclasses.dataclass(frozen=True)
class Trial:
    """A model and an approximator. `behavior` makes the off-policy data, and `policy` is the one to predict."""

    name: str
    mdp: FiniteMDP
    features: Any
    tangents: Callable[[Any], Floats]
    """From a learner, the directions in which its values can move, as a table of features."""
    policy: Any = None
    behavior: Any = None
    start: Any = None
    steps: int = 300_000
    rate: float = 0.05
    decay: float = 1.0
    """The step size is `rate` / (1 + `decay` · stage), over the squared size of the largest tangent."""


def _linear(name: str, mdp: FiniteMDP, table: Any, **settings: Any) -> Trial:
    table = np.array(table, dtype=float)
    return Trial(name, mdp, Lookup(table), lambda _: table, **settings)


def random_model(approximator: str) -> Trial:
    """Four states, two actions and an end. The linear features cannot hold its values; the network can."""
    random = np.random.default_rng(0)
    moves = np.concatenate([0.8 * random.dirichlet(np.ones(4), (5, 2)), np.full((5, 2, 1), 0.2)], axis=2)
    rewards = random.uniform(0, 1, (5, 1)) + np.array([[1, 0], [1, 0], [0, 1], [0, 1], [0, 0]])
    mdp, name = FiniteMDP(moves, rewards, 0.8, terminal=4), "a random model"
    policies: dict[str, Any] = {"policy": np.array([0.35, 0.65]), "behavior": np.array([0.5, 0.5])}
    if approximator == "non-linear":
        network = Network(8, "tanh", "sgd", precision="double")
        return Trial(name, mdp, network, lambda _: np.eye(5), rate=0.02, **policies)
    sloping = [[1.0, -1.0], [1.0, -0.6], [1.0, 0.6], [1.0, 1.0], [0.0, 0.0]]
    return _linear(name, mdp, np.eye(5) if approximator == "table" else sloping, **policies)


def two_states() -> Trial:
    """Values w and 2w, with an action that leads to each. The policy favours the second, and the data the first."""
    mdp = FiniteMDP([np.eye(2)] * 2, 0.0, 10 / 11, horizon=100)
    policies = {"policy": np.array([1 / 6, 5 / 6]), "behavior": np.array([2 / 3, 1 / 3])}
    return _linear("two states", mdp, [[1], [2]], start=1.0, rate=0.006, decay=0.002, **policies)


def two_actions() -> Trial:
    """The same for control: one state, whose actions have the values w and 2w."""
    mdp = FiniteMDP(np.ones((1, 2, 1)), 0.0, 10 / 11, horizon=100)
    return _linear(
        "two actions", mdp, [[[1], [2]]], start=1.0, rate=0.006, decay=0.002, behavior=np.array([2 / 3, 1 / 3])
    )


def gordon() -> Trial:
    """Gordon 1996. Up and down lead to states that share a weight, and that end at a cost of 2 and 1."""
    moves, table = np.zeros((4, 2, 4)), np.zeros((4, 2, 3))
    moves[0, 0, 1] = moves[0, 1, 2] = moves[1:, :, 3] = 1.0
    table[0, 0, 0] = table[0, 1, 1] = table[1:3, :, 2] = 1.0
    return _linear("Gordon's example", FiniteMDP(moves, [0.0, -2.0, -1.0, 0.0], 1.0, start=0, terminal=3), table)


def lookalikes() -> Trial:
    """Each action leads to its own state, and pays for leaving the other. The two states have the same features.

    So the action that is taken more pays less, and no greedy policy is a fixed point.
    """
    moves = np.zeros((3, 2, 3))
    moves[:, 0, 0] = moves[:, 1, 1] = 0.9
    moves[:, :, 2] = 0.1
    mdp = FiniteMDP(moves, [[0.0, 1.5], [1.0, 0.0], [0.0, 0.0]], 0.5, terminal=2)
    return _linear("two states that look alike", mdp, np.ones((3, 1)))


def chain_walk() -> Trial:
    """With ten Gaussians and no constant, on which plain LSPI cycles for some data."""
    probabilities, costs = ChainWalk().tables()
    table = np.exp(-0.5 * ((np.arange(1, 51)[:, None] - np.linspace(1, 50, 10)) / 4) ** 2)
    return _linear("the chain walk", FiniteMDP(probabilities, -costs, 0.9), table, steps=10_000)


def spiral_value(weights: Floats, state: int) -> float:
    angle = _TURN * weights[0]
    return np.exp(_GROWTH * weights[0]) * (_A[state] * np.cos(angle) + _C[state] * np.sin(angle))


def spiral_gradient(weights: Floats, state: int) -> float:
    angle, a, c = _TURN * weights[0], _A[state], _C[state]
    along, across = _GROWTH * a + _TURN * c, _GROWTH * c - _TURN * a
    return np.exp(_GROWTH * weights[0]) * (along * np.cos(angle) + across * np.sin(angle))


@functools.cache
def spiral(actions: int = 2) -> Trial:
    """Tsitsiklis & Van Roy 1997. One weight winds the three values round a spiral, whose centre is the truth.

    The chain stays or moves with equal chance. With two actions, these are the choices.
    """
    stay, move = np.eye(3), np.roll(np.eye(3), -1, axis=1)
    moves = np.stack([stay, move], axis=1) if actions == 2 else (stay + move) / 2
    mdp = FiniteMDP(moves, 0.0, 0.9, horizon=100)
    features = Differentiable(spiral_value, spiral_gradient, [0.0]).fitted(mdp.states, np.arange(3.0)[:, None])
    _ = features.compiled  # once, for all the learners' copies

    def tangents(learner: Any) -> Floats:
        weights = getattr(learner, "weights_", [0.0])
        return np.array([[spiral_gradient(weights, state)] for state in range(3)])  # type: ignore[arg-type]

    behavior = np.array([0.55, 0.45]) if actions == 2 else None
    return Trial("the spiral", mdp, features, tangents, behavior=behavior, steps=120_000, decay=0.001)
