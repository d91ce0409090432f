"""The finite set of actions, in the user's own terms."""

import functools
import numbers
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from valuefit.core import checks, labels
from valuefit.core.archive import Saved
from valuefit.core.arrays import Ints
from valuefit.core.errors import InputError

MOST_ACTIONS = 100_000


class ActionSpace(Saved):
    """`values[i]` is action number i: a number, a text or an array. Kernels see only i."""

    values: np.ndarray

    def __init__(self, values: Any) -> None:
        if isinstance(values, ActionSpace):
            values = values.values
        if isinstance(values, numbers.Real):
            values = range(checks.whole("actions", values))
        if isinstance(values, str) or not hasattr(values, "__len__") or not 0 < len(values) <= MOST_ACTIONS:
            raise InputError(f"actions must be a count or a list of 1 to {MOST_ACTIONS:,} labels, not {values!r}.")
        self.values = labels.as_array("actions", values)
        if len(self._numbers) < len(self.values):
            raise InputError(f"actions must all differ, but they are {values!r}.")

    def _opened(self, supplied: dict[str, object]) -> None:
        ActionSpace(self.values)

    @classmethod
    def of(cls, *batches: Any) -> "ActionSpace":
        """The actions that occur in batches of them."""
        taken = np.concatenate([labels.as_array("action", batch) for batch in batches])
        if taken.ndim == 2 and taken.shape[1] == 1 and taken.dtype.kind != "f":
            taken = taken[:, 0]
        if taken.dtype.kind == "f":
            checks.finite("action", taken)
        found = np.unique(taken, axis=0) if taken.ndim > 1 else labels.distinct(taken)
        if len(found) > MOST_ACTIONS:
            raise InputError(f"action takes {len(found):,} values. Round it to a few before learning.")
        return cls(found)

    def __len__(self) -> int:
        return len(self.values)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ActionSpace) and self.values.tolist() == other.values.tolist()

    @property
    def numbers(self) -> dict[Any, int]:
        """Each action's number, by its label."""
        return self._numbers

    @functools.cached_property
    def _numbers(self) -> dict[Any, int]:
        return {self._key(value): number for number, value in enumerate(self.values)}

    @functools.cached_property
    def _listed(self) -> list[Any]:
        return self.values.tolist()

    def _key(self, action: Any) -> Any:
        if self.values.ndim == 1:
            return action
        return np.asarray(action, dtype=self.values.dtype).tobytes()

    @property
    def label(self) -> Callable[[int], Any]:
        """The function from an action's number to the action as users and environments take it."""
        return self._listed.__getitem__ if self.values.ndim == 1 else lambda number: self.values[number].copy()

    def number(self, action: Any, name: str = "action") -> int:
        """The number of one action."""
        try:
            return self._numbers[self._key(action)]
        except (KeyError, TypeError, ValueError):
            return int(self.encode([action], name)[0])

    def encode(self, actions: Any, name: str = "action") -> Ints:
        """The numbers of a batch of actions."""
        array = labels.as_array(name, actions)
        if array.ndim == 0 or array.size != len(array) * self.values[:1].size:
            raise InputError(f"{name} has shape {array.shape}, but one action has shape {self.values.shape[1:]}.")
        if self.values.ndim == 1:
            counted = array.dtype.kind in "iu" and self._listed == list(range(len(self)))
            if counted and array.size and array.min() >= 0 and array.max() < len(self):
                return np.ascontiguousarray(array.ravel(), dtype=np.int64)
            return labels.codes(name, array.ravel(), self._listed)
        unique, inverse = np.unique(array.reshape(len(array), -1), axis=0, return_inverse=True)
        found = np.array([self._numbers.get(self._key(row), -1) for row in unique], dtype=np.int64)[inverse.ravel()]
        if (wrong := np.flatnonzero(found < 0)).size:
            raise InputError(f"{name} is {array[wrong[0]]} in row {wrong[0]}, which is not on the grid of actions.")
        return found


ActionsLike: TypeAlias = int | Sequence[Any] | np.ndarray | ActionSpace
"""A count of actions, or their labels."""
