"""Reading a value function in compiled code: the values of states, and the best action in them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from valuefit.approximators.stores.store import Store
from valuefit.core.arrays import Flags, Floats, Ints
from valuefit.core.jit.compiling import kernel
from valuefit.core.jit.links import Link
from valuefit.core.jit.parts import Part
from valuefit.features.base import Features
from valuefit.features.row import Row
from valuefit.problems.world import Scene

NO_ACTION = -1
NO_FEATURES = -2


@kernel()
def best_action(values: Floats, row: Row) -> int:
    """The first allowed action of highest value, or `NO_ACTION`."""
    best, highest = NO_ACTION, -math.inf
    for action in range(row.actions):
        if row.allows(action) and values[action] > highest:
            best, highest = action, values[action]
    return best


@kernel()
def best_usable(values: Floats, allowed: Flags, usable: Flags) -> int:
    """The first allowed action of highest value. One that is not `usable` is taken only if no other is allowed."""
    best = NO_ACTION
    for action in range(len(values)):
        if not allowed[action] or math.isnan(values[action]):
            continue
        if best < 0 or (values[action] > values[best] if usable[action] == usable[best] else usable[action]):
            best = action
    return best


class _Chooser(Part):
    def choose(self, values: Floats, allowed: Flags, usable: Flags, out: Ints) -> None:
        for i in range(len(out)):
            out[i] = best_usable(values[i], allowed[i if len(allowed) > 1 else 0], usable)


_bound: list[Callable[..., None]] = []


def best_actions(values: Floats, allowed: Flags | None, usable: Flags) -> Ints:
    """`best_usable` for each row. With no masks, everything is allowed."""
    masks = np.ones((1, len(usable)), dtype=bool) if allowed is None else allowed
    arrays: list[Any] = [
        np.require(each, requirements=["C", "W"]) for each in (values, masks, usable, np.empty(len(values), np.int64))
    ]
    _bound[:] = _bound or [_Chooser().bind("choose", *arrays, nogil=True)]
    _bound[0](*arrays)
    return arrays[-1]


class Query(Part):
    """A batch of states and masks, with room for the answers. `values` may have no rows."""

    states: Floats
    allowed: Flags
    values: Floats
    actions: Ints


class Greedy(Part):
    """The policy that takes the best usable action."""

    encoder: Link
    store: Store
    row: Row
    values: Floats
    usable: Flags

    def _choose(self) -> int:
        row = self.row
        if not self.encoder.run(row):
            return NO_FEATURES
        self.store.values(row, self.values)
        return best_usable(self.values, row.allowed, self.usable)

    def act(self, state: Floats) -> int:
        """The best action in one state, with nothing forbidden."""
        row = self.row
        for j in range(row.columns):
            row.state[j] = state[j]
            if not math.isfinite(state[j]):
                return NO_FEATURES
        for action in range(row.actions):
            row.allowed[action] = True
        return self._choose()

    def answer(self, query: Query) -> int:
        """The number of states answered before the first that has no features."""
        row = self.row
        for i in range(len(query.states)):
            row.load(query.states, i)
            row.load_mask(query.allowed, i)
            query.actions[i] = self._choose()
            if query.actions[i] == NO_FEATURES:
                return i
            for action in range(row.actions if len(query.values) else 0):
                open_to_take = row.allows(action) and self.usable[action]
                query.values[i, action] = self.values[action] if open_to_take else -math.inf
        return len(query.states)

    def run(self, scene: Scene) -> bool:
        """As a simulator's policy: set the scene's action."""
        row = self.row
        for j in range(row.columns):
            row.state[j] = scene.observation[j]
        for action in range(row.actions):
            row.allowed[action] = scene.allowed[action]
        scene.action, scene.probability = self._choose(), 1.0
        return scene.action >= 0


class Fused(Part):
    """The greedy policy of joint features whose encoder finds the `best` action under given weights itself."""

    encoder: Any
    weights: Floats

    def run(self, scene: Scene) -> bool:
        scene.action, scene.probability = self.encoder.best(scene.observation, scene.allowed, self.weights), 1.0
        return scene.action >= 0


def fused(features: Features, store: Store, usable: Flags | None = None) -> Fused | None:
    """A faster `Greedy` that shares the store's weights, if these features offer one."""
    if not (features.linear and features.joint and (usable is None or usable.all())):
        return None
    encoder = features.encoder()
    return Fused(encoder=encoder, weights=store.weights) if hasattr(encoder, "best") else None  # type: ignore[attr-defined]
