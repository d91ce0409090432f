"""A policy from weights that are already known."""

from typing import Any

import numpy as np

from valuefit.approximators.weighted import SolvedModel
from valuefit.core.errors import InputError
from valuefit.features.defaults import as_features
from valuefit.problems.lookup import as_problem


class LinearPolicy(SolvedModel):
    """Takes the allowed action whose features score best under `weights`: highest, or with costs lowest.

    `features` default to the problem's own. The weights are one vector for joint features, and otherwise a row
    for each action.
    """

    def __init__(self, problem: Any, weights: Any, features: Any = None) -> None:
        problem = as_problem(problem)
        if (features := problem.features() if features is None else as_features(features)) is None:
            raise InputError(f"{problem} has no features of its own. Give the ones that the weights are for.")
        if not features.linear:
            raise InputError("LinearPolicy needs linear features, not a network.")
        self.states_, self.actions_, self.costs_ = problem.states, problem.actions, problem.costs
        self.features_ = features.fitted(problem.states, None, len(problem.actions))
        shape = 1 if features.joint else len(problem.actions), self.features_.size_
        self._set_solution(np.array(self._checked_weights("weights", weights, shape)))

    def get_params(self, deep: bool = False) -> dict[str, Any]:
        return {"weights": self.weights_, "features": self.features_}
