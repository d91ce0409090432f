"""The learning curve."""

import numpy as np

from valuefit.core.archive import Saved
from valuefit.core.arrays import Flags, Floats, Ints
from valuefit.problems.world import World

_COLUMNS = {"returns": np.float64, "lengths": np.int64, "ended_at": np.int64, "terminated": np.bool_}


class History(Saved):
    """An entry for each finished episode.

    `returns` are undiscounted, and are costs if the problem declares costs. `ended_at` counts steps from the
    start of learning. `terminated` is false where the episode was cut.
    """

    returns: Floats
    lengths: Ints
    ended_at: Ints
    terminated: Flags

    def __init__(self) -> None:
        vars(self).update({name: np.zeros(0, dtype) for name, dtype in _COLUMNS.items()})

    def __len__(self) -> int:
        return len(self.returns)

    def __repr__(self) -> str:
        return f"History({len(self):,} episodes)"

    def take(self, world: World) -> None:
        """Move the episodes that a world has finished to the end."""
        self._append({name: getattr(world, name)[: world.finished] for name in _COLUMNS})
        world.finished = 0

    def extend(self, other: "History", first: int, steps_before: int) -> None:
        """Add another run's episodes from number `first` on."""
        added = {name: getattr(other, name)[first:] for name in _COLUMNS}
        self._append(added | {"ended_at": added["ended_at"] + steps_before})

    def _append(self, added: dict[str, np.ndarray]) -> None:
        """Each column is the first part of a longer array, so that adding to it seldom copies it."""
        start, end = len(self), len(self) + len(added["returns"])
        room = vars(self).setdefault("_room", {})
        for name, more in added.items():
            if name not in room or end > len(room[name]):
                room[name] = np.empty(start + end, more.dtype)
                room[name][:start] = getattr(self, name)
            room[name][start:end] = more
            setattr(self, name, room[name][:end])
