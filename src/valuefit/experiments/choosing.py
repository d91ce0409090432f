"""Which learner `train` uses."""

import inspect
from typing import Any

from valuefit.core.errors import InputError
from valuefit.experiments.methods import learner_class, make_learner
from valuefit.problems.problem import Problem


def learner_for(
    problem: Problem,
    method: str | None,
    approximator: str | None,
    features: str | None,
    parameters: dict[str, Any],
    seed: int,
) -> Any:
    """SARSA(λ), unless a compiled problem brings joint features that describe each move's outcome.

    Such features rank moves well but fit values badly, so roll-outs do far better with them.
    """
    if approximator not in (None, "linear"):
        raise InputError(f"Unknown approximator {approximator!r}.")
    if features is not None:
        parameters = parameters | {"features": problem.named_features(features) or features}
    own = problem.features()
    method = method or ("rollout-policy-iteration" if problem.compiled and own and own.joint else "sarsa")
    if "seed" in inspect.signature(learner_class(method)).parameters:
        parameters = {"seed": seed} | parameters
    return make_learner(method, parameters)
