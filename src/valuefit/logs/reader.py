"""Reading a table of past decisions as transitions."""

import dataclasses
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from valuefit.core import labels
from valuefit.core.actions import MOST_ACTIONS, ActionSpace
from valuefit.core.arrays import Flags, Floats, Ints
from valuefit.core.errors import InputError, unknown
from valuefit.core.states import StateSpace
from valuefit.core.transitions import Transitions
from valuefit.logs import columns, times
from valuefit.logs.cells import Cells
from valuefit.logs.tables import plain, read_table

Names = str | Sequence[str] | None
_MOST_MASK_BYTES = 2**30
_ASK = (
    "Say --ends terminal (ends='terminal') if nothing follows them, --ends cut if the recording merely stopped, "
    "or --terminated COLUMN if a column tells which."
)


@dataclasses.dataclass(frozen=True)
class Counts:
    """What was read. `last_rows` end a cut episode: they give a next state, and have none of their own."""

    rows: int
    transitions: int
    episodes: int
    endings: int
    cut_offs: int
    last_rows: int
    empty_rows: int
    gaps: int
    lookalikes: str = ""

    def as_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def __str__(self) -> str:
        notes = {
            "The last row of each cut-off episode serves only as a next state ({:,} in all).": self.last_rows,
            "Empty rows skipped: {:,}.": self.empty_rows,
            "Steps much longer than the usual one, each still taken as one step: {:,}.": self.gaps,
            "These labels look alike, but were kept apart: {}.": self.lookalikes,
        }
        episodes = f"{self.episodes:,} episode{'s' * (self.episodes != 1)}"
        read = f"Read {self.rows:,} rows: {episodes}, {self.endings:,} ended and {self.cut_offs:,} cut off."
        return " ".join([read, *(note.format(count) for note, count in notes.items() if count)])


class Log(Transitions):
    """Transitions in order of episode and time, with what their table called things.

    `time` is each row's time, if there was a column for it. `counts` describes the whole table.
    """

    _COLUMNS = (*Transitions._COLUMNS, "time")  # type: ignore[assignment]
    time: np.ndarray | None = None
    time_name: str | None
    action_name: str | None
    episode_names: list[str]
    signal_names: list[str]
    counts: Counts


