"""One state's features in compiled code, and the kernels that fill them."""

import math

from valuefit.core.arrays import Flags, Floats, Indices, Ints
from valuefit.core.jit.links import Link
from valuefit.core.jit.parts import Memory, Part, Size, fill
from valuefit.core.jit.vectors import copy_into, dot


class Row(Part):
    """A state, the actions allowed in it, and its features.

    Feature `index[k]` has `value[k]`, for k below `count`; an index may repeat. Dense features keep
    `index[k]` = k. Joint features hold action a's vector from `value[a * count]`, for allowed actions only.
    """

    state: Floats
    columns: Size
    allowed: Flags
    actions: Size
    masked: Size
    """Whether `allowed` may hold a false. If not, no kernel needs to read it."""
    index: Indices
    value: Floats
    count: Size
    binary: Size
    """Whether `value` is always 1."""
    joint: Size
    norm: float
    """‖x‖², or for joint features the largest among the allowed actions."""

    def amount(self, k: int) -> float:
        return 1.0 if self.binary else self.value[k]

    def allows(self, action: int) -> bool:
        return not self.masked or self.allowed[action]

    def load(self, states: Floats, i: int) -> None:
        for j in range(self.columns):
            self.state[j] = states[i, j]

    def load_mask(self, masks: Flags, i: int) -> None:
        """Take row i of `masks`. If they have no rows, everything is allowed."""
        if self.masked:
            for action in range(self.actions):
                self.allowed[action] = len(masks) == 0 or masks[i, action]

    def holds(self, states: Floats, i: int) -> bool:
        for j in range(self.columns):
            if self.state[j] != states[i, j]:
                return False
        return True

    def measure(self) -> bool:
        """Set `norm`, and say whether every feature is finite."""
        if self.binary:
            self.norm = self.count
            return True
        self.norm = 0.0
        for block in range(self.actions if self.joint else 1):
            if not self.joint or self.allows(block):
                norm = dot(self.value, block * self.count, self.value, block * self.count, self.count)
                if not math.isfinite(norm):
                    return False
                self.norm = max(self.norm, norm)
        return True

    def is_binary(self, action: int) -> bool:
        """Whether an action's features are all 0 or 1."""
        start = action * self.count if self.joint else 0
        for k in range(0 if self.binary else self.count):
            if self.value[start + k] != 0.0 and self.value[start + k] != 1.0:
                return False
        return True

    def memory(self) -> Memory:
        return {"state": self.state[: self.columns].copy(), "allowed": self.allowed.copy()}

    def recall(self, memory: Memory) -> None:
        """The features are still to be encoded."""
        fill(self.state[: self.columns], memory["state"], "state")
        fill(self.allowed, memory["allowed"], "mask")


class Encoder(Part):
    """The compiled side of a family of features."""

    def encode(self, row: Row) -> bool:
        """Fill the row's features from its state, and say whether that state has any."""
        raise NotImplementedError

    def run(self, row: Row) -> bool:
        return self.encode(row) and row.measure()


class Batch(Part):
    """Encodes many states. `value` has `width` numbers for each, and so has `index` if the features are sparse."""

    encoder: Link
    row: Row
    states: Floats
    allowed: Flags
    index: Indices
    value: Floats
    width: int
    counts: Ints

    def fill(self) -> int:
        """The number of rows encoded before the first failure."""
        row, index, value = self.row, self.index, self.value
        for i in range(len(self.states)):
            row.load(self.states, i)
            row.load_mask(self.allowed, i)
            if not self.encoder.run(row):
                return i
            self.counts[i] = row.count
            for k in range(row.count if len(index) else 0):
                index[i * self.width + k] = row.index[k]
            for block in range(row.actions if row.joint else 1):
                if not row.joint or row.allows(block):
                    copy_into(value, i * self.width + block * row.count, row.value, block * row.count, row.count)
            if row.joint:
                for action in range(row.actions):
                    self.allowed[i, action] = row.allowed[action]
        return len(self.states)
