"""Putting transitions into the arrays that the compiled loop reads."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from valuefit.approximators.weighted import WeightedModel
from valuefit.core.arrays import States
from valuefit.core.transitions import Transitions
from valuefit.features.base import Features
from valuefit.incremental.agent import NO_FAULT, NOT_FINITE
from valuefit.incremental.drivers import Feed, Feeder
from valuefit.incremental.step import NONE

Columns = dict[str, np.ndarray | None]
_NUMBERS = (int, float, np.integer, np.floating)
_FLAGS = (bool, np.bool_)


def make_feed(
    data: Transitions, columns: Columns, part: slice, features: Features, of_actions: bool, least: int
) -> Feed:
    """A slice of the data's own columns and the given ones. Packed states get at `least` so many columns."""
    shared: Columns = {"reward": data.reward, "terminated": data.terminated, "truncated": data.truncated}
    if of_actions:
        shared |= {"action": data.coded.action, "allowed": data.allowed, "next_allowed": data.next_allowed}
    present = {name: np.ascontiguousarray(each[part]) for name, each in (shared | columns).items() if each is not None}
    following = features.rows(data.coded.next_state[part], least)
    state = features.rows(data.coded.state[part], following.shape[1])
    if state.shape != following.shape:
        following = np.pad(following, ((0, 0), (0, state.shape[1] - following.shape[1])))
    return Feed.of(**present, state=state, next_state=following)


class SingleFeed:
    """`update` for plain arguments: it writes them into a feed of one row that it keeps.

    Calling it gives false, with nothing changed, for any other arguments, and the learner takes the general route.
    It gives false too if the actor fails. `columns` are the optional ones that it may take. `forget` is called before
    each step of a rule that holds an episode.
    """

    def __init__(
        self, feeder: Feeder, model: WeightedModel, columns: set[str], lock: "threading.RLock",
        forget: Callable[[], None] | None,
    ) -> None:  # fmt: skip
        space, self._costs, self._shape = model.states_, model.costs_, model.states_.shape
        self._feed = feed = Feed.of(
            **{name: np.zeros((1, space.dimension)) for name in ("state", "next_state")},
            **{name: np.zeros(1, dtype=np.int64) for name in ("action", "next_action")},
            **{name: np.zeros(1, dtype=bool) for name in ("terminated", "truncated")},
            **{name: np.ones(1) for name in ("reward", "ratio")},
            next_allowed=np.ones((1, model.features_.actions_), dtype=bool),
        )
        self._states = feed.state.reshape(space.shape), feed.next_state.reshape(space.shape)
        names = "action", "next_action", "reward", "ratio", "terminated", "truncated"
        self._cells = (*(getattr(feed, name).data for name in names), feed.cell("position"))
        self._feeder, self._run, self._address = feeder, feeder.loop, feed.address
        self._numbers = None if model.actions_ is None else model.actions_.numbers
        self._columns, self._forget, self._optional_set = columns, forget, True
        self._acquire, self._release = lock.acquire, lock.release

    def __call__(
        self, state: States, action: object, reward: Any, next_state: States, terminated: bool, truncated: bool,
        more: dict[str, Any],
    ) -> bool:  # fmt: skip
        if not (isinstance(terminated, _FLAGS) and isinstance(truncated, _FLAGS) and self._acquire(False)):
            return False
        actions, next_actions, rewards, ratios, terminations, truncations, position = self._cells
        shape, numbers, (here, there) = self._shape, self._numbers, self._states
        try:
            if shape:
                arrays = getattr(state, "shape", None) == getattr(next_state, "shape", None) == shape
                if not (arrays or np.shape(state) == np.shape(next_state) == shape):
                    return False
            elif not (isinstance(state, _NUMBERS) and isinstance(next_state, _NUMBERS)):
                return False
            here[...], there[...] = state, next_state
            if numbers is not None:
                actions[0] = numbers[action]
            if self._optional_set:
                next_actions[0], ratios[0], self._feed.next_allowed[:], self._optional_set = NONE, 1.0, True, False
            if not (self._take(more, reward) if more else not self._costs):
                return False
            if not self._costs:
                rewards[0] = reward
            terminations[0], truncations[0], position[0] = terminated, truncated, 0
            if self._forget is None:
                return self._run(self._address, 1, False) or self._failed()
            self._forget()
            while position[0] == 0:
                if not (self._run(self._address, 1, False) and (position[0] or self._feeder.advance(self._feed, 1))):
                    return self._failed()
            return True
        except (AttributeError, KeyError, TypeError, ValueError):
            return False
        finally:
            self._release()

    def _failed(self) -> bool:
        """The general route names the number that is not finite."""
        if self._feeder.actor.fault == NOT_FINITE:
            self._feeder.actor.fault = NO_FAULT
        return False

    def _take(self, more: dict[str, Any], reward: Any) -> bool:
        _, next_actions, rewards, ratios, *_ = self._cells
        if (
            not self._columns.issuperset(more)
            or ("cost" in more) != self._costs
            or (self._costs and reward is not None)
        ):
            return False
        if self._costs:
            rewards[0] = -more["cost"]
        self._optional_set = len(more) > self._costs
        if "next_action" in more and self._numbers is not None:
            next_actions[0] = self._numbers[more["next_action"]]
        ratios[0] = more.get("ratio", 1.0)
        if "next_allowed" in more:
            mask, ours = more["next_allowed"], self._feed.next_allowed[0]
            if (
                "next_action" in more
                or (mask.shape, mask.dtype) != (ours.shape, bool)
                or not self._feeder.actor.even.masked
            ):
                return False
            ours[:] = mask
            if True not in ours.tolist():
                return False
        return 0 <= ratios[0] < np.inf