def read_log(
    source: Any,
    *,
    state: Names,
    action: str | None = None,
    reward: Names = None,
    cost: Names = None,
    next_state: Names = None,
    episode: Names = None,
    time: str | None = None,
    terminated: str | None = None,
    truncated: str | None = None,
    ends: str | None = None,
    categorical: Names = None,
    probability: str | None = None,
    behavior_probability: str | None = None,
    allowed: Names = None,
    next_allowed: Names = None,
    time_format: str | None = None,
    decimal: str | None = None,
) -> Log:
    """Read a CSV, TSV, gzip or Parquet file, or a Polars or pandas frame. The arguments name its columns.

    The next state is `next_state`, or else the state in the episode's next row: by `time`, or in the table's
    order. An episode has ended only where `terminated` says so, or at its last row if `ends` is "terminal";
    with "cut" the recording merely stopped there. With `next_state` and no `episode`, "terminal" ends on the
    states that never appear as a state.

    Numbers are quantities unless their column is in `categorical`. `probability` (or `behavior_probability`)
    is the chance that the logged action had. `allowed` is one column that lists the open actions, as in
    `left|right`, or a column of flags for each action. `time_format` and `decimal` settle ambiguous files.
    """
    states, following, signals = _names(state), _names(next_state), _names(reward) + _names(cost)
    marked, probability = _names(categorical), probability or behavior_probability
    if not states or (reward is None) == (cost is None) or not signals:
        raise InputError("Name the log's state (--state, state=) and either its --reward or its --cost, not both.")
    if following and len(following) != len(states):
        raise InputError(f"The state has the columns {states}, so the next state needs as many, not {following}.")
    if ends not in (None, "terminal", "cut"):
        raise unknown("kind of end", ends, ("terminal", "cut"))
    if action is None and (probability or allowed or next_allowed):
        raise InputError("Probabilities and allowed actions need an action column (--action, action=).")
    others = (action, episode, time, terminated, truncated, probability, allowed, next_allowed)
    wanted = [*states, *following, *signals, *(name for each in others for name in _names(each))]
    cells = Cells(read_table(source, wanted), decimal)
    for name in wanted:
        cells.table.column(name)
    for name in marked:
        if plain(name) not in map(plain, wanted):
            raise unknown("categorical column", name, [*states, *_names(action)])

    count = len(cells.table)
    group, ids = read_episodes(cells, _names(episode))
    order, moments = read_order(cells, group, time, time_format)
    last = np.empty(count, dtype=bool)
    last[order] = np.append(np.diff(group[order]) != 0, True)
    ended, cut = (
        np.zeros(count, dtype=bool) if name is None else cells.flags(name) for name in (terminated, truncated)
    )
    if ends == "terminal" and (ids is not None or not following):
        ended |= last & ~cut
    unsaid = ends is None and terminated is None
    if unsaid and ids is not None and not cut[last].all():
        raise InputError(f"Did the {last.sum():,} episodes end at their last rows? The values depend on it. {_ASK}")

    space, here, there = columns.read_states(cells, states, following, marked, ended, isinstance(state, str))
    after = np.empty(count, dtype=np.int64)
    after[order] = np.append(order[1:], order[-1])
    if there is None:
        cut = ~ended & (cut | last)
        after = np.where(ended | cut, np.arange(count), after)
        there, unused = here[after], cut.copy()
        cut[order[:-1]] |= unused[order[1:]] & ~ended[order[:-1]]
    else:
        joined, unused = ~last & (there == here[after]).all(axis=1), np.zeros(count, dtype=bool)
        if allowed or (ids is None and (unsaid or ends == "terminal")):
            after = np.where(joined, after, _rows_with(here, there))
        if ids is None and ends == "terminal":
            ended |= (after < 0) & ~cut
        elif ids is None and unsaid and (loose := (after < 0) & ~cut & ~last).any():
            raise InputError(
                f"In {loose.sum():,} rows, first in {cells.table.place(int(loose.argmax()))}, the next state never "
                f"appears as a state. Did episodes end there? The values depend on it. {_ASK}"
            )
        cut = ~ended & (cut | ~joined)
    if not len(kept := order[~unused[order]]):
        raise InputError("No row has a next state: every episode is one row, and cut off. Check --episode and --ends.")

    values = np.column_stack([cells.numbers(name, unused)[kept] for name in signals])
    fields: dict[str, Any] = {"reward" if cost is None else "cost": values}
    actions = None
    if action is not None:
        actions, taken = _actions(cells, action, _names(allowed), unused)
        fields |= {"action": taken[kept], "actions": len(actions)}
        masks = _masks(cells, actions, taken, _names(allowed), _names(next_allowed), after, ended | unused)
        fields |= {name: mask[kept] for name, mask in masks.items()}
    if probability is not None:
        chances = cells.numbers(probability, unused)
        rule = "The probability of an action that was taken is above 0 and at most 1."
        cells.require(cells.table.column(probability), (chances > 0) & (chances <= 1 + 1e-9), rule, unused)
        fields["behavior_probability"] = chances[kept]
    log = Log(
        state=here[kept],
        next_state=there[kept],
        terminated=ended[kept],
        truncated=cut[kept],
        episode=None if ids is None else ids[group[kept]],
        states=StateSpace.unbounded((space.dimension,)),
        **fields,
    )
    log.states, log.actions = space, None if actions is None else ActionSpace(actions)  # already coded for these
    log.time, log.time_name = None if moments is None else moments[kept], time
    log.action_name, log.signal_names, log.episode_names = action, signals, _names(episode)
    endings, cut_offs = int(ended.sum()), int((cut if following else unused).sum())
    gaps = 0 if moments is None else _gaps(np.diff(moments[order])[~(last | ended)[order[:-1]]])
    alike = next(filter(None, map(_lookalikes, [actions, *(space.labels or ())])), "")
    log.counts = Counts(
        count, len(kept), endings + cut_offs, endings, cut_offs, int(unused.sum()), cells.table.empty_rows, gaps, alike
    )
    return log


def _names(given: Any) -> list[str]:
    if given is None:
        return []
    return [str(each) for each in given] if np.iterable(given) and not isinstance(given, str) else [str(given)]


