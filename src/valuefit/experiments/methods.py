"""Learners and features by the names that the command line and study files use."""

import ast
import re
from typing import Any

import valuefit
from valuefit.core.errors import InputError, unknown
from valuefit.core.parameters import parameters_of

METHODS = {
    "sarsa": "Sarsa",
    "expected-sarsa": "ExpectedSarsa",
    "q-learning": "QLearning",
    "monte-carlo-control": "MonteCarloControl",
    "gradient-q": "GradientQ",
    "td": "TD",
    "monte-carlo": "MonteCarlo",
    "gradient-td": "GradientTD",
    "emphatic-td": "EmphaticTD",
    "residual-gradient": "ResidualGradient",
    "lsmc": "LSMC",
    "lstd": "LSTD",
    "lstdq": "LSTDQ",
    "lspi": "LSPI",
    "fitted-q": "FittedQ",
    "fitted-value": "FittedValue",
    "lambda-policy-iteration": "LambdaPolicyIteration",
    "rollout-policy-iteration": "RolloutPolicyIteration",
    "tetris-value-iteration": "TetrisValueIteration",
}


def learner_class(method: str) -> Any:
    """The class for a method's name, or for `module:name` of a user's own."""
    from valuefit.problems.lookup import imported

    if ":" in method:
        return imported(method)
    spelt = {name.replace("-", ""): kind for name, kind in METHODS.items()}
    if (kind := spelt.get(re.sub("[-_]", "", method.lower()))) is None:
        raise unknown("method", method, METHODS)
    return getattr(valuefit, kind)


def make_learner(method: str | type, parameters: dict[str, Any]) -> Any:
    """A learner, with a misspelt parameter named. `features` may be text, as `parse_features` takes."""
    kind = learner_class(method) if isinstance(method, str) else method
    known = list(taken := parameters_of(kind))
    for name in parameters.keys() - set(known):
        raise unknown(f"parameter of {kind.__name__}:", name, known)
    for name, each in taken.items():
        if each.default is each.empty and name not in parameters:
            raise InputError(f"{kind.__name__} needs the parameter {name}.")
    if isinstance(parameters.get("features"), str):
        parameters = parameters | {"features": parse_features(parameters["features"])}
    return kind(**parameters)


def parse_value(text: str) -> Any:
    """A Python literal, true or false, or else the text itself."""
    try:
        return ast.literal_eval({"true": "True", "false": "False"}.get(text, text))
    except (ValueError, SyntaxError, MemoryError, RecursionError):
        return text


def parse_features(text: str) -> Any:
    """Features from text such as `fourier(5)`, `tiles(16, tiles=6) + constant`, or `module:name`."""
    from valuefit.features.defaults import as_features
    from valuefit.problems.lookup import imported

    first, *others = (
        as_features(imported(piece)) if re.fullmatch(r"[\w.]+:\w+", piece) else _family(piece)
        for piece in map(str.strip, re.split(r"(?<![\d.][eE])\+", text))
    )
    return sum(others, first)


def _family(text: str) -> Any:
    families = {
        re.sub(r"(?<=.)([A-Z])", r"-\1", name).lower(): getattr(valuefit.features, name)
        for name in valuefit.features.__all__
        if name not in ("Features", "Function", "Join")
    } | {"network": lambda *given, **named: valuefit.Network(*given, **named)}
    name, bracket, rest = text.partition("(")
    spelt = {each.replace("-", ""): each for each in families}
    if (key := spelt.get(re.sub(r"[-_\s]", "", name.lower()))) is None:
        raise unknown("features", name, families)
    try:
        call: Any = ast.parse(f"f({rest}" if bracket else "f()", mode="eval").body
        named = {each.arg: ast.literal_eval(each.value) for each in call.keywords}
        return families[key](*map(ast.literal_eval, call.args), **named)
    except (SyntaxError, ValueError, TypeError, AttributeError) as error:
        raise InputError(f"Cannot read the features {text!r}: {error}. Write them as in tiles(8, tiles=6).") from None
