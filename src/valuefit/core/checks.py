"""Checks at the edge, so that no kernel sees bad input."""

import math
import numbers
from decimal import Decimal
from typing import Any

import numpy as np

from valuefit.core.arrays import Flags, Floats
from valuefit.core.errors import InputError

MOST_WEIGHTS = 2**27
"""A model's size limit: 1 GiB of weights, and 2.5 GiB with traces."""


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    """`value` as a finite float from `low` to `high`."""
    if isinstance(value, numbers.Real) and math.isfinite(value) and low <= float(value) <= high:
        return float(value)
    limits = f" from {low:g} to {high:g}" if high < math.inf else f" of {low:g} or more" * (low > -math.inf)
    raise InputError(f"{name} must be a finite number{limits}, not {value!r}.")


def positive(name: str, value: Any) -> float:
    """`value` as a finite float above zero."""
    if number(name, value) <= 0:
        raise InputError(f"{name} must be above 0, not {value!r}.")
    return float(value)


def whole(name: str, value: Any, low: int = 1) -> int:
    """`value` as an integer of at least `low`. A float such as 1e6 is accepted."""
    real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if real and low <= value < 2**63 and value == int(value):
        return int(value)
    raise InputError(f"{name} must be a whole number of {low} or more, not {value!r}.")


def floats(name: str, values: Any) -> Floats:
    """`values` as a contiguous array of floats, copied only if need be."""
    try:
        if np.iscomplexobj(values):
            raise TypeError("they are complex")
        return np.asarray(values, dtype=np.float64, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be numbers in rows of one length: {error}.") from None


def finite(name: str, values: Any) -> Floats:
    """`values` as floats, with the first row that holds NaN or infinity named."""
    array = floats(name, values)
    if not (is_finite := np.isfinite(array)).all():
        place = tuple(np.argwhere(~is_finite)[0])
        row = f" in row {place[0]}" if place else ""
        shown = "NaN" if np.isnan(array[place]) else array[place]
        raise InputError(f"{name} is {shown}{row}; it must be a finite number.")
    return array


def flags(name: str, values: Any) -> Flags:
    """`values` as booleans. Only true, false, 0 and 1 are accepted."""
    if not (isinstance(values, np.ndarray) and values.dtype == bool):
        values = floats(name, values)
        if (wrong := np.argwhere(np.atleast_1d((values != 0) & (values != 1)))).size:
            raise InputError(f"{name} must be true or false, but row {wrong[0][0]} is neither.")
    return np.asarray(values, dtype=bool, order="C")


def masks(name: str, values: Any, rows: int, actions: int) -> Flags:
    """One row of allowed actions for each state. A single mask serves every row."""
    mask = flags(name, values)
    if mask.shape not in ((actions,), (rows, actions)):
        raise InputError(f"{name} must have shape ({rows}, {actions}), a flag an action, not {mask.shape}.")
    return mask if mask.ndim == 2 else np.tile(mask, (rows, 1))


def fits_in_memory(what: str, count: int, remedy: str) -> int:
    """`count`, unless that many weights are past the limit."""
    if count > MOST_WEIGHTS:
        shown = f"{count:,}" if count < 10**18 else f"{Decimal(count):.2e}"
        raise InputError(f"{what} is too large for memory: {shown}, past the limit of {MOST_WEIGHTS:,}. {remedy}")
    return count
