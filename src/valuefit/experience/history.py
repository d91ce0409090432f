"""The learning curve."""

from typing import Any

import numpy as np

from valuefit.core.archive import Saved
from valuefit.problems.world import World

_COLUMNS = {"returns": np.float64, "lengths": np.int64, "ended_at": np.int64, "terminated": np.bool_}


class History(Saved):
    """An entry for each finished episode.

    `returns` are undiscounted, and are costs if the problem declares costs. `ended_at` counts steps from the
    start of learning. `terminated` is false where the episode was cut.
    """

    def __init__(self) -> None:
        self.count = 0
        self.columns: dict[str, Any] = {name: np.zeros(0, dtype) for name, dtype in _COLUMNS.items()}

    returns = property(lambda self: self.columns["returns"][: self.count])
    lengths = property(lambda self: self.columns["lengths"][: self.count])
    ended_at = property(lambda self: self.columns["ended_at"][: self.count])
    terminated = property(lambda self: self.columns["terminated"][: self.count])

    def __len__(self) -> int:
        return self.count

    def __repr__(self) -> str:
        return f"History({self.count:,} episodes)"

    def __getstate__(self) -> dict[str, Any]:
        return {"count": self.count, "columns": {name: getattr(self, name) for name in _COLUMNS}}

    def take(self, world: World) -> None:
        """Move the episodes that a world has finished to the end."""
        self._append({name: getattr(world, name)[: world.finished] for name in _COLUMNS})
        world.finished = 0

    def extend(self, other: "History", first: int, steps_before: int) -> None:
        """Add another run's episodes from number `first` on."""
        added = {name: getattr(other, name)[first:] for name in _COLUMNS}
        self._append(added | {"ended_at": added["ended_at"] + steps_before})

    def _append(self, added: dict[str, Any]) -> None:
        start, end = self.count, self.count + len(added["returns"])
        for name, column in self.columns.items():
            if end > len(column):
                column = self.columns[name] = np.concatenate([column, np.zeros(end, column.dtype)])
            column[start:end] = added[name]
        self.count = end
