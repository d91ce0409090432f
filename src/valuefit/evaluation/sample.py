"""A log as estimates take it: each different state once, and the independent units that intervals rest on."""

import dataclasses
import functools
import hashlib
from typing import Any

import numpy as np

from valuefit.core import checks, labels
from valuefit.core.arrays import Flags, Floats, Ints
from valuefit.core.errors import InputError
from valuefit.core.states import is_sparse
from valuefit.core.transitions import Transitions
from valuefit.logs.columns import identities

_FEWEST_EPISODES, _BLOCKS = 10, 40
"""A log of fewer episodes than this is cut into about so many blocks of time."""
_LARGEST = 1e100
_TRIMMED, _ROWS_A_TRIMMED = 3, 500


def in_order(data: Any) -> Transitions:
    """Transitions with each episode's rows together, checked for what every use of a log needs."""
    if not isinstance(data, Transitions):
        raise InputError(f"Expected vf.Transitions, as vf.read_log gives, not a {type(data).__name__}.")
    if not len(data) or is_sparse(data.coded.state):
        raise InputError("A log needs at least one row, and states that are plain columns, not sparse features.")
    if max(np.abs(each).max() for each in (data.reward, data.coded.state, data.coded.next_state)) > _LARGEST:
        raise InputError(f"The log has numbers past {_LARGEST:g}. Scale them down.")
    if data.episode is None:
        return data
    episode = episode_numbers(data)
    together = np.count_nonzero(np.diff(episode)) == episode.max()
    return data if together else data[np.argsort(episode, kind="stable")]


def episode_numbers(data: Transitions) -> Ints:
    """From 0. With no episode column, each unbroken run of rows is one."""
    if data.episode is None:
        return np.cumsum(np.append(False, data.ends()[:-1]))
    return labels.codes("episode", data.episode, labels.distinct(data.episode))


def labelled_columns(data: Transitions) -> Flags:
    """Columns of labels, and a simulator's single discrete state. A log's whole numbers are quantities."""
    space = data.states
    if space.labels is not None:
        return np.array([known is not None for known in space.labels])
    return space.discrete & (space.dimension == 1 and space.names is None)


