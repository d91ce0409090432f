"""What a sweep is to do, read from a file or from arguments, and checked before anything runs."""

import copy
import dataclasses
import inspect
import itertools
import math
import numbers
import os
import re
import secrets
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

import valuefit
from valuefit.core import checks
from valuefit.core.errors import InputError, unknown
from valuefit.core.jit.compiling import digest
from valuefit.core.parameters import parameters_of
from valuefit.core.transitions import Transitions
from valuefit.experiments import methods
from valuefit.experiments.sweeps import scores
from valuefit.experiments.sweeps.identity import changed, describe, label
from valuefit.problems.lookup import as_problem, imported
from valuefit.problems.problem import Problem

KEYS = (
    "problem", "arguments", "log", "columns", "method", "grid", "steps", "episodes", "seeds", "seed", "score",
    "minimize", "points", "replay",
)  # fmt: skip
"""Any other key of a study is a parameter of the method, the same in every run."""
RATES = ("step_size", "trace_decay", "exploration")
"""The parameters that a built learner can take on without being built again."""
MOST_SEEDS = 1_000_000
MOST_SETTINGS = 100_000
MOST_POINTS = 100_000_000
"""Of all curves together. They take about 6 GB as a table."""
_LOG_ENDINGS = (".csv", ".tsv", ".parquet", ".gz")


def _wrapped(parameters: dict[str, Any]) -> type | None:
    """The class of the learner inside one such as `Replay`. Its parameters and its seed count as the wrapper's."""
    return type(inner) if hasattr(inner := parameters.get("learner"), "get_params") else None


def _taken(kind: type, own: dict[str, Any]) -> list[str]:
    return [name for each in (kind, _wrapped(own)) if each for name in parameters_of(each)]


@dataclasses.dataclass
class Setting:
    """One point of the grid. Settings with the same `build` differ in their rates alone."""

    number: int
    kind: type
    parameters: dict[str, Any]
    cells: dict[str, Any]
    """Its part of a row of the results."""
    build: int

    def learner(self, seed: int) -> Any:
        parameters = copy.deepcopy(self.parameters)
        if _wrapped(parameters):
            theirs = parameters.keys() - parameters_of(self.kind).keys()
            parameters["learner"].set_params(**{name: parameters.pop(name) for name in theirs})
        made = methods.make_learner(self.kind, parameters)
        for each in (made, *vars(made).values()):
            if hasattr(each, "get_params") and "seed" in vars(each):
                each.seed = seed
        return made

    def __str__(self) -> str:
        return ", ".join(f"{name}={cell}" for name, cell in self.cells.items() if cell is not None)


@dataclasses.dataclass
class Plan:
    """What all runs share, and all that a worker needs beside a setting and a seed."""

    source: Any
    """A log, or what `as_problem` takes."""
    arguments: dict[str, Any]
    steps: int | None
    episodes: int | None
    first_seed: int
    marks: np.ndarray
    """The counts of steps, or of episodes, at which a curve has its points."""
    score: Any = None
    token: str = dataclasses.field(default_factory=lambda: secrets.token_hex(8))
    """Tells a worker that a batch belongs to the sweep that it already has in hand."""

    @property
    def logged(self) -> bool:
        return isinstance(self.source, Transitions)

    def problem(self) -> Problem:
        """An environment has a state of its own, so each use gets a new one."""
        named = isinstance(self.source, str) and re.fullmatch(r"[\w.]+:\w+", self.source)
        given = imported(self.source) if named else self.source
        problem = as_problem(given, self.arguments)
        if problem.compiled or not any(each is given for each in (problem, getattr(problem, "env", None))):
            return problem
        try:
            return copy.deepcopy(problem)
        except TypeError as error:
            raise InputError(f"Cannot copy the environment: {error}. Give a function that makes one.") from None


def read_study(path: Any) -> dict[str, Any]:
    """The keys of a TOML file. A log's path is taken from the file's own folder."""
    try:
        keys = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read the study {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"The study {path} is not valid TOML: {error}.") from None
    for name in ("log", "problem"):
        if isinstance(given := keys.get(name), str) and (name == "log" or given.endswith(_LOG_ENDINGS)):
            keys[name] = Path(path).parent / given
    return keys


