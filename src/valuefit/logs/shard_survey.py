"""A first pass over shards: what their states and actions are, and whether their episodes can be put together."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import polars as pl

from valuefit.core import labels
from valuefit.core.actions import ActionSpace
from valuefit.core.arrays import Floats, Ints
from valuefit.core.errors import InputError
from valuefit.core.states import StateSpace
from valuefit.logs.shard_reader import Shard

_REMEDY = "Sort the table by episode and time before cutting it, or keep each episode in one shard."


@dataclasses.dataclass(frozen=True)
class Ends:
    """A shard's first and last episodes, and the span of all. A time is None unless no other lies beyond it."""

    first: int
    last: int
    least: int
    most: int
    goes_on: bool
    first_time: Any
    last_time: Any

    @classmethod
    def of(cls, shard: Shard, frame: pl.DataFrame) -> "Ends":
        episodes, time = shard.episodes(frame), shard.columns.get("time")

        def time_at(row: int, extreme: str) -> Any:
            if time is None or frame[time].dtype == pl.String:
                return None
            own = frame[time].filter(episodes == episodes[row])
            return own[row] if own[row] == getattr(own, extreme)() else None

        span, goes_on = (episodes[0], episodes[-1], episodes.min(), episodes.max()), shard.lookahead(frame) is not None
        return cls(*map(int, span), goes_on, time_at(0, "min"), time_at(-1, "max"))  # type: ignore[call-arg,arg-type]


@dataclasses.dataclass(frozen=True)
class Survey:
    states: StateSpace
    actions: ActionSpace | None
    rows: int
    signals: tuple[int, ...]
    sample: Floats
    ends: Ends | None


def survey(sampled: int, shard: Shard) -> Survey:
    """`sampled` is how many states to bring back, beside those that hold each column's extremes."""
    frame = shard.stretch.frame()
    data = shard.transitions(frame)
    states = data.coded.state
    picked = [np.linspace(0, len(data) - 1, sampled).astype(np.int64), states.argmin(axis=0), states.argmax(axis=0)]
    sample, ends = states[np.unique(np.concatenate(picked))], Ends.of(shard, frame) if shard.linked else None
    return Survey(data.states, data.actions, len(data), data.reward.shape[1:], sample, ends)


def _union(lists: list[Any]) -> list[Any]:
    return labels.distinct(np.array(list(itertools.chain(*lists)), dtype=object))


def united_actions(surveys: list[Survey]) -> ActionSpace | None:
    known = [each.actions.values.tolist() for each in surveys if each.actions is not None]
    return ActionSpace(_union(known)) if known else None


def united_states(surveys: list[Survey]) -> StateSpace:
    """The space that the shards would have as one table."""
    spaces, first = [each.states for each in surveys], surveys[0].states
    low, high = np.min([each.low for each in spaces], axis=0), np.max([each.high for each in spaces], axis=0)
    discrete, known = np.all([each.discrete for each in spaces], axis=0), []
    for j in range(first.dimension):
        lists = [each.labels[j] if each.labels else None for each in spaces]
        if any(lists) and not all(lists):
            raise InputError(f"{first.column_name(j)} holds numbers in some shards and labels in others.")
        known.append(_union(lists) if all(lists) else None)
        high[j] = len(known[j] or ()) - 1 if known[j] else high[j]
    return StateSpace(low, high, discrete, first.shape, first.names, known)


def _episodes(shard: Shard) -> tuple[Ints, Ints]:
    """A shard's episodes, and those of them that no flag ends in it."""
    frame = shard.stretch.frame()
    rows = pl.DataFrame({"episode": shard.episodes(frame), "ended": shard.flagged(frame, "terminated", "truncated")})
    if time := shard.columns.get("time"):
        # Times written as text may not sort as text, so then no episode counts as ended.
        rows = rows.with_columns(pl.col("ended") & (frame[time].dtype != pl.String)).sort(frame[time])
    last = rows.unique("episode", keep="last")
    return last["episode"].to_numpy(), last.filter(~pl.col("ended"))["episode"].to_numpy()


def check_episodes(shards: list[Shard], ends: list[Ends], each: Callable[[Any], Iterator[Any]], ordered: bool) -> None:
    """Refuse an episode that is split in any way but from one shard's last row to the next one's first."""
    for k, (mine, theirs) in enumerate(itertools.pairwise(ends)):
        times = mine.last_time, theirs.first_time
        in_time = not shards[k].columns.get("time") or (None not in times and times[0] < times[1])
        around_others = k and ends[k - 1].goes_on and mine.first == mine.last and mine.least < mine.most
        if mine.goes_on and (not in_time or (ordered and around_others)):
            raise _split(shards[k], shards[k + 1])
    apart = (
        mine.most < theirs.least or (mine.goes_on and mine.most == theirs.least)
        for mine, theirs in itertools.pairwise(ends)
    )
    if all(apart) or not shards[0].columns.get("episode"):
        return
    present, unended = zip(*each(_episodes), strict=True)
    owner = np.repeat(np.arange(len(shards)), list(map(len, present)))
    order = np.argsort(every := np.concatenate(present), kind="stable")
    every, owner = every[order], owner[order]
    for k, (mine, episodes) in enumerate(zip(ends, unended, strict=True)):
        episodes = episodes[episodes != mine.last] if mine.goes_on else episodes
        last_seen = owner[np.searchsorted(every, episodes, side="right") - 1]
        if (last_seen > k).any():
            raise _split(shards[k], shards[last_seen.max()])
        if shards[k].columns.get("time"):
            # Times, not the order of files, say what comes later, so an earlier shard may hold the rest.
            episodes = episodes[episodes != mine.first] if k and ends[k - 1].goes_on else episodes
            if ((first_seen := owner[np.searchsorted(every, episodes)]) < k).any():
                raise _split(shards[first_seen.min()], shards[k])


def _split(first: Shard, second: Shard) -> InputError:
    return InputError(
        f"An episode is split between {first.stretch} and {second.stretch}, and its rows there do not follow on. "
        + _REMEDY
    )
