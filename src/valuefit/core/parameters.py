"""Objects that are described by their constructor's arguments, as in scikit-learn."""

import copy
import functools
import inspect
from collections.abc import Callable
from typing import Any, Self

from valuefit.core.errors import unknown


def _parameters_of(kind: type) -> dict[str, inspect.Parameter]:
    """A class's arguments by name. A constructor that takes `**others` is taken to pass them to its parent's."""
    found: dict[str, inspect.Parameter] = {}
    for owner in kind.__mro__[:-1]:
        if "__init__" in vars(owner):
            _, *taken = inspect.signature(vars(owner)["__init__"]).parameters.values()
            named = [each for each in taken if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
            found |= {each.name: each for each in named if each.name not in found}
            if all(each.kind != each.VAR_KEYWORD for each in taken):
                break
    return found


parameters_of: Callable[[type], dict[str, inspect.Parameter]] = functools.cache(_parameters_of)


class Parameterized:
    """A subclass keeps each argument under its own name, as a dataclass does.

    An attribute that starts with an underscore is a cache. It is left out of a deep copy, a pickle and a model file.
    """

    def get_params(self, deep: bool = False) -> dict[str, Any]:
        """The constructor's arguments. With `deep`, also those of each argument, as in `features__tilings`."""
        own = {name: getattr(self, name) for name in parameters_of(type(self))}
        for name, value in list(own.items()) if deep else ():
            if hasattr(value, "get_params") and not isinstance(value, type):
                own |= {f"{name}__{inner}": each for inner, each in value.get_params(deep=True).items()}
        return own

    def set_params(self, **parameters: Any) -> Self:
        """Change arguments, nested ones too. A nested object is copied first, since others may share it."""
        vars(self).update(self._changes(parameters))
        return self

    def _changes(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """The new value of each argument that these parameters touch."""
        own, nested = self.get_params(), {}  # type: ignore[var-annotated]
        changes = {name: value for name, value in parameters.items() if "__" not in name}
        for key, value in parameters.items():
            name, _, inner = key.partition("__")
            if name not in own or (inner and not hasattr((own | changes)[name], "set_params")):
                raise unknown(f"parameter of {type(self).__name__}:", key, self.get_params(deep=True))
            if inner:
                nested.setdefault(name, {})[inner] = value
        for name, inner_changes in nested.items():
            changes[name] = copy.deepcopy((own | changes)[name]).set_params(**inner_changes)
        return changes

    def _blank(self) -> Self:
        """A new object with the same arguments, which has learned nothing."""
        return type(self)(**self.get_params())

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def __repr__(self) -> str:
        defaults = parameters_of(type(self))
        shown = {name: repr(value) for name, value in self.get_params().items()}
        given = [f"{name}={text}" for name, text in shown.items() if text != repr(defaults[name].default)]
        return f"{type(self).__name__}({', '.join(given)})"
