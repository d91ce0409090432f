"""What rules may ask of a value function's weights."""

import numpy as np

from valuefit.core.arrays import Floats
from valuefit.core.errors import InputError
from valuefit.core.jit.parts import Memory, Part
from valuefit.features.row import Row


class Store(Part):
    """Owns the weights w and the trace z. Below, x is the gradient of an action's value: its features, if linear.

    V is the case of one action. A rule reads and adds in any order, then the loop calls `commit`.
    """

    def value(self, row: Row, action: int) -> float:
        raise NotImplementedError

    def values(self, row: Row, out: Floats) -> None:
        """The value of each allowed action. Other entries of `out` are unspecified."""
        for action in range(row.actions):
            if row.allows(action):
                out[action] = self.value(row, action)

    def add(self, row: Row, action: int, amount: float) -> None:
        """w += amount · x"""
        raise NotImplementedError

    def decay_trace(self, factor: float) -> None:
        """z *= factor"""
        raise NotImplementedError

    def add_trace(self, row: Row, action: int, amount: float) -> None:
        """z += amount · x"""
        raise NotImplementedError

    def replace_trace(self, row: Row, action: int, amount: float) -> None:
        """z = amount wherever x is 1, for features that are all 0 or 1."""
        raise NotImplementedError

    def trace_dot(self, row: Row, action: int) -> float:
        """z · x"""
        raise NotImplementedError

    def follow_trace(self, amount: float) -> None:
        """w += amount · z"""
        raise NotImplementedError

    # A rule that treats each weight apart goes through the entries of x: k runs up to `entries(row, action)`.

    def entries(self, row: Row, action: int) -> int:
        """How many entries of x may be other than 0. The three methods below then refer to this x."""
        return row.count

    def entry(self, row: Row, action: int, k: int) -> float:
        return row.value[action * row.count + k] if row.joint else row.amount(k)

    def position(self, row: Row, action: int, k: int) -> int:
        """Which weight the entry is for, as an index into `weights_.ravel()`."""
        raise NotImplementedError

    def add_entry(self, row: Row, action: int, k: int, amount: float) -> None:
        """That weight += amount"""
        raise NotImplementedError

    # Gradient TD keeps helper weights h beside w. Only a store made for it gives the next five methods.

    def helper_value(self, row: Row, action: int) -> float:
        """h · x"""
        raise NotImplementedError

    def trace_helper(self) -> float:
        """z · h"""
        raise NotImplementedError

    def add_helper(self, row: Row, action: int, amount: float) -> None:
        """h += amount · x"""
        raise NotImplementedError

    def helper_follow_trace(self, amount: float) -> None:
        """h += amount · z"""
        raise NotImplementedError

    def shrink_helper(self, factor: float) -> None:
        """h *= factor"""
        raise NotImplementedError

    def add_curvature(self, row: Row, action: int, amount: float) -> None:
        """w += amount · ∇²v h, which is nothing if v is linear. A rule calls it before it changes h."""

    def commit(self) -> None:
        """End a step. A store whose gradients depend on w applies what was added only now."""

    # The methods below run in Python.

    @property
    def shape(self) -> tuple[int, int]:
        """Of the weights: a row for each block."""
        raise NotImplementedError

    def read(self) -> Floats:
        """A copy of w."""
        raise NotImplementedError

    def write(self, weights: Floats | float) -> None:
        """Set w to an array of its shape, or to one number."""
        raise NotImplementedError

    def memory(self) -> Memory:
        return super().memory() | {"weights": self.read()}

    def recall(self, memory: Memory) -> None:
        if np.shape(memory["weights"]) not in ((), self.shape):
            raise InputError(f"its weights have shape {memory['weights'].shape}, where its features give {self.shape}.")
        self.write(memory["weights"])
        super().recall(memory)
