"""From what a user names to a problem."""

import importlib
import inspect
import os
import re
import sys
from collections.abc import Callable
from typing import Any, TypeAlias

import gymnasium

from valuefit import problems
from valuefit.core.errors import InputError, unknown
from valuefit.problems.problem import Problem

_TWINS = {
    "gymnasium.envs.classic_control.mountain_car:MountainCarEnv": "MountainCar",
    "gymnasium.envs.classic_control.cartpole:CartPoleEnv": "CartPole",
    "gymnasium.envs.classic_control.acrobot:AcrobotEnv": "Acrobot",
}
_NOT_BUILT_IN = {"Environment", "FiniteMDP", "Problem", "Simulator"}

ProblemLike: TypeAlias = Problem | str | gymnasium.Env[Any, Any] | Callable[..., Any]
"""What `as_problem` takes."""


def built_in() -> dict[str, str]:
    """Each built-in problem's class by its short name: `MountainCar` is `mountain-car`."""
    classes = [name for name in problems.__all__ if name[0].isupper() and name not in _NOT_BUILT_IN]  # type: ignore[attr-defined]
    return {re.sub(r"(?<=.)([A-Z])", r"-\1", name).lower(): name for name in classes}


def imported(name: str) -> Any:
    """The object that `module:name` stands for. The current folder is searched too."""
    module, _, attribute = name.partition(":")
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        found = importlib.import_module(module.removesuffix(".py"))
    except (ImportError, ValueError, TypeError) as error:
        raise InputError(f"Cannot import {module!r} for {name!r}: {error}") from None
    if not hasattr(found, attribute):
        raise unknown(f"name in {module}:", attribute, (each for each in dir(found) if each[0] != "_"))
    return getattr(found, attribute)


def as_problem(source: Any, arguments: dict[str, Any] | None = None, twin: bool = True) -> Problem:
    """The problem that `source` stands for.

    That is a problem, an environment, a Gymnasium id, a built-in problem's short name, or `module:name` of a
    problem, an environment or a function that makes one. `arguments` go to whatever makes it. With `twin`,
    an id may give the compiled twin of Gymnasium's environment.
    """
    arguments = arguments or {}
    if isinstance(source, str):
        if source in built_in():
            source = getattr(problems, built_in()[source])
        elif re.fullmatch(r"[\w.]+:\w+", source):
            source = imported(source)
        else:
            return _from_id(source, arguments, twin)
    if inspect.isclass(source) or inspect.isfunction(source):
        try:
            inspect.signature(source).bind(**arguments)
        except TypeError as error:
            raise InputError(f"Cannot make {source.__name__} with {arguments}: {error}.") from None
        source = source(**arguments)
    elif arguments:
        raise InputError(f"{source} is already made, so it takes no arguments.")
    if isinstance(source, Problem):
        return source
    if hasattr(source, "num_envs"):
        raise InputError("Vector environments are not supported. Give a single environment.")
    if all(hasattr(source, name) for name in ("reset", "step", "observation_space", "action_space")):
        return problems.Environment(source)
    raise InputError(f"Expected a Gymnasium id, an environment or a problem, not a {type(source).__name__}.")


def _from_id(name: str, arguments: dict[str, Any], twin: bool) -> Problem:
    from valuefit.problems.environment import make

    if ":" in name and os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # Gymnasium imports the module in `module:Name-v0`
    if twin and name.startswith("valuefit/") and name in gymnasium.registry:
        return as_problem(name.removeprefix("valuefit/").rpartition("-v")[0].lower(), arguments)
    spec = gymnasium.registry.get(name)
    if twin and spec and spec.entry_point in _TWINS and not (spec.kwargs or spec.additional_wrappers or arguments):
        return getattr(problems, _TWINS[spec.entry_point])(horizon=spec.max_episode_steps)  # type: ignore[index]
    if spec is None and name == name.lower() and not re.search(r"[:/]|-v\d", name):
        raise unknown("environment", name, [*built_in(), *gymnasium.registry])
    return problems.Environment(make(name, arguments))
