"""The transitions that replay draws from."""

import numpy as np

from valuefit.core import checks
from valuefit.core.arrays import Flags, Floats
from valuefit.core.errors import InputError
from valuefit.core.jit.parts import Memory, Part, fill
from valuefit.features.row import Row
from valuefit.incremental.step import NONE, Step

_NUMBERS = ("action", "next_action", "reward", "ratio", "next_ratio", "terminated", "starts")
ACTION, NEXT_ACTION, REWARD, RATIO, NEXT_RATIO, TERMINATED, STARTS = range(len(_NUMBERS))
_TABLES = ("state", "next_state", "allowed", "next_allowed", "next_probabilities")


class ReplayBuffer(Part):
    """The last `count` transitions. The next is written to row `head`."""

    state: Floats
    next_state: Floats
    allowed: Flags
    next_allowed: Flags
    next_probabilities: Floats
    numbers: Floats
    """A transition's other numbers lie side by side, so that drawing it reads one cache line."""
    count: int
    head: int

    @classmethod
    def sized(cls, capacity: int, actions: int, with_probabilities: bool) -> "ReplayBuffer":
        """`widen` makes room for states. Rows take no memory until they are written."""
        checks.fits_in_memory("The replay buffer", capacity * (STARTS + actions) // 4, "Lower capacity.")
        return cls(
            **{name: np.zeros((capacity, 0)) for name in ("state", "next_state")},
            **{name: np.zeros((capacity, actions), dtype=bool) for name in ("allowed", "next_allowed")},
            next_probabilities=np.zeros((capacity, actions * with_probabilities)),
            numbers=np.zeros((capacity, len(_NUMBERS))),
        )

    def add(self, row: Row, next_row: Row, step: Step) -> None:
        i, numbers = self.head, self.numbers
        for j in range(row.columns):
            self.state[i, j], self.next_state[i, j] = row.state[j], next_row.state[j]
        for action in range(row.actions):
            self.allowed[i, action], self.next_allowed[i, action] = row.allows(action), next_row.allows(action)
        for action in range(self.next_probabilities.shape[1]):
            self.next_probabilities[i, action] = step.next_probabilities[action]
        numbers[i, ACTION], numbers[i, NEXT_ACTION] = step.action, step.next_action
        numbers[i, RATIO], numbers[i, NEXT_RATIO] = step.ratio, step.next_ratio
        numbers[i, REWARD], numbers[i, TERMINATED], numbers[i, STARTS] = step.reward, step.terminated, step.carry == 0.0
        self.head, self.count = self.after(i), min(self.count + 1, len(numbers))

    def after(self, i: int) -> int:
        return i + 1 if i + 1 < len(self.numbers) else 0

    def starts(self, i: int) -> bool:
        """Whether row i continues no row that is still held."""
        return i == self.head or self.numbers[i, STARTS] != 0.0

    def terminates(self, i: int) -> bool:
        return self.numbers[i, TERMINATED] != 0.0

    def describe(self, i: int, step: Step) -> None:
        numbers = self.numbers
        step.action, step.next_action = int(numbers[i, ACTION]), int(numbers[i, NEXT_ACTION])
        step.ratio, step.next_ratio = numbers[i, RATIO], numbers[i, NEXT_RATIO]
        step.reward, step.terminated = numbers[i, REWARD], self.terminates(i)
        for action in range(self.next_probabilities.shape[1]):
            step.next_probabilities[action] = self.next_probabilities[i, action]

    # The methods below run in Python.

    def widen(self, columns: int) -> None:
        if columns > self.state.shape[1]:
            checks.fits_in_memory("The replay buffer", len(self.numbers) * columns // 4, "Lower capacity.")
            for name in ("state", "next_state"):
                old, new = getattr(self, name)[: self.count], np.zeros((len(self.numbers), columns))
                new[: self.count, : old.shape[1]] = old
                setattr(self, name, new)

    def memory(self) -> Memory:
        numbers = dict(zip(_NUMBERS, self.numbers[: self.count].T.copy(), strict=True))
        return {name: getattr(self, name)[: self.count].copy() for name in _TABLES} | numbers | {"head": self.head}

    def recall(self, memory: Memory) -> None:
        self.widen(memory["state"].shape[1])
        self.count, self.head, actions = len(memory["state"]), memory["head"], self.allowed.shape[1]
        for name in _TABLES if self.count else ():
            fill(getattr(self, name)[: self.count], memory[name], name)
        self.numbers[: self.count] = np.column_stack([memory[name] for name in _NUMBERS])
        known = np.isin(memory["action"], range(actions)) & np.isin(memory["next_action"], range(NONE, actions))
        if not (known.all() and self.head < len(self.numbers) and self.count in (self.head, len(self.numbers))):
            raise InputError("its replay buffer is not consistent.")
