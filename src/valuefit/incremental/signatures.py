"""Constructors that add a few arguments to their parent's."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


def extends(parent: type) -> Callable[[Function], Function]:
    """Show the parent's arguments in place of `**settings`, for `help`, `get_params` and scikit-learn's `clone`."""

    def mark(constructor: Function) -> Function:
        own = inspect.signature(constructor)
        merged = {**inspect.signature(parent.__init__).parameters, **own.parameters}  # type: ignore[misc]
        named = [each for each in merged.values() if each.kind is not each.VAR_KEYWORD]
        constructor.__signature__ = own.replace(parameters=named)  # type: ignore[attr-defined]
        return constructor

    return mark
