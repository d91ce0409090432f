"""Replay in compiled code: a ring of transitions, and the rule that fills it and draws from it."""

from typing import Any

import numpy as np

from valuefit.approximators.stores.store import Store
from valuefit.core import checks
from valuefit.core.arrays import Flags, Floats, Ints
from valuefit.core.jit.compiling import kernel
from valuefit.core.jit.parts import Part
from valuefit.core.random import Random
from valuefit.features.row import Row
from valuefit.incremental.agent import Agent
from valuefit.incremental.rules import Rule, Step

ACTION, NEXT_ACTION, REWARD, RATIO, NEXT_RATIO, TERMINATED, STARTS = range(7)
"""The columns of a ring's notes."""
_TABLES = ("state", "next_state", "allowed", "next_allowed", "next_chances", "notes")


class Ring(Part):
    """The last `count` transitions. The next is written to row `head`."""

    state: Floats
    next_state: Floats
    allowed: Flags
    next_allowed: Flags
    next_chances: Floats
    notes: Floats
    count: int
    head: int

    @classmethod
    def sized(cls, capacity: int, actions: int, with_chances: bool) -> "Ring":
        """`widen` makes room for states. Rows take no memory until they are written."""
        checks.fits_in_memory("The replay buffer", capacity * (STARTS + actions) // 4, "Lower capacity.")
        return cls(
            **{name: np.zeros((capacity, 0)) for name in ("state", "next_state")},
            **{name: np.zeros((capacity, actions), dtype=bool) for name in ("allowed", "next_allowed")},
            next_chances=np.zeros((capacity, actions * with_chances)),
            notes=np.zeros((capacity, STARTS + 1)),
        )

    def keep(self, row: Row, next_row: Row, step: Step) -> None:
        i, notes = self.head, self.notes
        for j in range(row.columns):
            self.state[i, j], self.next_state[i, j] = row.state[j], next_row.state[j]
        for action in range(row.actions):
            self.allowed[i, action], self.next_allowed[i, action] = row.allows(action), next_row.allows(action)
        for action in range(self.next_chances.shape[1]):
            self.next_chances[i, action] = step.next_chances[action]
        notes[i, ACTION], notes[i, NEXT_ACTION], notes[i, REWARD] = step.action, step.next_action, step.reward
        notes[i, RATIO], notes[i, NEXT_RATIO] = step.ratio, 1.0 + step.next_surplus
        notes[i, TERMINATED], notes[i, STARTS] = step.terminated, step.carry == 0.0
        self.head, self.count = self.after(i), min(self.count + 1, len(notes))

    def after(self, i: int) -> int:
        return i + 1 if i + 1 < len(self.notes) else 0

    def starts(self, i: int) -> bool:
        """Whether row i continues no row that is still held."""
        return i == self.head or self.notes[i, STARTS] != 0.0

    def describe(self, i: int, step: Step) -> None:
        notes = self.notes
        step.action, step.next_action = int(notes[i, ACTION]), int(notes[i, NEXT_ACTION])
        step.reward, step.ratio, step.terminated = notes[i, REWARD], notes[i, RATIO], notes[i, TERMINATED] != 0.0
        for action in range(self.next_chances.shape[1]):
            step.next_chances[action] = self.next_chances[i, action]

    # The methods below run in Python.

    def widen(self, columns: int) -> None:
        if columns > self.state.shape[1]:
            checks.fits_in_memory("The replay buffer", len(self.notes) * columns // 4, "Lower capacity.")
            for name in ("state", "next_state"):
                old, new = getattr(self, name)[: self.count], np.zeros((len(self.notes), columns))
                new[: self.count, : old.shape[1]] = old
                setattr(self, name, new)

    def snapshot(self) -> dict[str, Any]:
        return {name: getattr(self, name)[: self.count] for name in _TABLES} | {"head": self.head}

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.widen(snapshot["state"].shape[1])
        self.count, self.head = len(snapshot["notes"]), snapshot["head"]
        for name in _TABLES:
            getattr(self, name)[: self.count] = snapshot[name]

    def sound(self, actions: int) -> bool:
        taken, following = self.notes[: self.count, ACTION], self.notes[: self.count, NEXT_ACTION]
        placed = 0 <= self.head < len(self.notes) and self.count in (self.head, len(self.notes))
        return placed and bool(((taken >= 0) & (taken < actions) & (following >= -1) & (following < actions)).all())


class Reader(Store):
    """Lets the acting agent read a store that only replay changes."""

    store: Store

    def value(self, row: Row, action: int) -> float:
        return self.store.value(row, action)

    def values(self, row: Row, out: Floats) -> None:
        self.store.values(row, out)

    def read(self) -> Any:
        return self.store.read()

    def write(self, weights: Any) -> None:
        self.store.write(weights)

    def snapshot(self) -> dict[str, Any]:
        return {}

    def restore(self, snapshot: dict[str, Any]) -> None:
        """The agent that owns the store restores it."""


class Remember(Rule):
    """The acting agent's rule: keep each transition, and every so often put `size` kept ones through `agent`.

    That second agent has the method's own rule. It takes them one by one at random or, `in_order`, by episodes.
    """

    agent: Agent
    ring: Ring
    random: Random
    size: int
    every: int
    """Steps between updates. 0 only keeps transitions."""
    warmup: int
    kept: int
    owed: int
    in_order: bool
    position: int
    """The next row of the episode that `agent` is going through."""
    order: Ints
    drawn: int
    """If `order` lists any rows, they are drawn without replacement, and so many have been in this pass."""
    acting: Any
    """The acting agent's exploration rate, which an expected next value follows."""

    def prepare(self, step: Step) -> float:
        return 0.0

    def norm(self, row: Row, next_row: Row, step: Step) -> float:
        return 0.0

    def has_room(self) -> bool:
        return self.agent.rule.has_room()

    def update(self, store: Store, row: Row, next_row: Row, step: Step) -> bool:
        overtaken = self.agent.going and self.position == self.ring.head
        if overtaken and not self.agent.cut():
            return False
        self.ring.keep(row, next_row, step)
        self.kept += 1
        if self.every == 0 or self.kept < self.warmup or self.kept % self.every:
            return True
        self.agent.step_size.rate.current = step.step_size
        self.agent.explorer.epsilon.current = self.acting.current
        return self.replay(self.size)

    def draw(self) -> int:
        order = self.order
        if len(order) == 0:
            while True:
                i = self.random.integers(self.ring.count)
                if not self.in_order or self.ring.starts(i):
                    return i
        first = self.drawn % len(order)
        chosen, self.drawn = first + self.random.integers(len(order) - first), first + 1
        order[first], order[chosen] = order[chosen], order[first]
        return order[first]

    def load(self, i: int, row: Row, following: bool) -> bool:
        ring = self.ring
        row.load(ring.next_state if following else ring.state, i)
        row.load_mask(ring.next_allowed if following else ring.allowed, i)
        return self.agent.encode(row)

    def teach(self, i: int, ends: bool) -> bool:
        self.ring.describe(i, self.agent.step)
        self.agent.step.ends = ends
        return self.agent.learn(0.0, self.ring.notes[i, NEXT_RATIO])

    @kernel(inline=False)
    def replay(self, count: int) -> bool:
        """False if the agent failed. What it has no room for stays `owed`."""
        agent, ring = self.agent, self.ring
        self.owed += count
        while self.owed > 0 and agent.rule.has_room():
            i = self.position if agent.going else self.draw()
            if not (agent.going or self.load(i, agent.row(), False)):
                return False
            terminated = ring.notes[i, TERMINATED] != 0.0
            if not (terminated or self.load(i, agent.next_row(), True)):
                return False
            self.position, self.owed = ring.after(i), self.owed - 1
            if not self.teach(i, terminated or not self.in_order or ring.starts(self.position)):
                return False
        return True

    # The methods below run in Python.

    def reserve(self, columns: int, like: dict[str, Any] | None = None) -> None:
        self.ring.widen(columns)
        self.agent.even.columns = self.agent.odd.columns = columns
        self.agent.rule.reserve(columns, None if like is None else like["agent"]["rule"])

    def sound(self, actions: int) -> bool:
        agent, ring = self.agent, self.ring
        inside = 0 <= self.position < len(ring.notes) and agent.even.columns == agent.odd.columns == ring.state.shape[1]
        return inside and ring.sound(actions) and agent.store.sound() and agent.rule.sound(actions)


class RememberBatches(Remember):
    """For a `MiniBatch` store, which values all of an update's transitions before the rule sees the first."""

    lines: Ints

    @kernel(inline=False)
    def replay(self, count: int) -> bool:
        agent, ring, lines = self.agent, self.ring, self.lines
        store: Any = agent.store
        size = len(lines)
        self.owed += count
        while self.owed >= size:
            self.owed -= size
            row: Any = agent.row()
            for line in range(size):
                i = lines[line] = self.draw()
                if not self.load(i, row, False):
                    return False
                store.place(row, line)
                if not (ring.notes[i, TERMINATED] != 0.0 or self.load(i, row, True)):
                    return False
                store.place(row, size + line)
            store.evaluate()
            for line in range(size):
                row, next_row = agent.row(), agent.next_row()
                row.line, next_row.line, row.norm = line, size + line, store.norm  # type: ignore[attr-defined]
                next_row.load_mask(ring.next_allowed, lines[line])
                if not self.teach(lines[line], True):
                    return False
            store.descend()
        return True