class Study:
    """`settings` × `seeds` runs. `higher_is_better` says which way the score points."""

    def __init__(self, keys: Mapping[str, Any]) -> None:
        keys = {name: value for name, value in keys.items() if value is not None}
        grid = {name: _values(name, values) for name, values in _table(keys, "grid").items()}
        if "method" in grid and "method" in keys:
            raise InputError("method is both in the grid and outside it. Keep one.")
        recipes = _recipes(grid.pop("method", keys.get("method", "sarsa")))
        if _flag(keys, "replay", False):
            recipes = {name: _replayed(*recipe) for name, recipe in recipes.items()}
        fixed = {name: value for name, value in keys.items() if name not in KEYS}
        _check_names(recipes, fixed, grid)
        self.seeds = checks.whole("seeds", keys.get("seeds", 10))
        checks.number("seeds", self.seeds, 1, MOST_SEEDS)
        self.plan = plan = _plan(keys)
        world = plan.source if plan.logged else plan.problem()
        fixed = {name: _resolved(name, value, world) for name, value in fixed.items()}
        if (count := len(recipes) * math.prod(map(len, grid.values()))) > MOST_SETTINGS:
            raise InputError(f"The grid has {count:,} settings, past the limit of {MOST_SETTINGS:,}. Split it.")
        options = {name: _options(name, values, world) for name, values in grid.items()}
        self.settings = _settings(recipes, fixed, options)
        if (points := len(self.settings) * self.seeds * (len(plan.marks) + 10)) > MOST_POINTS:
            raise InputError(
                f"{len(self.settings) * self.seeds:,} runs and their curves are {points:,} numbers, past the limit of "
                f"{MOST_POINTS:,}. Lower seeds or points, or split the grid."
            )
        score = keys.get("score")
        plan.score = imported(score) if isinstance(score, str) and ":" in score else score
        kinds = [_wrapped(own) or kind for kind, own in recipes.values()]
        plan.score = scores.checked(plan.score, kinds, plan.logged)
        self.higher_is_better = not _flag(keys, "minimize", scores.is_loss(plan.score, world.costs))
        self.costs, self.predicts = world.costs, all(map(scores.predicts, kinds))
        self.score_name = scores.title(plan.score, world.costs)
        described = {
            "problem": world, "method": recipes, "parameters": fixed, "steps": plan.steps,
            "grid": {name: list(values.values()) for name, values in options.items()},
            "episodes": plan.episodes, "seed": plan.first_seed // MOST_SEEDS, "score": plan.score,
            "points": len(plan.marks),
            "order": digest(list(recipes), list(grid)),
        }  # fmt: skip
        self.description = describe(described)
        brief = {name: (kind, changed(kind, own)) for name, (kind, own) in recipes.items()}
        self.brief_description = describe(described | {"method": brief}, brief=True)


def _table(keys: Mapping[str, Any], name: str) -> dict[str, Any]:
    if not isinstance(table := keys.get(name, {}), Mapping):
        raise InputError(f"{name} must be a table of names and values, not {table!r}.")
    return dict(table)


def _flag(keys: Mapping[str, Any], name: str, default: bool) -> bool:
    if not isinstance(flag := keys.get(name, default), bool):
        raise InputError(f"{name} must be true or false, not {flag!r}.")
    return flag


def _values(name: str, values: Any) -> list[Any]:
    if name in (*KEYS, "seed") and name != "method":
        raise InputError(f"{name} is a key of the study, so it cannot vary. In a file, put it above [grid].")
    if not isinstance(values, list | tuple | range | np.ndarray) or not len(values):
        raise InputError(f"In the grid, {name} must be a list of one or more values, not {values!r}.")
    return list(values)


def _resolved(name: str, value: Any, world: Any) -> Any:
    """Text as the features that it names, and a table of `start`, `end` and so on as a schedule."""
    if name == "features" and isinstance(value, str):
        return (isinstance(world, Problem) and world.named_features(value)) or methods.parse_features(value)
    if name in RATES and isinstance(value, Mapping):
        return methods.make_learner(valuefit.Schedule, dict(value))
    return value


def _recipes(given: Any) -> dict[str, tuple[type, dict[str, Any]]]:
    """Each method's class and own parameters, by its name in the results."""
    listed = list(given) if isinstance(given, list | tuple) else [given]
    names = [each if isinstance(each, str | type) else type(each) for each in listed]
    names = list(map(label, listed if len(set(names)) < len(names) else names))
    if isinstance(given, Mapping):
        names, listed = list(map(str, given)), list(given.values())
    if not listed or len(set(names)) < len(names):
        raise InputError(f"method must name one or more different methods, not {given!r}.")
    recipes: dict[Any, tuple[type, dict[str, Any]]] = {}
    for name, each in zip(names, listed, strict=True):
        each = methods.learner_class(each) if isinstance(each, str) else each
        if not (hasattr(each, "get_params") and (hasattr(each, "learn") or hasattr(each, "fit"))):
            raise InputError(f"A method is a name, a learner or a learner's class, not {each!r}.")
        recipes[name] = (each, {}) if isinstance(each, type) else (type(each), each.get_params())
    return recipes