@dataclasses.dataclass(frozen=True)
class Sample:
    """Row i goes from `points[here[i]]` to `points[there[i]]`, unless it ends. `masks` go with `points`.

    `unit` is the row's episode, or its block of time if the log is `blocked`. Values are means over the points in
    `starts`, which belong to `start_unit`. `run` numbers the unbroken runs of rows.
    """

    points: Floats
    masks: Flags | None
    labelled: Flags
    here: Ints
    there: Ints
    action: Ints
    actions: int
    reward: Floats
    going: Flags
    probability: Floats | None
    unit: Ints
    run: Ints
    starts: Ints
    start_unit: Ints
    blocked: bool
    discount: float
    limits: tuple[float, float]
    """The least and the greatest value that the log's rewards make possible."""

    @classmethod
    def of(cls, data: Transitions, discount: Any) -> "Sample":
        data, discount = in_order(data), checks.number("discount", discount, 0, 1)
        if data.coded.action is None or data.actions is None:
            raise InputError("A policy's value needs the log's actions. Name their column (--action, action=).")
        if data.reward.ndim > 1:
            raise InputError(f"A policy needs one reward or cost a row, not {data.reward.shape[1]}.")
        if discount == 1 and not data.terminated.any():
            raise InputError("No episode in this log ends, so with discount 1 values are endless. Give a lower one.")
        rows, going = len(data), ~data.terminated
        states = np.concatenate([data.coded.state, np.where(going[:, None], data.coded.next_state, data.coded.state)])
        masks = _masks(data)
        numbers = identities(states if masks is None else np.column_stack([states, np.packbits(masks, axis=1)]))[0]
        examples = np.empty(numbers.max() + 1, dtype=np.int64)
        examples[numbers] = np.arange(len(numbers))
        episode = episode_numbers(data)
        first = np.append(True, (np.diff(episode) != 0) | (data.terminated | data.truncated)[:-1])
        unit = np.cumsum(np.append(False, np.diff(episode) != 0))
        if blocked := bool(unit[-1] + 1 < _FEWEST_EPISODES and rows > unit[-1] + 1):
            unit = np.cumsum(np.append(False, np.diff(unit + np.arange(rows) * _BLOCKS // rows) != 0))
        return cls(
            points=states[examples],
            masks=None if masks is None else masks[examples],
            labelled=labelled_columns(data),
            here=numbers[:rows],
            there=numbers[rows:],
            action=data.coded.action,
            actions=len(data.actions),
            reward=data.reward,
            going=going,
            probability=data.behavior_probability,
            unit=unit,
            run=np.cumsum(np.append(False, data.ends()[:-1])),
            starts=numbers[:rows][first],
            start_unit=unit[first],
            blocked=blocked,
            discount=discount,
            limits=(-_most(-data.reward, going, discount), _most(data.reward, going, discount)),
        )

    def __len__(self) -> int:
        return len(self.here)

    @functools.cached_property
    def units(self) -> Ints:
        return np.flatnonzero(np.bincount(self.unit))

    @property
    def unit_name(self) -> str:
        return "blocks of time" if self.blocked else "episodes"

    @functools.cached_property
    def digest(self) -> str:
        """The same for the same rows, in any order."""
        rows = np.column_stack([np.sort(self.reward), np.sort(self.points[self.here].sum(axis=1))])
        return hashlib.blake2b(rows.tobytes(), digest_size=10).hexdigest()

    def only(self, units: Ints) -> "Sample":
        """The rows of these units. Blocks of time keep all of the log's first states."""
        rows, starts = np.isin(self.unit, units), np.isin(self.start_unit, units) | self.blocked
        used = np.zeros(len(self.points), dtype=bool)
        for each in (self.here[rows], self.there[rows], self.starts[starts]):
            used[each] = True
        number = np.cumsum(used) - 1
        kept: dict[str, Any] = {
            name: getattr(self, name)[rows] for name in ("action", "reward", "going", "unit", "run")
        }
        return dataclasses.replace(
            self,
            points=self.points[used],
            masks=None if self.masks is None else self.masks[used],
            here=number[self.here[rows]],
            there=number[self.there[rows]],
            probability=None if self.probability is None else self.probability[rows],
            starts=number[self.starts[starts]],
            start_unit=self.start_unit[starts],
            **kept,
        )

    def targets(self, values: Floats) -> Floats:
        """r + γ v', given a value for each point."""
        return self.reward + self.discount * self.going * values[self.there]

    def inner_range(self, count: int) -> tuple[Floats, Floats]:
        """Each column's range over the states that were acted in, less `count` rows at each end."""
        places = [count, len(self) - 1 - count]
        low, high = np.array([np.partition(column[self.here], places)[places] for column in self.points.T]).T
        return np.where(self.labelled, -np.inf, low), np.where(self.labelled, np.inf, high)

    @functools.cached_property
    def edges(self) -> tuple[Floats, Floats]:
        """Where the data ends. The last few rows count as beyond it, so that a drift off the edge always shows."""
        return self.inner_range(min(_TRIMMED, len(self) // _ROWS_A_TRIMMED))


def _masks(data: Transitions) -> Flags | None:
    """For the states and then the next states. One that the log leaves out is taken from the adjoining row."""
    here, there, joined = data.allowed, data.next_allowed, ~data.ends()[:, None]
    if here is None and there is None:
        return None
    if here is None:
        here = np.roll(there | ~joined, 1, axis=0)  # type: ignore[operator]
    if there is None:
        there = np.roll(here, -1, axis=0) | ~joined
    return np.concatenate([here, np.where(data.terminated[:, None], here, there)])


def _most(reward: Floats, going: Flags, discount: float) -> float:
    """Any return lies between that of ending at once and that of going on for ever."""
    last, step = (float(reward[rows].max(initial=-np.inf)) for rows in (~going, going))
    if discount == 1:
        return np.inf if step > 0 else last
    return max(last, step / (1 - discount))
