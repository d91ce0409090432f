"""Coding data as a model does."""

import uuid
from typing import Any

from valuefit.core.actions import ActionSpace
from valuefit.core.states import StateSpace
from valuefit.core.transitions import Transitions
from valuefit.features.base import Features


class Coder:
    """It holds only spaces and features, so it is cheap to send to a worker."""

    def __init__(self, states: StateSpace, actions: ActionSpace | None, features: Features) -> None:
        self.states, self.actions, self.features = states, actions, features

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, (vars(self).setdefault("name", uuid.uuid4().hex), self.states, self.actions, self.features)

    def __call__(self, data: Transitions) -> Transitions:
        data = data.recoded(self.states, self.actions)
        self.features.check(data.coded.state)
        self.features.check(data.coded.next_state, unused=data.terminated)
        return data


_last_received: dict[str, Coder] = {}


def _received(name: str, *parts: Any) -> Coder:
    """A worker keeps its last coder, so that a user's features compile once there and not for every shard."""
    coder = _last_received.get(name) or Coder(*parts)
    _last_received.clear()
    _last_received[name] = coder
    return coder