def _replayed(kind: type, own: dict[str, Any]) -> tuple[type, dict[str, Any]]:
    return valuefit.Replay, {"learner": methods.make_learner(kind, own)}


def _check_names(recipes: dict[str, Any], fixed: dict[str, Any], grid: dict[str, Any]) -> None:
    taken = list(dict.fromkeys(name for recipe in recipes.values() for name in _taken(*recipe)))
    for name in fixed.keys() - set(taken):
        raise unknown("key", name, dict.fromkeys([*KEYS, *taken]))
    for name in grid.keys() - set(taken):
        raise unknown("parameter in the grid:", name, taken)
    for name in grid.keys() & fixed.keys():
        raise InputError(f"{name} is both in the grid and outside it. Keep one.")


def _source(keys: Mapping[str, Any]) -> Any:
    """The problem as it was given, or the log, read."""
    if ("problem" in keys) == ("log" in keys):
        raise InputError("A study needs either a problem, such as MountainCar-v0, or a log.")
    source = keys.get("problem", keys.get("log"))
    path = isinstance(source, os.PathLike) or (
        isinstance(source, str) and ("log" in keys or source.endswith(_LOG_ENDINGS))
    )
    if isinstance(source, valuefit.Shards) or (path and Path(source).is_dir()):
        raise InputError("A sweep holds its log in memory, so it takes one file, not a folder of shards.")
    if isinstance(source, Transitions) or not (path or "log" in keys):
        if "columns" in keys:
            raise InputError("columns describes a log in a file, and this study has none.")
        return source
    columns, known = _table(keys, "columns"), list(inspect.signature(valuefit.read_log).parameters)[1:]
    for name in columns.keys() - set(known):
        raise unknown("key in columns:", name, known)
    if "state" not in columns:
        raise InputError("A study of a log needs a table, columns, that names its state, its reward and so on.")
    return valuefit.read_log(source, **columns)


def _plan(keys: Mapping[str, Any]) -> Plan:
    source = _source(keys)
    steps, episodes = (checks.whole(name, keys[name]) if name in keys else None for name in ("steps", "episodes"))
    if isinstance(source, Transitions):
        if steps or episodes or "arguments" in keys:
            raise InputError("A study of a log uses all of it, so it takes no steps, episodes or arguments.")
    elif (steps is None) == (episodes is None):
        raise InputError("A study of a problem needs either steps or episodes, the length of a run, and not both.")
    length = steps or episodes or 0
    points = min(checks.whole("points", keys.get("points", 50 if steps else 500)), length)
    checks.number("points", points, 0, 100_000)
    marks = np.array([-(-length * point // points) for point in range(1, points + 1)], dtype=np.int64)
    seed = checks.whole("seed", keys.get("seed", 0), low=0)
    checks.number("seed", seed, 0, 2**40)
    return Plan(source, _table(keys, "arguments"), steps, episodes, seed * MOST_SEEDS, marks)


def _settings(recipes: dict[str, Any], fixed: dict[str, Any], options: dict[str, dict[Any, Any]]) -> list[Setting]:
    """A parameter that only some of the methods take is left out for the others."""
    settings: list[Setting] = []
    builds: dict[tuple[Any, ...], int] = {}
    for method, (kind, own) in recipes.items():
        taken = _taken(kind, own)
        shared = own | {name: value for name, value in fixed.items() if name in taken}
        varied = [name for name in options if name in taken]
        # A user's class may read its rates when it is built.
        adjustable = RATES if kind.__module__.startswith("valuefit.") else ()
        for choice in itertools.product(*(options[name].items() for name in varied)):
            chosen = dict(zip(varied, choice, strict=True))
            build = method, *(_sort(value) if name in adjustable else cell for name, (cell, value) in chosen.items())
            parameters = shared | {name: value for name, (_, value) in chosen.items()}
            cells = {"method": method} | dict.fromkeys(options) | {name: cell for name, (cell, _) in chosen.items()}
            settings.append(Setting(len(settings), kind, parameters, cells, builds.setdefault(build, len(builds))))
    return settings


def _sort(rate: Any) -> type:
    return float if isinstance(rate, numbers.Real) else type(rate)


def _options(name: str, values: list[Any], world: Any) -> dict[Any, Any]:
    """A parameter's values by their cells in the results, which are all of one type."""
    cells = [label(value) for value in values]
    kinds = {type(cell) for cell in cells} - {type(None)}
    if len(kinds) > 1:
        convert = float if kinds == {int, float} else str
        cells = [cell if cell is None else convert(cell) for cell in cells]
    if len(set(cells)) < len(cells):
        raise InputError(f"In the grid, the values of {name} must differ, and so must their names: {cells}.")
    return {cell: _resolved(name, value, world) for cell, value in zip(cells, values, strict=True)}
