"""Which class stands for each tag of the schema. A class may move or be renamed, but its tag never changes."""

import importlib

from valuefit.core.archive.container import Record
from valuefit.core.errors import InputError

_BY_MODULE = {
    "core.states": {"states": "StateSpace"},
    "core.actions": {"actions": "ActionSpace"},
    "features.base": {"features": "Features", "join": "Join"},
    "features.fourier": {"fourier": "Fourier"},
    "features.function": {"function": "Function"},
    "features.identity": {"identity": "Identity"},
    "features.landmarks": {"landmarks": "Landmarks"},
    "features.lookup": {"lookup": "Lookup"},
    "features.one_hot": {"one-hot": "OneHot"},
    "features.polynomial": {"polynomial": "Polynomial", "constant": "Constant"},
    "features.radial": {"radial": "Radial"},
    "features.tiles": {"tiles": "Tiles"},
    "features.wavelet": {"wavelet": "Wavelet"},
    "problems.boyan_chain": {"boyan-features": "BoyanFeatures"},
    "problems.tetris.features": {"tetris-features": "TetrisFeatures"},
    "problems.tetris.risk": {"tetris-risk": "TetrisRisk"},
    "approximators.model": {"model": "Model"},
    "approximators.differentiable": {"differentiable": "Differentiable"},
    "approximators.linear_policy": {"linear-policy": "LinearPolicy"},
    "approximators.networks.network": {"network": "Network"},
    "approximators.regression.forest": {"forest": "Forest"},
    "approximators.regression.neighbors": {"neighbors": "Neighbors"},
    "approximators.regression.regressors": {"scaled": "Scaled", "foreign": "Foreign"},
    "experience.history": {"history": "History"},
    "incremental.schedules": {"schedule": "Schedule", "adaptive": "Adaptive"},
    "incremental.learner": {"incremental": "IncrementalLearner"},
    "incremental.control": {
        "sarsa": "Sarsa", "expected-sarsa": "ExpectedSarsa", "q-learning": "QLearning",
        "monte-carlo-control": "MonteCarloControl",
    },
    "incremental.prediction": {"td": "TD", "monte-carlo": "MonteCarlo"},
    "incremental.off_policy": {
        "gradient-td": "GradientTD", "gradient-q": "GradientQ", "emphatic-td": "EmphaticTD",
        "residual-gradient": "ResidualGradient",
    },
    "incremental.replay": {"replay": "Replay"},
    "batch.least_squares": {"least-squares": "LeastSquares", "lstd": "LSTD", "lsmc": "LSMC"},
    "batch.lspi": {"lstdq": "LSTDQ", "lspi": "LSPI"},
    "batch.descent": {"descent": "Descent"},
    "batch.optimality": {"optimality": "Optimality"},
    "batch.fitted_iteration": {"fitted": "FittedIteration", "fitted-q": "FittedQ", "fitted-value": "FittedValue"},
    "planning.lambda_iteration": {"lambda-policy-iteration": "LambdaPolicyIteration"},
    "planning.rollout_iteration": {"rollout-policy-iteration": "RolloutPolicyIteration"},
    "planning.tetris_iteration": {"tetris-value-iteration": "TetrisValueIteration"},
    "evaluation.partition": {"partition": "Partition"},
    "advice.policy": {"open-states": "OpenStates", "supported-policy": "SupportedPolicy"},
    "advice.forecaster": {"forecaster": "Forecaster"},
}  # fmt: skip
PLACES = {tag: (f"valuefit.{module}", name) for module, names in _BY_MODULE.items() for tag, name in names.items()}
_TAGS = {place: tag for tag, place in PLACES.items()}


def tag_of(kind: type) -> tuple[str, str | None]:
    """The tag of a class or of its nearest ancestor that has one, and the class's own `module:name` if it has none."""
    for each in kind.__mro__:
        if tag := _TAGS.get((each.__module__, each.__qualname__)):
            return tag, None if each is kind else f"{kind.__module__}:{kind.__name__}"
    raise InputError(f"A model file cannot hold a {kind.__name__}.")


def class_of(record: Record) -> type:
    """Our class with the record's tag, or the user's subclass of it. That is looked for, and never imported."""
    module, name = PLACES[record["type"]] if record["type"] else ("valuefit.core.archive", "Saved")
    family = [getattr(importlib.import_module(module), name)]
    if "class" not in record:
        return family[0]
    for each in family:
        family += each.__subclasses__()
    module, _, name = record["class"].rpartition(":")
    found = [each for each in family if each.__name__ == name and not each.__module__.startswith("valuefit.")]
    if not found:
        raise InputError(f"it holds a {name}, which is not defined here. If that is your own, import it first.")
    return max(reversed(found), key=lambda each: each.__module__ == module)  # the newest, if it was defined again


def tag_in(record: Record) -> str:
    """A user's subclass has the tag of its parent as it is now."""
    return tag_of(class_of(record))[0] if "class" in record else record["type"]
