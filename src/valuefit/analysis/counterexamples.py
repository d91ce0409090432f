"""Small problems on which TD goes wrong, and random ones on which it may."""

from typing import Any, NamedTuple

import numpy as np

from valuefit.analysis.finite_mdp import FiniteMDP
from valuefit.core.arrays import Floats


class Example(NamedTuple):
    """A model, a row of features for each state, the weights to start from, and how it is sampled if that is fixed."""

    mdp: FiniteMDP
    features: Floats
    weights: Floats
    policy: Any = None
    behavior: Any = None
    distribution: Any = None


def two_states() -> Example:
    """Values w and 2w. TD diverges if the first state is over half the sample (after Tsitsiklis & Van Roy 1997)."""
    return Example(FiniteMDP([[1 / 6, 5 / 6]] * 2, 0.0, 10 / 11), np.array([[1.0], [2.0]]), np.ones(1))


def baird(of: str = "states") -> Example:
    """Baird 1995. Action 0, dashed, goes to any of the first six states, and action 1, solid, to the seventh.

    With `of="actions"` the features are joint: solid keeps the eight, and dashed has one more for each state.
    """
    moves = np.zeros((7, 2, 7))
    moves[:, 0, :6], moves[:, 1, 6] = 1 / 6, 1.0
    features = np.column_stack([np.diag([2.0] * 6 + [1.0]), [1.0] * 6 + [2.0]])
    weights = np.array([1.0] * 6 + [10.0, 1.0])
    if of == "actions":
        features = np.stack([np.pad(np.eye(7), ((0, 0), (8, 0))), np.pad(features, ((0, 0), (0, 7)))], axis=1)
        weights = np.append(weights, np.ones(7))
    return Example(FiniteMDP(moves, 0.0, 0.99), features, weights, np.array([0.0, 1.0]), np.array([6 / 7, 1 / 7]))


def kolter() -> Example:
    """Kolter 2011. The feature all but fits the values (1, 1.05), yet one sampling sends TD's answer to infinity."""
    values, discount = np.array([1.0, 1.05]), 0.99
    mdp = FiniteMDP(np.full((2, 2), 0.5), values - discount * values.mean(), discount)
    return Example(mdp, np.array([[1.0], [1.051]]), np.zeros(1))


def random_chain(seed: int) -> Example:
    """A chain of 3 to 12 states, with features of unequal norm and a lopsided sampling. TD diverges on a third."""
    random = np.random.default_rng(seed)
    states = int(random.integers(3, 13))
    size = int(random.integers(1, min(states, 6)))
    norms = np.exp(random.normal(0, 0.7, states))
    features = (random.normal(size=(states, size)) + random.normal(size=size)) * norms[:, None]
    # TD is pushed outwards where the sample favours short feature vectors that lead to long ones.
    distribution = random.dirichlet(np.ones(states)) / norms ** random.uniform(0, 3)
    moves = random.dirichlet(np.full(states, 0.3), states)
    mdp = FiniteMDP(moves, random.normal(size=states), float(random.choice([0.9, 0.95, 0.99])))
    return Example(mdp, features, random.normal(size=size), distribution=distribution / distribution.sum())


def random_task(seed: int) -> Example:
    """Episodes over eight states, with three features whose norms differ up to tenfold, and a policy to evaluate."""
    random = np.random.default_rng(seed)
    moves = np.pad(0.9 * random.dirichlet(np.ones(8), (9, 2)), ((0, 0), (0, 0), (0, 1)), constant_values=0.1)
    mdp = FiniteMDP(moves, random.normal(1, 1, (9, 2)), 0.9, terminal=[8])
    features = random.normal(0.5, 1, (9, 3)) * 10 ** random.uniform(0, 1, (9, 1))
    return Example(mdp, features, np.zeros(3), random.dirichlet([8, 8], 9), np.full(2, 0.5))
