"""The forward view and Monte Carlo: rules that wait for the end of the episode."""

from typing import Any

import numpy as np

from valuefit.approximators.stores.store import Store
from valuefit.core.arrays import Flags, Floats
from valuefit.core.errors import InputError
from valuefit.core.jit.compiling import kernel
from valuefit.core.jit.links import Link
from valuefit.core.jit.parts import Memory
from valuefit.features.base import Features
from valuefit.features.row import Row
from valuefit.incremental.rules import Rule
from valuefit.incremental.step import Step

_NOTED = (
    "action",
    "value",
    "error",
    "decay",
    "weight",
    "step_size",
    "reward",
    "discount",
    "next_value",
    "ratio",
    "norm",
)
ACTION, VALUE, ERROR, DECAY, WEIGHT, STEP_SIZE, REWARD, DISCOUNT, NEXT_VALUE, RATIO, NORM, TARGET = range(12)
"""The columns of an episode's notes."""
_FIRST_ROOM = 256
_LARGEST_PRODUCT = 1e200
"""Keeps a product of ratios finite, so that a ratio of 0 before it still gives 0."""


class Forward(Rule):
    """w += α (G − v(S)) x for each step in order, where G is the λ-return (Sutton & Barto, section 12.1).

    The weights stand still during an episode, so G = v + Σ δ Π γλρ, from the errors noted on the way.
    At λ = 1 this is Monte Carlo.
    """

    trace = "forward"
    needs_episodes = True
    encoder: Link
    row: Row
    states: Floats
    allowed: Flags
    notes: Floats
    length: int

    @classmethod
    def over(cls, features: Features, **fields: Any) -> "Forward":
        """An empty episode. Only joint features need their masks kept."""
        row, flags = features.row(), features.actions_ * features.joint
        room = {
            "states": np.zeros((0, 0)),
            "allowed": np.zeros((0, flags), dtype=bool),
            "notes": np.zeros((0, TARGET + 1)),
        }
        return cls(encoder=features.link(), row=row, **room, **fields)

    def prepare(self, step: Step) -> float:
        return 0.0

    def has_room(self, steps: int) -> bool:
        return self.length + steps <= len(self.notes)

    def update(self, store: Store, row: Row, next_row: Row, step: Step) -> None:
        t, notes = self.length, self.notes
        for j in range(row.columns):
            self.states[t, j] = row.state[j]
        for action in range(self.allowed.shape[1]):
            self.allowed[t, action] = row.allowed[action]
        notes[t, ACTION], notes[t, VALUE], notes[t, ERROR] = step.action, step.value, step.error
        notes[t, DECAY], notes[t, WEIGHT], notes[t, STEP_SIZE] = step.decay, step.weight, step.step_size
        notes[t, REWARD], notes[t, DISCOUNT] = step.reward, step.discount
        notes[t, NEXT_VALUE], notes[t, RATIO], notes[t, NORM] = step.next_value, step.ratio, row.norm
        self.length = t + 1

    def set_targets(self) -> None:
        """Fill each step's TARGET. A subclass may change its WEIGHT too."""
        notes, ahead = self.notes, 0.0
        for t in range(self.length - 1, -1, -1):
            advantage = notes[t, ERROR] + ahead
            notes[t, TARGET] = notes[t, VALUE] + advantage
            ahead = notes[t, DECAY] * advantage

    @kernel(inline=False)
    def finish(self, store: Store, limit: float) -> bool:
        self.set_targets()
        row, notes, length = self.row, self.notes, self.length
        self.length = 0
        for t in range(length):
            row.load(self.states, t)
            if row.joint:
                row.load_mask(self.allowed, t)
            if not self.encoder.run(row):
                return False
            action = int(notes[t, ACTION])
            value = store.value(row, action)
            amount = notes[t, STEP_SIZE] * notes[t, WEIGHT] * (notes[t, TARGET] - value)
            if not abs(value) + abs(amount) * row.norm <= limit:
                return False
            store.add(row, action, amount)
            store.commit()
        return True

    def reserve(self, columns: int, steps: int) -> None:
        self.row.columns = columns
        if self.length + steps > len(self.notes) or columns != self.states.shape[1]:
            self._resize(max(2 * (self.length + steps), len(self.notes), _FIRST_ROOM), columns)

    def _resize(self, rows: int, columns: int) -> None:
        for name, width in (("states", columns), ("allowed", self.allowed.shape[1]), ("notes", TARGET + 1)):
            old = getattr(self, name)[: self.length, :width]
            setattr(self, name, np.pad(old, ((0, rows - len(old)), (0, width - old.shape[1]))))

    def pending(self) -> bool:
        return self.length > 0

    def memory(self) -> Memory:
        episode = {"state": self.states[: self.length].copy(), "allowed": self.allowed[: self.length].copy()}
        episode |= dict(zip(_NOTED, self.notes[: self.length].T.copy(), strict=False))
        return super().memory() | {"episode": episode}

    def recall(self, memory: Memory) -> None:
        super().recall(memory)
        self.length, episode = 0, memory.get("episode")
        if episode and (length := len(episode["action"])):
            if not np.isin(episode["action"], range(self.row.actions)).all():
                raise InputError("its open episode takes actions that it does not have.")
            self._resize(2 * length, episode["state"].shape[1])
            self.states[:length], self.allowed[:length], self.length = episode["state"], episode["allowed"], length
            self.notes[:length, :TARGET] = np.column_stack([episode[name] for name in _NOTED])


class WholeReturn(Forward):
    """Monte Carlo with one product of ratios W for the whole return (Sutton & Barto, section 5.5).

    Ordinary: w += α (W G − v) x. Weighted: w += α W (G − v) x, and an adaptive α is divided by the mean W so far.
    """

    remembered = ("total_product", "count")
    weighted: bool
    of_states: bool
    """For Q the first action is given, so its ratio is left out."""
    adaptive: bool
    total_product: float
    count: float

    def norm(self, row: Row, next_row: Row, step: Step) -> float:
        return row.norm

    def set_targets(self) -> None:
        notes, later = self.notes, 1.0
        ahead = notes[self.length - 1, NEXT_VALUE] if self.length else 0.0
        for t in range(self.length - 1, -1, -1):
            ahead = notes[t, REWARD] + notes[t, DISCOUNT] * ahead
            onwards = min(later * notes[t, RATIO], _LARGEST_PRODUCT)
            product, later = onwards if self.of_states else later, onwards
            notes[t, TARGET], notes[t, WEIGHT] = (ahead, product) if self.weighted else (product * ahead, 1.0)
            self.total_product += product
        self.count += self.length
        if self.weighted and self.adaptive and self.total_product > 0.0:
            for t in range(self.length):
                weight = notes[t, WEIGHT] / self.total_product * self.count
                notes[t, WEIGHT] = weight / max(1.0, weight * notes[t, STEP_SIZE] * notes[t, NORM])
