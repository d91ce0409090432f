"""A policy from weights that are already known."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from valuefit.approximators.weighted import SolvedModel
from valuefit.core.errors import InputError
from valuefit.features.defaults import FeaturesLike, as_features
from valuefit.problems.lookup import ProblemLike, as_problem


class LinearPolicy(SolvedModel):
    """Takes the allowed action whose features score best under `weights`: highest, or with costs lowest.

    `features` default to the problem's own. The weights are one vector for joint features, and otherwise a row
    for each action.
    """

    def __init__(self, problem: ProblemLike, weights: ArrayLike, features: FeaturesLike | None = None) -> None:
        problem = as_problem(problem)
        if (chosen := problem.features() if features is None else as_features(features)) is None:
            raise InputError(f"{problem} has no features of its own. Give the ones that the weights are for.")
        if not chosen.linear:
            raise InputError("LinearPolicy needs linear features, not a network.")
        self.states_, self.actions_, self.costs_ = problem.states, problem.actions, problem.costs
        self.features_ = chosen.fitted(problem.states, None, len(problem.actions))
        shape = 1 if chosen.joint else len(problem.actions), self.features_.size_
        self._set_solution(np.array(self._checked_weights("weights", weights, shape)))

    def get_params(self, deep: bool = False) -> dict[str, Any]:
        return {"weights": self.weights_, "features": self.features_}
