"""Where a batch learner's transitions are: in memory, or in shards that only their sums leave."""

import contextlib
import dataclasses
import functools
import operator
import os
from collections.abc import Callable, Iterator
from typing import Any

from valuefit.core.actions import ActionSpace
from valuefit.core.errors import InputError
from valuefit.core.states import StateSpace
from valuefit.core.transitions import Transitions


@dataclasses.dataclass
class Source:
    """Batches of transitions, with what must be known of them before features are fitted."""

    states: StateSpace
    actions: ActionSpace | None
    costs: bool
    rows: int
    signals: tuple[int, ...]
    """The shape of one row's reward."""
    sample: Any
    """Coded states that include each column's extremes."""
    each: Callable[[Callable[[Transitions], Any]], Iterator[Any]]
    """Gives a function of each batch, in order; neighbours may come already added. It may run in another process."""
    held: Transitions | None = None
    """The one batch, if it is in memory."""

    @classmethod
    def of(cls, data: Transitions) -> "Source":
        if not len(data):
            raise InputError("There are no transitions to learn from: the data is empty.")
        actions = None if data.coded.action is None else data.actions
        sizes = len(data), data.reward.shape[1:]
        return cls(data.states, actions, data.costs, *sizes, data.coded.state, lambda f: map(f, [data]), data)

    def total(self, function: Callable[[Transitions], Any]) -> Any:
        return functools.reduce(operator.add, self.each(function))


def opened(data: Any, ordered: bool = False) -> contextlib.AbstractContextManager[Source]:
    """Transitions, shards or a folder of them. `ordered` says that the learner follows episodes from row to row."""
    if isinstance(data, Transitions):
        return contextlib.nullcontext(Source.of(data))
    from valuefit.logs.shards import Shards

    if isinstance(data, Shards):
        return data.opened(ordered)
    if isinstance(data, str | os.PathLike):
        return Shards(data).opened(ordered)
    raise InputError(f"Expected vf.Transitions, vf.Shards or a folder of shards, not a {type(data).__name__}.")
