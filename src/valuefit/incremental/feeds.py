"""Putting transitions into the arrays that the compiled loop reads."""

from typing import Any

import numpy as np

from valuefit.core.transitions import Transitions
from valuefit.incremental import agent as codes
from valuefit.incremental.drivers import Feed

_ABSENT: dict[str, Any] = {
    **dict.fromkeys(("state", "next_state", "next_chances"), np.zeros((0, 0))),
    **dict.fromkeys(("allowed", "next_allowed"), np.zeros((0, 0), dtype=bool)),
    **dict.fromkeys(("reward", "ratio", "behavior"), np.zeros(0)),
    **dict.fromkeys(("terminated", "truncated", "starts"), np.zeros(0, dtype=bool)),
    **dict.fromkeys(("action", "next_action"), np.zeros(0, dtype=np.int64)),
}
_NUMBERS = (int, float, np.integer, np.floating)
_FLAGS = (bool, np.bool_)


def make_feed(learner: Any, data: Transitions | None, columns: dict[str, Any], part: slice) -> Feed:
    """A slice of the data's own columns and the given ones. With no data, an empty feed."""
    if data is None:
        return Feed(**_ABSENT)
    shared = {"reward": data.reward, "terminated": data.terminated, "truncated": data.truncated}
    if learner.actions_ is not None:
        shared |= {"action": data.coded.action, "allowed": data.allowed, "next_allowed": data.next_allowed}
    present = {name: np.ascontiguousarray(each[part]) for name, each in (shared | columns).items() if each is not None}
    agent, rows = learner._agent, learner.features_.rows
    following = rows(data.coded.next_state[part], agent.even.columns)
    state = rows(data.coded.state[part], following.shape[1])
    if state.shape != following.shape:
        following = np.pad(following, ((0, 0), (0, state.shape[1] - following.shape[1])))
    agent.even.columns = agent.odd.columns = state.shape[1]
    return Feed(**(_ABSENT | present | {"state": state, "next_state": following}))


class SingleFeed:
    """`update` for plain arguments: it writes them into a feed of one row that it keeps.

    Calling it gives false, with nothing changed, for anything else. The learner then takes the general route.
    """

    def __init__(self, learner: Any) -> None:
        space, count = learner.states_, learner.features_.actions_
        self._learner, self._shape, self._costs = learner, space.shape, learner.costs_
        self._feed = feed = Feed(**_ABSENT)
        feed.state, feed.next_state = np.zeros((1, space.dimension)), np.zeros((1, space.dimension))
        feed.reward, feed.terminated, feed.truncated = (
            np.zeros(1),
            np.zeros(1, dtype=bool),
            np.zeros(1, dtype=bool),
        )
        feed.action, feed.next_action = np.zeros(1, dtype=np.int64), np.zeros(1, dtype=np.int64)
        feed.ratio, feed.next_allowed = np.ones(1), np.ones((1, count), dtype=bool)
        self._states = feed.state.reshape(space.shape), feed.next_state.reshape(space.shape)
        self._cells = tuple(
            getattr(feed, name).data for name in ("action", "next_action", "reward", "ratio", "terminated", "truncated")
        )
        self._position, self._run = feed.cell("position"), learner._feeder(feed)
        self._numbers = None if learner.actions_ is None else learner.actions_._numbers
        self._quick = learner._plain_columns()
        self._narrowed, self._buffers = False, learner.trace_ == "forward"

    def __call__(
        self,
        state: Any,
        action: Any,
        reward: Any,
        next_state: Any,
        terminated: Any,
        truncated: Any,
        more: dict[str, Any],
    ) -> bool:
        actions, next_actions, rewards, ratios, terminations, truncations = self._cells
        shape, numbers = self._shape, self._numbers
        if self._quick is None or not (isinstance(terminated, _FLAGS) and isinstance(truncated, _FLAGS)):
            return False
        try:
            if shape:
                arrays = getattr(state, "shape", None) == getattr(next_state, "shape", None) == shape
                if not (arrays or np.shape(state) == np.shape(next_state) == shape):
                    return False
            elif not (isinstance(state, _NUMBERS) and isinstance(next_state, _NUMBERS)):
                return False
            self._states[0][...], self._states[1][...] = state, next_state
            if numbers is not None:
                actions[0] = numbers[action]
            next_actions[0], ratios[0] = codes.NONE, 1.0
            if self._narrowed:
                self._feed.next_allowed[:], self._narrowed = True, False
            if more:
                if not self._quick.issuperset(more) or not self._take(more, reward):
                    return False
            elif self._costs:
                return False
            if not self._costs:
                rewards[0] = reward
        except (AttributeError, KeyError, TypeError, ValueError):
            return False
        terminations[0], truncations[0], self._position[0] = terminated, truncated, 0
        if self._buffered_run() if self._buffers else self._run(self._feed.address, 1, False):
            return True
        agent = self._learner._agent
        if agent.fault == codes.NOT_FINITE:
            agent.fault = codes.SOUND
            return False
        return self._learner._fail()

    def _buffered_run(self) -> bool:
        """The forward view's episode may need more room, and what was read from it is now out of date."""
        self._learner._forget()
        while (sound := self._run(self._feed.address, 1, False)) and self._position[0] == 0:
            self._learner._agent.rule.reserve(self._feed.state.shape[1])
        return sound

    def _take(self, more: dict[str, Any], reward: Any) -> bool:
        _, next_actions, rewards, ratios, *_ = self._cells
        if ("cost" in more) != self._costs or (self._costs and reward is not None):
            return False
        if self._costs:
            rewards[0] = -more["cost"]
        if "next_action" in more and self._numbers is not None:
            next_actions[0] = self._numbers[more["next_action"]]
        ratios[0] = more.get("ratio", 1.0)
        if "next_allowed" in more:
            mask, ours = more["next_allowed"], self._feed.next_allowed[0]
            if (
                "next_action" in more
                or mask.shape != ours.shape
                or mask.dtype != bool
                or not self._learner._agent.even.masked
            ):
                return False
            ours[:], self._narrowed = mask, True
            if True not in ours.tolist():
                return False
        return 0 <= ratios[0] < np.inf
