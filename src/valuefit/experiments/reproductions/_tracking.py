"""Following a learner's weights through data, for the reproductions of divergence."""

import itertools
from typing import Any

import numpy as np

from valuefit.core.errors import DivergenceError
from valuefit.core.transitions import Transitions


def track(learner: Any, data: Transitions, points: int = 100) -> tuple[Any, Any, DivergenceError | None]:
    """Step counts, the weights at each, and the error if the learner gave up."""
    steps, weights, failure = [0], [np.ravel(learner.initial_weights)], None
    edges = np.linspace(0, len(data), points + 1).astype(int)
    for start, stop in itertools.pairwise(edges):
        try:
            learner.partial_fit(data[start:stop])
        except DivergenceError as error:
            failure = error
        steps.append(learner.steps_)
        weights.append(learner.weights_.ravel())
        if failure is not None:
            break
    return np.array(steps), np.array(weights), failure


def outcome(failure: DivergenceError | None, size: float) -> float | str:
    return float(size) if failure is None else f"diverged at step {failure.step:,}"
