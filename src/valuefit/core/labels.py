"""Turning users' labels into integers."""

from typing import Any

import numpy as np

from valuefit.core.arrays import Ints
from valuefit.core.errors import InputError


def as_array(name: str, values: Any) -> np.ndarray:
    """`values` as an array in which numbers stay numbers, even beside text."""
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"{name} must be rows of one length: {error}") from None
    return np.array(values, dtype=object) if array.dtype.kind in "US" else array


def distinct(values: np.ndarray) -> list[Any]:
    """The distinct labels in order, numbers before text. A missing value is not a label."""
    found = set(values.tolist()) if values.dtype == object else np.unique(values).tolist()
    present = (label for label in found if label is not None and label == label)
    return sorted(present, key=lambda label: (isinstance(label, str), label))


def codes(name: str, values: np.ndarray, known: list[Any]) -> Ints:
    """Each value's position in `known`."""
    position = {label: index for index, label in enumerate(known)}
    if values.dtype == object:
        found = np.array([position.get(value, -1) for value in values.tolist()], dtype=np.int64)
    else:
        unique, inverse = np.unique(values, return_inverse=True)
        found = np.array([position.get(value, -1) for value in unique.tolist()], dtype=np.int64)[inverse]
    if (wrong := np.flatnonzero(found < 0)).size:
        shown = ", ".join(map(repr, known[:12])) + (", ..." if len(known) > 12 else "")
        value = values[wrong[:1]].tolist()[0]
        raise InputError(f"{name} is {value!r} in row {wrong[0]}, which is not one of {shown}.")
    return found
