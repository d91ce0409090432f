"""Options that several commands share."""

from pathlib import Path
from typing import Any


def problem_arguments(flags: dict[str, str], pairs: list[str] | None) -> dict[str, Any]:
    """A problem's arguments, from flags of their own and from `--env-arg name=value`."""
    return settings([f"{name}={value}" for name, value in flags.items()] + (pairs or []))


def settings(pairs: list[str] | None) -> dict[str, Any]:
    """`name=value` pairs, with values read as Python literals where they are."""
    from valuefit.core.errors import InputError
    from valuefit.experiments.methods import parse_value

    for pair in pairs or ():
        if "=" not in pair:
            raise InputError(f"Expected name=value, not {pair!r}.")
    split = (pair.split("=", 1) for pair in pairs or ())
    return {name.strip().replace("-", "_"): parse_value(value) for name, value in split}


def open_policy(name: str | Path, features: str | None = None) -> Any:
    """A model file, or `module:name` of a user's own policy. `features` names a function that the model uses."""
    from valuefit.core.archive import load
    from valuefit.experiments.methods import parse_features
    from valuefit.problems.lookup import imported

    if ":" in str(name) and not Path(name).exists() and str(name).rpartition(":")[2].isidentifier():
        return imported(str(name))
    return load(name, **({} if features is None else {"features": parse_features(features)}))


def trained_on(model: Any, problem: str | None, arguments: dict[str, Any]) -> tuple[str | None, dict[str, Any]]:
    """The problem to use and its arguments, filled in from those that `train` noted in the model.

    A file never chooses code to import, so a `module:name` in it has to be given again.
    """
    name, noted = getattr(model, "trained_on_", (None, {}))
    if problem == name or (problem is None and ":" not in (name or ":")):
        return name, noted | arguments
    return problem, arguments
