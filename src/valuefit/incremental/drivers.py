"""The loops that bring transitions to an agent: from a simulator, and from arrays."""

import functools
import math
from collections.abc import Callable

import numpy as np

from valuefit.core.arrays import Flags, Floats, Ints
from valuefit.core.jit.parts import Part
from valuefit.features.row import Row
from valuefit.incremental.agent import NO_ACTION, NOT_FINITE, Actor
from valuefit.incremental.step import CHOOSE, NONE
from valuefit.problems.world import World

_ABSENT: dict[str, np.ndarray] = {
    **dict.fromkeys(("state", "next_state", "next_probabilities"), np.zeros((0, 0))),
    **dict.fromkeys(("allowed", "next_allowed"), np.zeros((0, 0), dtype=bool)),
    **dict.fromkeys(("reward", "ratio", "behavior_probability"), np.zeros(0)),
    **dict.fromkeys(("terminated", "truncated", "starts"), np.zeros(0, dtype=bool)),
    **dict.fromkeys(("action", "next_action"), np.zeros(0, dtype=np.int64)),
}


class Trainer(Part):
    """Acts in a world and learns from each step. The world is compiled, or calls back into Python."""

    actor: Actor
    world: World
    action: int
    """The action already chosen for the present state, or `NONE`."""
    episodes_left: int

    def _look(self, row: Row) -> bool:
        scene = self.world.scene
        for j in range(row.columns):
            row.state[j] = scene.observation[j]
        if row.masked:
            for action in range(row.actions):
                row.allowed[action] = scene.allowed[action]
        return self.actor.encode(row)

    def train(self, steps: int) -> bool:
        """False if the actor or the simulator failed. It stops early when Python has to make room."""
        actor, world, scene, step = self.actor, self.world, self.world.scene, self.actor.step
        step.behavior_probability, step.next_ratio = 0.0, 1.0
        for _ in range(steps):
            if not actor.has_room():
                break
            if not world.running:
                if self.episodes_left == 0 or not world.has_room():
                    break
                if not (actor.cut() and world.restart() and self._look(actor.row())):
                    return False
                self.action = NONE
            step.action = self.action if self.action >= 0 else actor.choose(actor.row())
            if step.action < 0:
                return actor.fail(NO_ACTION)
            if not (world.advance(step.action) and (scene.terminated or self._look(actor.next_row()))):
                return False
            step.reward, step.ratio = world.sign * scene.reward, 1.0
            step.terminated, step.ends = scene.terminated, not world.running
            step.next_action = CHOOSE if actor.target.samples_action and world.running else NONE
            if not actor.learn():
                return False
            self.action = step.next_action if actor.target.samples_action else NONE
            self.episodes_left -= not world.running
        return True


class Feed(Part):
    """Rows of transitions. An optional column that is absent has no rows."""

    state: Floats
    next_state: Floats
    allowed: Flags
    next_allowed: Flags
    reward: Floats
    terminated: Flags
    truncated: Flags
    starts: Flags
    """Rows known to begin an episode, whatever their state."""
    action: Ints
    next_action: Ints
    ratio: Floats
    behavior_probability: Floats
    next_probabilities: Floats
    position: int

    @classmethod
    def of(cls, **columns: np.ndarray) -> "Feed":
        return cls(**_ABSENT | columns)

    def finite(self, i: int) -> bool:
        total = self.reward[i] * 0.0
        for j in range(self.state.shape[1]):
            total += self.state[i, j] * 0.0 + self.next_state[i, j] * 0.0
        return math.isfinite(total)


class Feeder(Part):
    """Brings recorded rows in order. A row that lacks the next action that its target needs waits for the row after."""

    actor: Actor

    def feed(self, feed: Feed, stop: int, close: bool) -> bool:
        """Learn from `feed.position` up to `stop`, or until Python has to make room. `close` ends the episode."""
        actor, step = self.actor, self.actor.step
        while actor.has_room():
            i = feed.position
            if i == stop and not (close and actor.waiting):
                return not close or actor.cut()
            if i < stop and not feed.finite(i):
                return actor.fail(NOT_FINITE)
            latest = actor.next_row() if actor.waiting else actor.row()
            joins = i < stop and not (len(feed.starts) and feed.starts[i]) and latest.holds(feed.state, i)
            if actor.waiting:
                actor.waiting, step.ends = False, not joins
                if joins:
                    step.next_action, step.next_ratio = feed.action[i], feed.ratio[i] if len(feed.ratio) else 1.0
            else:
                if not self._load(feed, i, joins):
                    return False
                feed.position = i + 1
                if actor.target.samples_action and step.next_action < 0 and not step.ends:
                    actor.waiting = True
                    continue
            if not actor.learn():
                return False
        return True

    def _load(self, feed: Feed, i: int, joins: bool) -> bool:
        actor, step, row, next_row = self.actor, self.actor.step, self.actor.row(), self.actor.next_row()
        step.action = feed.action[i] if len(feed.action) else 0
        if not feed.terminated[i]:
            next_row.load(feed.next_state, i)
            next_row.load_mask(feed.next_allowed, i)
            if not actor.encode(next_row):
                return False
        if not (joins and actor.going) and not actor.cut():
            return False
        if not actor.going or not row.allows(step.action):
            row.load(feed.state, i)
            row.load_mask(feed.allowed, i)
            if not actor.encode(row):
                return False
        step.reward, step.ratio = feed.reward[i], feed.ratio[i] if len(feed.ratio) else 1.0
        step.terminated, step.ends = feed.terminated[i], feed.terminated[i] or feed.truncated[i]
        step.behavior_probability = feed.behavior_probability[i] if len(feed.behavior_probability) else 0.0
        step.next_ratio = 1.0
        step.next_action = feed.next_action[i] if len(feed.next_action) else NONE
        if actor.target.given_policy:
            for action in range(row.actions):
                step.next_probabilities[action] = feed.next_probabilities[i, action]
        return row.allows(step.action) or actor.fail(NO_ACTION)

    # The methods below run in Python.

    @functools.cached_property
    def loop(self) -> Callable[[int, int, bool], bool]:
        """`feed`, compiled. It takes the feed's address."""
        return self.bind("feed", Feed.of(), 0, False, nogil=True)

    def advance(self, feed: Feed, stop: int) -> bool:
        self.actor.reserve(feed.state.shape[1])
        return self.loop(feed.address, stop, False)

    def close(self) -> bool:
        """End the episode that recorded data has left open."""
        self.actor.reserve(self.actor.even.columns)
        feed = Feed.of()
        return self.loop(feed.address, 0, True)


class Chooser(Part):
    """Acts in a state that may not be the actor's own."""

    actor: Actor
    row: Row

    def choose(self) -> int:
        """An ε-greedy action for the state and mask in `row`, or `NONE`."""
        for j in range(self.row.columns):
            if not math.isfinite(self.row.state[j]):
                return NONE
        return self.actor.choose(self.row) if self.actor.encoder.run(self.row) else NONE
