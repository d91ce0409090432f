"""What a model computes for one state, as a graph of array operations. Each format is written from this."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np

from valuefit.core.arrays import Floats, Ints

FLOAT, INT, BOOL = np.dtype(np.float64), np.dtype(np.int64), np.dtype(bool)


@dataclasses.dataclass(eq=False)
class Node:
    """An array. Operators broadcast as NumPy's do, and `//` and `%` are for integers of 0 or more.

    `detail` is an input's name, a constant's array, the axis of a `sum` or an `expand`, or the depth of `leaves`.
    """

    operation: str
    operands: tuple["Node", ...]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    detail: Any = None

    __array_ufunc__ = None

    def __add__(self, other: Any) -> "Node":
        return _each("add", self, other)

    def __sub__(self, other: Any) -> "Node":
        return _each("subtract", self, other)

    def __mul__(self, other: Any) -> "Node":
        return _each("multiply", self, other)

    def __floordiv__(self, other: Any) -> "Node":
        return _each("divide", self, other)

    def __mod__(self, other: Any) -> "Node":
        return _each("remainder", self, other)

    def __lt__(self, other: Any) -> "Node":
        return _each("less", self, other, dtype=BOOL)

    def __gt__(self, other: Any) -> "Node":
        return _each("less", other, self, dtype=BOOL)

    def __and__(self, other: Any) -> "Node":
        return _each("and", self, other)

    def __or__(self, other: Any) -> "Node":
        return _each("or", self, other)

    def __invert__(self) -> "Node":
        return _each("not", self)

    def equals(self, other: Any) -> "Node":
        return _each("equal", self, other, dtype=BOOL)

    def apply(self, function: str) -> "Node":
        """One of exp, sin, sqrt, tanh and abs; or `round`, which keeps a compiler from fusing it into a later sum."""
        return _each(function, self)

    def cast(self, dtype: np.dtype[Any]) -> "Node":
        """To an integer, a float is cut towards 0, and must be in range."""
        return _each("cast", self, dtype=dtype)

    def expand(self, axis: int) -> "Node":
        """With a new axis of length 1."""
        return Node("expand", (self,), (*self.shape[:axis], 1, *self.shape[axis:]), self.dtype, axis)

    def sum(self, axis: int = -1) -> "Node":
        axis %= len(self.shape)
        return Node("sum", (self,), self.shape[:axis] + self.shape[axis + 1 :], self.dtype, axis)

    def any(self) -> "Node":
        return self.cast(INT).sum() > 0

    def all(self) -> "Node":
        return ~(~self).any()

    def argmax(self) -> "Node":
        """The place of a vector's first largest entry."""
        return Node("argmax", (self,), (), INT)

    def __matmul__(self, matrix: np.ndarray) -> "Node":
        """A vector times a fixed matrix, which is held with a row for each output."""
        return Node("dot", (self, constant(np.transpose(matrix))), matrix.shape[1:], FLOAT)


def given(name: str, length: int, dtype: np.dtype[Any]) -> Node:
    return Node("input", (), (length,), dtype, name)


def constant(value: Any, dtype: np.dtype[Any] | None = None) -> Node:
    if isinstance(value, Node):
        return value
    dtype = dtype or {"f": FLOAT, "b": BOOL}.get(np.asarray(value).dtype.kind, INT)
    return Node("constant", (), np.shape(value), dtype, np.array(value, dtype, order="C"))


def _each(operation: str, *operands: Any, dtype: np.dtype[Any] | None = None, condition: Any = None) -> Node:
    """An operation on each entry. Numbers and arrays take the type of the node beside them."""
    shared = next((each.dtype for each in operands if isinstance(each, Node)), None)
    nodes = [*(() if condition is None else [constant(condition)]), *(constant(each, shared) for each in operands)]
    shape = np.broadcast_shapes(*(each.shape for each in nodes))
    for place, node in enumerate(nodes):
        while node.operation != "constant" and len(nodes[place].shape) < len(shape):
            nodes[place] = nodes[place].expand(0)
    return Node(operation, tuple(nodes), shape, dtype or nodes[-1].dtype)


def where(condition: Any, then: Any, otherwise: Any) -> Node:
    """For numbers, not flags. Both sides may be worked out."""
    return _each("where", then, otherwise, condition=condition)


def clip(value: Node, low: Any, high: Any) -> Node:
    raised = where(value > low, value, low)
    return where(raised < high, raised, high)


def take(source: Any, index: Any) -> Node:
    """`source[index]`. One of the two is fixed."""
    source, index = constant(source), constant(index)
    return Node("take", (source, index), index.shape + source.shape[1:], source.dtype)


def leaves(state: Node, roots: Ints, column: Ints, threshold: Floats, left: Ints, right: Ints) -> Node:
    """The node that the state reaches in each tree: `left` where its `column` is at most `threshold`.

    A leaf leads to itself on both sides.
    """
    depth, level = 0, roots
    while len(level := level[left[level] != level]):
        depth, level = depth + 1, np.unique([left[level], right[level]])
    tables = map(constant, (roots, column, threshold, left, right))
    return Node("leaves", (state, *tables), roots.shape, INT, depth)


def ordered(outputs: Iterable[Node]) -> list[Node]:
    """All that the outputs need, each after its operands."""
    done: dict[Node, None] = {}
    waiting = list(outputs)[::-1]
    while waiting:
        if needed := [each for each in waiting[-1].operands if each not in done]:
            waiting += needed[::-1]
        else:
            done[waiting.pop()] = None
    return list(done)


def narrowed(array: np.ndarray) -> np.ndarray:
    """The same numbers in the smallest type that holds them exactly."""
    kinds = {"f": (np.float32,), "i": (np.uint8, np.uint16, np.int32, np.uint32), "b": ()}[array.dtype.kind]
    with np.errstate(over="ignore"):
        return next((narrow for kind in kinds if ((narrow := array.astype(kind)) == array).all()), array)
