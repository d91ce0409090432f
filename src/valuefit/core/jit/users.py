"""A user's own functions: compiling them, and telling from a few outputs whether two are the same."""

import warnings
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from valuefit.core.arrays import Floats, Matrix
from valuefit.core.jit import lowering
from valuefit.core.jit.parts import Part
from valuefit.core.states import StateSpace

Function = Callable[..., Any]
FORMS: dict[str, Callable[[Floats], Floats | float]] = {
    "array": lambda state: state.copy(),
    "integer": lambda state: int(state[0]),
    "float": lambda state: float(state[0]),
}
"""The ways in which a function may want a state."""
_PROBES = 5


def compiled(function: Function) -> Function:
    """The function for compiled code to call: bounds checked, and never cached on disk."""
    return numba.njit(boundscheck=True, error_model="numpy")(getattr(function, "py_func", function))


def _guarded_run(self: Any, argument: Part) -> bool:
    try:
        return self.attempt(argument)
    except Exception:  # Python runs it again, to report the cause
        return False


def part_class(base: type[Part], **methods: Function) -> type[Part]:
    """A subclass whose methods call a user's compiled code. Its `run` is `attempt`, or false if that raises."""
    for method in (*methods.values(), _guarded_run):
        if method not in vars(base).values():
            method.options = lowering.options(allocates=True)  # type: ignore[attr-defined]
    return type(f"Users{base.__name__}", (base,), {"cacheable": False, "run": _guarded_run, **methods})


def verified(make: Callable[[], type[Part]], agrees: Callable[[type[Part]], bool]) -> type[Part] | None:
    """The class that `make` gives, or None if Numba cannot compile it or it then disagrees with Python."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return kind if agrees(kind := make()) else None
    except Exception:  # Numba refuses code with many kinds of error
        return None


def probes(space: StateSpace, sample: Matrix | None) -> Matrix:
    """A few states, spread over the sample, at which to try a function."""
    if sample is None:
        return np.clip(np.zeros((1, space.dimension)), space.low, space.high)
    return sample[np.unique(np.linspace(0, sample.shape[0] - 1, _PROBES).astype(int))]


def same_outputs(found: Floats, expected: Floats) -> bool:
    return found.shape == expected.shape and np.allclose(found, expected, rtol=1e-7, atol=1e-12)