def read_episodes(cells: Cells, names: list[str]) -> tuple[Ints, np.ndarray | None]:
    """Each row's episode as a number, and the user's label for each. Several columns identify one together."""
    if not names:
        return np.zeros(len(cells.table), dtype=np.int64), None
    if len(names) == 1:
        codes, known = cells.labels(names[0])
        return codes, labels.as_array("episode", known)
    codes = columns.identities(np.column_stack([cells.labels(name)[0] for name in names]))[0]
    return codes, np.arange(codes.max() + 1)


def read_order(cells: Cells, group: Ints, time: str | None, time_format: str | None) -> tuple[Ints, np.ndarray | None]:
    """The rows by episode and time, and their times."""
    if time is None:
        return np.argsort(group, kind="stable"), None
    moments, *other = times.readings(cells, time, time_format)
    order, steps = np.arange(len(group)), np.diff(group)
    if not ((steps > 0) | ((steps == 0) & (moments[1:] >= moments[:-1]))).all():
        order = np.lexsort((moments, group))
    if other and (np.lexsort((other[0], group)) != order).any():
        raise times.ambiguity(cells, time, moments, other[0])
    if (twice := (np.diff(group[order]) == 0) & (moments[order[1:]] == moments[order[:-1]])).any():
        first, second = order[twice.argmax() :][:2]
        remedy = "Remove one of them." if group.any() else "Remove one, or name the --episode column (episode=)."
        reason = f"That is a duplicate of the time in {cells.table.place(first)}, in the same episode. {remedy}"
        raise cells.table.refusal(cells.table.column(time), second, reason)
    return order, moments


def _lookalikes(known: list[Any] | None) -> str:
    """Two words that differ only in case, width or a final stop, as when one was typed by hand."""
    seen: dict[str, str] = {}
    for label in known or ():
        word = unicodedata.normalize("NFKC", str(label)).casefold().removesuffix(".")
        if word.replace(" ", "").isalpha() and seen.setdefault(word, label) != label:
            return f"{seen[word]!r} and {label!r}"
    return ""


def _gaps(steps: np.ndarray) -> int:
    """How many steps are much longer than the rest, where the rest are regular."""
    lengths = steps.astype(np.float64)
    longer = int((lengths > 1.5 * np.median(lengths)).sum()) if len(lengths) else 0
    return longer if longer < 0.2 * len(lengths) else 0


def _rows_with(states: Floats, sought: Floats) -> Ints:
    """For each sought state, a row that has it, or −1."""
    own, other = columns.identities(states, sought)
    rows = np.full(max(own.max(), other.max()) + 1, -1)
    rows[own] = np.arange(len(own))
    return rows[other]


def _actions(cells: Cells, name: str, allowed: list[str], unused: Flags) -> tuple[list[Any], Ints]:
    """The actions that were taken or allowed, and each row's number among them."""
    taken, known = cells.labels(name, unused)
    if len(known) > MOST_ACTIONS:
        raise InputError(f"{name} takes {len(known):,} values. Round it to a few before learning.")
    if len(allowed) != 1:
        return known, taken
    listed = {action for each in columns.listed_actions(cells, allowed[0], known)[1] for action in each}
    actions = labels.distinct(np.array([*known, *listed], dtype=object))
    return actions, np.append(labels.codes(name, np.array(known, dtype=object), actions), -1)[taken]


def _masks(
    cells: Cells, actions: list[Any], taken: Ints, names: list[str], next_names: list[str], after: Ints, final: Flags
) -> dict[str, Flags]:
    """`after` is the row that holds each row's next state, or −1. No action follows a `final` row."""
    if (names or next_names) and len(taken) * len(actions) > _MOST_MASK_BYTES:
        raise InputError(f"Masks of {len(actions):,} actions in {len(taken):,} rows are too large. Group the actions.")
    masks = {}
    if names:
        masks["allowed"] = here = columns.read_masks(cells, names, actions)
        sound = here[np.arange(len(taken)), taken] | (taken < 0)
        cells.require(cells.table.column(names[0]), sound, "The action that was taken there is not allowed.")
        masks["next_allowed"] = here[after] | ((after < 0) | ~here[after].any(axis=1))[:, None]
    if next_names:
        masks["next_allowed"] = there = columns.read_masks(cells, next_names, actions)
        reason = "No action is allowed next, yet the episode goes on."
        cells.require(cells.table.column(next_names[0]), there.sum(axis=1) > 0, reason, final)
    return masks
