"""Reading one stretch of a Parquet shard as transitions, as if it still stood in the whole table."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from valuefit.core.errors import InputError
from valuefit.core.transitions import Transitions
from valuefit.logs.cells import Cells
from valuefit.logs.reader import read_log
from valuefit.logs.tables import read_table

_ROW = "valuefit row number"
_SETTINGS = ("ends", "categorical", "time_format", "decimal")


def listed(names: Any) -> list[str]:
    return [] if names is None else [names] if isinstance(names, str) else list(names)


def columns_read(columns: dict[str, Any]) -> list[str]:
    """The names among `read_log`'s arguments."""
    return list(dict.fromkeys(name for key, names in columns.items() if key not in _SETTINGS for name in listed(names)))


@dataclasses.dataclass(frozen=True)
class Stretch:
    """`rows` rows of a file from `first` on. `names` maps the columns asked for to the file's own."""

    path: Path
    first: int
    rows: int
    names: dict[str, str]

    def __str__(self) -> str:
        return f"{self.path}" + (f", from its row {self.first:,} on" if self.first else "")

    def frame(self, most: int | None = None) -> pl.DataFrame:
        try:
            scan = pl.scan_parquet(self.path, glob=False, hive_partitioning=False).slice(self.first, most or self.rows)
            frame = scan.select(pl.col(own).alias(name) for name, own in self.names.items()).collect()
        except (OSError, pl.exceptions.PolarsError) as error:
            raise InputError(f"Cannot read {self}: {error}. Every worker must see it at that path.") from None
        if len(frame) != (most or self.rows):
            raise InputError(f"{self.path} has changed while it was being read.")
        return frame.with_columns(pl.col(pl.Categorical, pl.Enum).cast(pl.String))


@dataclasses.dataclass(frozen=True)
class Shard:
    """A stretch, with `read_log`'s arguments. If `linked`, a row's meaning or use depends on its episode's next row."""

    stretch: Stretch
    after: Stretch | None
    columns: dict[str, Any]
    linked: bool

    def apply(self, function: Callable[[Transitions], Any]) -> Any:
        data = self.transitions(self.stretch.frame())
        try:
            return function(data)
        except InputError as error:
            raise InputError(f"{self.stretch}: {error}") from None

    def episodes(self, frame: pl.DataFrame) -> np.ndarray:
        """An integer for each row's episode, the same in every shard."""
        names = listed(self.columns.get("episode"))
        if not names:
            return np.zeros(len(frame), dtype=np.int64)
        if len(names) == 1 and frame[names[0]].dtype.is_integer():
            return frame[names[0]].cast(pl.Int64, wrap_numerical=True).fill_null(0).to_numpy()
        return frame.select(pl.col(names).cast(pl.String)).hash_rows().to_numpy().view(np.int64)

    def flagged(self, frame: pl.DataFrame, *keys: str) -> np.ndarray:
        """The rows in which any of these columns is true."""
        flags = np.zeros(len(frame), dtype=bool)
        for name in filter(None, map(self.columns.get, keys)):
            flags |= Cells(read_table(frame.select(name, pl.int_range(pl.len()).alias(_ROW)), [name])).flags(name)
        return flags

    def lookahead(self, frame: pl.DataFrame) -> pl.DataFrame | None:
        """The next stretch's first row, if it goes on with this one's last episode."""
        if not self.linked or self.after is None or self.flagged(frame[-1], "terminated", "truncated")[0]:
            return None
        if not (self.columns.get("episode") or self.columns.get("next_state")) and self.after.first == 0:
            raise InputError(
                f"Does the first row of {self.after} follow the last of {self.stretch.path}? "
                "Name the episode column (episode=) or the next state's (next_state=)."
            )
        row = self.after.frame(1)
        return row if self.episodes(row)[0] == self.episodes(frame[-1])[0] else None

    def transitions(self, frame: pl.DataFrame) -> Transitions:
        if not self.linked:
            return self._read(frame, self.columns)
        rows, ahead = len(frame), self.lookahead(frame)
        if ahead is not None:
            frame = pl.concat([frame, ahead], how="vertical_relaxed")
        # The log comes back sorted and thinned out, so each row's number rides along as one more signal.
        key = "reward" if self.columns.get("cost") is None else "cost"
        log = self._read(frame.with_row_index(_ROW), self.columns | {key: [*listed(self.columns.get(key)), _ROW]})
        row, signals = np.abs(log.reward[:, -1]).astype(np.int64), log.reward[:, :-1]
        log.reward = signals[:, 0] if signals.shape[1] == 1 else signals
        episodes = self.episodes(frame)
        log.episode = episodes[row]
        if ahead is not None and not self.columns.get("next_state") and not self.flagged(ahead, "truncated")[0]:
            log.truncated[row == rows - 1] = False
        # Episodes that cross an edge must stand at that edge for their sums to join.
        place = np.select([row == rows, log.episode == episodes[0], log.episode == episodes[rows - 1]], [3, 0, 2], 1)
        kept = len(row) - int((row == rows).sum())
        return log[slice(kept) if (np.diff(place) >= 0).all() else np.argsort(place, kind="stable")[:kept]]

    def _read(self, frame: pl.DataFrame, columns: dict[str, Any]) -> Transitions:
        try:
            return read_log(frame, **columns)
        except InputError as error:
            raise InputError(f"{self.stretch}: {str(error).removeprefix('The data frame: ')}") from None
