"""Putting parts back as they were, in a few microseconds, so that many runs can share one built learner."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from valuefit.core.jit.links import Link
from valuefit.core.jit.parts import Part


def _within(part: Part) -> Iterator[Part]:
    """A part and all that it holds. What lies behind a link keeps nothing from one call to the next."""
    if not isinstance(part, Link):
        yield part
        for held in part._held.values():
            if isinstance(held, Part):
                yield from _within(held)


def same(first: Any, second: Any) -> bool:
    """Whether two snapshots hold the same numbers."""
    if isinstance(first, dict):
        return first.keys() == second.keys() and all(same(first[name], second[name]) for name in first)
    return bool(np.array_equal(first, second))


class Rewinder:
    """Remembers a part's numbers and arrays as they are now, apart from the `scratch` arrays.

    This is `Part.restore` with every lookup done beforehand. An array that Python later replaces, to make room,
    counts as scratch from then on.
    """

    def __init__(self, root: Part, scratch: tuple[np.ndarray, ...] = ()) -> None:
        self._parts = list({id(part): part for part in _within(root)}.values())
        self._slots = [part._memory.data.cast("B") for part in self._parts]
        held = (each for part in self._parts for each in part._held.values())
        arrays = {
            id(each): each for each in held if isinstance(each, np.ndarray) and each.size and each.flags.writeable
        }
        for each in scratch:
            del arrays[id(each)]
        views = [each.data.cast("B") for each in arrays.values()]
        # NumPy lets other threads run while it copies, which pays only for a large array.
        self._small = [(view, bytes(view)) for view in views if len(view) <= 2**18]
        large = (np.asarray(view) for view in views if len(view) > 2**18)
        self._large = [(each, each.copy() if each.any() else np.uint8(0)) for each in large]
        self.note_numbers()

    def note_numbers(self) -> None:
        """Remember the numbers afresh, and which arrays the parts hold, but not what is in those."""
        self._numbers = [(slots, bytes(slots)) for slots in self._slots]

    def note_room(self, part: Part) -> None:
        """Keep the arrays that a part holds now, in place of those that it held."""
        place = next(i for i, each in enumerate(self._parts) if each is part)
        slots, before = self._numbers[place]
        numbers = bytearray(before)
        for name, held in part._held.items():
            start = 8 * part._declared[name][0]
            if isinstance(held, np.ndarray):
                end = start + 8 * (1 + held.ndim)
                numbers[start:end] = slots[start:end]
        self._numbers[place] = slots, bytes(numbers)

    def rewind(self) -> None:
        for view, content in self._numbers:
            view[:] = content
        for view, content in self._small:
            view[:] = content
        for array, copied in self._large:
            array[...] = copied
