"""What rules may ask of a value function's weights."""

from typing import Any

from valuefit.core.arrays import Floats
from valuefit.core.jit.parts import Part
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

    def replace_trace(self, row: Row, action: int, amount: float) -> bool:
        """z = amount wherever x is 1. False if x is not all 0 and 1."""
        raise NotImplementedError

    def trace_dot(self, row: Row, action: int) -> float:
        """z · x"""
        raise NotImplementedError

    def follow_trace(self, amount: float) -> None:
        """w += amount · z"""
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

    def read(self) -> Any:
        """A copy of w, with a row for each block of weights."""
        raise NotImplementedError

    def write(self, weights: Any) -> None:
        """Set w from an array shaped like `read()`."""
        raise NotImplementedError

    def sound(self) -> bool:
        """Whether a store restored from a file is safe for kernels."""
        return True
