"""A log that is larger than memory: a folder of Parquet files, read a stretch at a time where the workers are."""

import contextlib
import functools
import inspect
import itertools
import math
import operator
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from valuefit.core import executors
from valuefit.core.errors import InputError, unknown
from valuefit.core.files import PathLike
from valuefit.logs import shard_survey
from valuefit.logs.reader import read_log
from valuefit.logs.shard_reader import Shard, Stretch, columns_read, listed
from valuefit.logs.sources import Source
from valuefit.logs.tables import plain

CELLS_AT_ONCE = 6_000_000
"""A longer file is read in stretches of at most this many cells."""
_CELLS_OF_OUR_OWN = 4
"""What reading adds to each row, in flags and indices."""
_MOST_THREADS = 4
"""By default, as each holds a stretch in memory."""
_TASKS_A_WORKER, _FEWEST_TASKS = 4, 400
_SAMPLED_STATES = 2000
_USUAL = (
    "state", "next_state", "action", "reward", "cost", "terminated", "truncated", "episode", "behavior_probability",
    "probability", "allowed", "next_allowed",
)  # fmt: skip


class Shards:
    """The Parquet files in a folder and below it, as one table in the order of their names, for a learner's `fit`.

    `columns` are the arguments of `read_log`. With no `state`, columns are found by their usual names, such as `state`
    or `state_0`, `state_1`. Work runs on `workers` threads, or on `scheduler`: a Dask scheduler's address, a Dask
    client or any executor. `client` and `executor` are other names for that.
    """

    def __init__(
        self,
        folder: PathLike,
        *,
        scheduler: Any = None,
        client: Any = None,
        executor: Any = None,
        workers: int | None = None,
        **columns: Any,
    ) -> None:
        known = list(inspect.signature(read_log).parameters)[1:]
        for name in columns.keys() - set(known):
            raise unknown("argument", name, [*known, "scheduler", "workers"])
        places = [each for each in (scheduler, client, executor) if each is not None]
        if len(places) > 1:
            raise InputError("Give one of scheduler, client and executor.")
        self.folder, self.workers, self.scheduler = Path(folder), workers, next(iter(places), None)
        self.columns = {key: names for key, names in columns.items() if names is not None}

    def __repr__(self) -> str:
        return f"Shards({str(self.folder)!r})"

    def files(self) -> list[Path]:
        """Numbers in names count as numbers, so part-2 comes before part-10. Hidden files are left out."""
        found = [self.folder] if self.folder.is_file() else self.folder.rglob("*")
        found = [
            path.absolute()
            for path in found
            if path.suffix.lower() in (".parquet", ".pq")
            and path.is_file()
            and not any(part[0] == "." or part == "_temporary" for part in path.relative_to(self.folder).parts)
        ]
        if not found:
            raise InputError(f"There are no Parquet files in {self.folder}. Read any other log with vf.read_log.")
        return sorted(found, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path)))

    def plan(self, ordered: bool = False) -> list[Shard]:
        """The stretches to read, from the files' footers alone."""
        footers = {path: _footer(path) for path in self.files()}
        footers = {path: footer for path, footer in footers.items() if footer[1]}
        if not footers:
            raise InputError(f"There are no transitions to learn from: the files in {self.folder} are empty.")
        columns = self.columns
        if "state" not in columns:
            columns = _usual_columns(next(iter(footers.values()))[0], columns)
        linked, wanted, stretches = _linked(columns) or ordered, columns_read(columns), []
        for path, (names, rows) in footers.items():
            own = {name: _own_name(path, name, names) for name in wanted}
            count = math.ceil(rows * (len(wanted) + _CELLS_OF_OUR_OWN) / CELLS_AT_ONCE)
            bounds = [rows * k // count for k in range(count + 1)]
            stretches += [Stretch(path, first, end - first, own) for first, end in itertools.pairwise(bounds)]
        return [Shard(*pair, columns, linked) for pair in itertools.zip_longest(stretches, stretches[1:])]

    @contextlib.contextmanager
    def opened(self, ordered: bool = False) -> Iterator[Source]:
        """Connect, and survey the shards. `ordered` says that the learner follows episodes from row to row."""
        shards = self.plan(ordered)
        workers = min(executors.cores(), _MOST_THREADS) if self.workers is None else self.workers
        with executors.executor_for(self.scheduler, workers) as executor, executors.one_blas_thread():
            count = task_count(len(shards), executors.capacity(executor))
            tasks = [shards[len(shards) * k // count : len(shards) * (k + 1) // count] for k in range(count)]

            def each_task(worker: Callable[..., Any], function: Callable[..., Any]) -> Iterator[Any]:
                return executors.in_order(executor, functools.partial(worker, function), tasks)

            def each_shard(function: Callable[[Shard], Any]) -> Iterator[Any]:
                return itertools.chain.from_iterable(each_task(_listed, function))

            surveys = list(each_shard(functools.partial(shard_survey.survey, _SAMPLED_STATES // len(shards) + 1)))
            if ends := [each.ends for each in surveys if each.ends is not None]:
                shard_survey.check_episodes(shards, ends, each_shard, ordered)
            states = shard_survey.united_states(surveys)
            yield Source(
                states=states,
                actions=shard_survey.united_actions(surveys),
                costs="cost" in shards[0].columns,
                rows=sum(each.rows for each in surveys),
                signals=surveys[0].signals,
                sample=np.concatenate([states.recode(each.sample, each.states) for each in surveys]),
                each=functools.partial(each_task, _added),
            )


def task_count(stretches: int, workers: int) -> int:
    """Very many stretches share tasks, as one scheduler hands out every task and one client adds every result."""
    return min(stretches, max(_FEWEST_TASKS, _TASKS_A_WORKER * workers))


def _listed(function: Callable[[Shard], Any], shards: list[Shard]) -> list[Any]:
    return list(map(function, shards))


def _added(function: Callable[[Any], Any], shards: list[Shard]) -> Any:
    with np.errstate(over="ignore", invalid="ignore"):  # learners check their totals
        return functools.reduce(operator.add, (shard.apply(function) for shard in shards))


def _footer(path: Path) -> tuple[list[str], int]:
    """A file's columns, and how many rows it has."""
    try:
        scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        return scan.collect_schema().names(), scan.select(pl.len()).collect().item()
    except (OSError, pl.exceptions.PolarsError) as error:
        raise InputError(f"Cannot read {path}: {error}") from None


def _own_name(path: Path, name: str, names: list[str]) -> str:
    found = [name] if name in names else [each for each in names if plain(each) == plain(name)]
    if len(found) != 1:
        raise InputError(f"{path}: {unknown('column', name, names)}")
    return found[0]


def _usual_columns(names: list[str], given: dict[str, Any]) -> dict[str, Any]:
    columns: dict[str, Any] = {}
    for key in _USUAL:
        several = key in ("state", "next_state", "allowed", "next_allowed")
        numbered = [name for name in names if several and re.fullmatch(rf"{key}[_\[]?\d+\]?", name)]
        if key in names or numbered:
            columns[key] = key if key in names else numbered
    if "state" not in columns:
        raise InputError(f"Name the shards' columns, as in vf.Shards(folder, state=..., reward=...). They are {names}.")
    if given.keys() & {"reward", "cost"}:
        columns = {key: value for key, value in columns.items() if key not in ("reward", "cost")}
    return columns | given


def _linked(columns: dict[str, Any]) -> bool:
    """Whether what a row means depends on its episode's next row. One that depends on any other row is refused."""
    if not listed(columns.get("next_state")):
        return True
    if "allowed" in columns and "next_allowed" not in columns:
        raise InputError("In shards with next_state, name next_allowed too: that state's own row may be in any shard.")
    if columns.get("ends") == "terminal" and "episode" not in columns:
        raise InputError("One shard cannot tell which states never appear in another. Name terminated= or episode=.")
    return columns.get("ends") == "terminal"
