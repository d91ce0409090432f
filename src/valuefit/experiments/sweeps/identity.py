"""Describing a study's values, so that another process can tell whether a study is the same one."""

import functools
import hashlib
import inspect
import re
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from valuefit.core.jit.compiling import digest
from valuefit.core.parameters import parameters_of
from valuefit.core.states import is_sparse
from valuefit.core.transitions import Transitions

_PLAIN = (type(None), bool, int, float, str)
_OURS = ("valuefit", "builtins", "numpy", "numba", "gymnasium", "sklearn", "scipy")


def label(value: Any) -> Any:
    """A value as a cell of a table: itself if it is a number or text, and otherwise its name."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, _PLAIN):
        return value
    return getattr(value, "__name__", None) or re.sub(r" at 0x\w+", "", repr(value))


def agree(noted: Any, full: Any, brief: Any) -> bool:
    """Whether a description that was noted earlier is of the value that now has these two.

    An argument that valuefit has gained since then does not count, so long as it is left at its default.
    """
    if isinstance(noted, dict) and isinstance(full, dict):
        inner = (agree(each, full[name], brief.get(name, full[name])) for name, each in noted.items())
        return brief.keys() <= noted.keys() <= full.keys() and all(inner)
    if isinstance(noted, list) and isinstance(full, list):
        return len(noted) == len(full) and all(map(agree, noted, full, brief))
    return bool(noted == full)


def changed(kind: type, values: dict[str, Any]) -> dict[str, Any]:
    """The values that are not the class's own defaults."""
    defaults = {name: each.default for name, each in parameters_of(kind).items()}
    return {name: each for name, each in values.items() if each is not defaults.get(name, getattr(kind, name, ...))}


def describe(value: Any, brief: bool = False, above: tuple[int, ...] = ()) -> Any:
    """JSON that differs when the value does. Arrays and a user's code are given as digests. `brief` omits defaults."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, _PLAIN):
        return value if value == value else "nan"
    if id(value) in above:
        return "itself"
    inner = functools.partial(describe, brief=brief, above=(*above, id(value)))
    value = getattr(value, "py_func", value)
    match value:
        case list() | tuple() | range():
            return [inner(each) for each in value]
        case set() | frozenset():
            return sorted(map(repr, value))
        case dict():
            return {str(key): inner(each) for key, each in value.items()}
        case np.ndarray() if value.dtype == object:
            return digest(inner(value.tolist()))
        case np.ndarray():
            content = hashlib.blake2b(np.ascontiguousarray(value).view(np.uint8).data, digest_size=10).hexdigest()
            return f"array{value.shape} {content}"
        case functools.partial():
            return inner([value.func, value.args, value.keywords])
        case types.MethodType():
            return inner([value.__func__, value.__self__])
        case type() | types.FunctionType():
            known = value.__module__.partition(".")[0] in _OURS
            return value.__qualname__ + ("" if known else f" {digest(inner(list(_code_of(value)), brief=False))}")
        case types.CodeType():
            return inner([value.co_code.hex(), value.co_names, value.co_consts])
        case Transitions():
            return f"{value!r} {digest(inner(_logged(value)))}"
    if is_sparse(value):
        return inner([value.shape, value.tocsr().indptr, value.tocsr().indices, value.tocsr().data])
    if hasattr(value, "observation_space"):
        plain = {name: each for name, each in _public(value).items() if isinstance(each, _PLAIN)}
        return inner([type(value), plain, vars(value).get("env"), getattr(vars(value).get("spec"), "kwargs", None)])
    if isinstance(value, types.ModuleType) or not hasattr(value, "__dict__"):
        return label(value)
    ours = brief and type(value).__module__.startswith("valuefit.")
    return {inner(type(value)): inner(changed(type(value), _public(value)) if ours else _public(value))}


def _logged(data: Transitions) -> dict[str, Any]:
    """Saved folders hold a digest of this, so it must not change when a class gains an attribute."""

    def picked(value: object, names: str) -> dict[str, Any]:
        return {name: getattr(value, name) for name in names.split()}

    states = {"StateSpace": picked(data.states, "low high discrete shape names labels layout")}
    actions = data.actions and {"ActionSpace": picked(data.actions, "values")}
    coded = {"Coded": picked(data.coded, "state next_state action next_action")}
    columns = picked(data, "costs reward terminated truncated episode behavior_probability ratio")
    return columns | {"states": states, "actions": actions, "coded": coded} | picked(data, "allowed next_allowed")


def _public(value: Any) -> dict[str, Any]:
    return {name: each for name, each in vars(value).items() if not name.startswith("_")}


def _code_of(owner: Any) -> Iterator[Any]:
    """A class's or a function's code, with the functions, classes and constants that it names."""
    if isinstance(owner, type):
        yield from owner.__bases__
        for name, member in vars(owner).items():
            member = getattr(member, "__func__", member)
            if inspect.isfunction(member) or (isinstance(member, (*_PLAIN, tuple)) and not name.startswith("_")):
                yield member
        return
    yield from (owner.__code__, owner.__defaults__, owner.__kwdefaults__)
    named = [owner.__globals__.get(name) for name in _names(owner.__code__)]
    for each in [*named, *(cell.cell_contents for cell in owner.__closure__ or ())]:
        each = getattr(each, "py_func", each)
        if isinstance(each, type | types.FunctionType):
            yield each if each.__module__ == owner.__module__ else each.__qualname__
        elif isinstance(each, (*_PLAIN, tuple, np.ndarray)):
            yield each


def _names(code: types.CodeType) -> list[str]:
    nested = (name for each in code.co_consts if isinstance(each, types.CodeType) for name in _names(each))
    return [*code.co_names, *nested]
