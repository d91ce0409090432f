"""Which learner `train` uses."""

from typing import Any

from valuefit.approximators.networks.network import Network
from valuefit.approximators.regression import regressors
from valuefit.core.errors import InputError, unknown
from valuefit.core.parameters import parameters_of
from valuefit.experiments.methods import learner_class, make_learner, parse_features
from valuefit.features.defaults import fits_a_table
from valuefit.incremental.learner import IncrementalLearner
from valuefit.incremental.replay import Replay
from valuefit.problems.problem import Problem

APPROXIMATORS = ("linear", "network", *regressors.NAMES)
_REPLAYS = ("capacity", "batch_size", "every", "warmup", "target_every")


def learner_for(
    problem: Problem,
    method: str | None,
    approximator: str | None,
    features: str | None,
    parameters: dict[str, Any],
    seed: int,
) -> Any:
    """Q-learning for a table, SARSA(λ) for other linear features, DQN for a network, and fitted Q for a regressor.

    A compiled problem may bring joint features that describe each move's outcome. Such features rank moves well but
    fit values badly, so there roll-outs are the default. `parameters` may hold a network's arguments, `Replay`'s,
    and `replay` itself, true or false.
    """
    parameters = dict(parameters)
    if features is not None:
        parameters["features"] = problem.named_features(features) or parse_features(features)
    kind = _kind(approximator, parameters.get("features"))
    if kind == "network":
        parameters["features"] = _network(parameters)
    elif kind != "linear":
        parameters["regressor"] = kind
    method = method or _default_method(problem, kind, "features" in parameters)
    accepted = parameters_of(chosen := learner_class(method))
    incremental = isinstance(chosen, type) and issubclass(chosen, IncrementalLearner)
    if kind == "network" and not incremental:
        raise InputError(f"A network needs an incremental method, such as q-learning or sarsa, not {method}.")
    if kind in regressors.NAMES and "regressor" not in accepted:
        raise InputError(f"The approximator {kind} needs the method fitted-q or fitted-value, not {method}.")
    if approximator == "linear" and "regressor" in accepted and "features" not in parameters:
        raise InputError(f"Linear {method} needs --features, such as 'radial(6)'.")
    replay = _taken(parameters, _REPLAYS) if incremental else {}
    usual = bool(replay) or (kind == "network" and chosen.__name__ == "QLearning" and "trace_decay" not in parameters)
    replays = incremental and parameters.pop("replay", usual)
    if replays not in (True, False):
        raise InputError(f"replay is true or false, not {replays!r}.")
    if replay and not replays:
        raise InputError(f"{', '.join(replay)} cannot be set with replay=false.")
    learner = make_learner(method, ({"seed": seed} if "seed" in accepted else {}) | parameters)
    return Replay(learner, **replay) if replays else learner


def _kind(approximator: str | None, features: Any) -> str:
    if approximator is None:
        return "network" if isinstance(features, Network) else "linear"
    if (kind := regressors.spelt(approximator)) not in APPROXIMATORS:
        raise unknown("approximator", approximator, APPROXIMATORS)
    if kind == "linear" and not getattr(features, "linear", True):
        raise InputError("These features are not linear. Leave out --approximator.")
    return kind


def _network(parameters: dict[str, Any]) -> Network:
    network = parameters.get("features", Network())
    if not isinstance(network, Network):
        raise InputError("A network reads the state itself. Leave out --features, or give 'network((32, 32))'.")
    return network.set_params(**_taken(parameters, network.get_params()))


def _taken(parameters: dict[str, Any], names: Any) -> dict[str, Any]:
    return {name: parameters.pop(name) for name in names if name in parameters}


def _default_method(problem: Problem, kind: str, has_features: bool) -> str:
    if kind != "linear":
        return "q-learning" if kind == "network" else "fitted-q"
    own = problem.features()
    if own is None and not has_features and fits_a_table(problem.states):
        return "q-learning"  # it finds the best policy, where SARSA keeps any detour that it learned while exploring
    return "rollout-policy-iteration" if problem.compiled and own and own.joint else "sarsa"
