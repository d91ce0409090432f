"""A graph as the body of a C function.

An array is kept only if its entries are read more than once. The others are worked out where they are read, which
keeps the stack small.
"""

import collections
import contextlib
import itertools
import math
import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np

from valuefit.export.graph import BOOL, FLOAT, INT, Node, narrowed, ordered

_TYPES = {FLOAT: "double", INT: "int64_t", BOOL: "unsigned char", np.dtype(np.float32): "float"}
_FORMS = {
    "add": "({} + {})", "subtract": "({} - {})", "multiply": "({} * {})", "divide": "({} / {})",
    "remainder": "({} % {})", "less": "({} < {})", "equal": "({} == {})", "and": "({} && {})", "or": "({} || {})",
    "not": "(!{})", "where": "({} ? {} : {})", "exp": "exp({})", "sin": "sin({})", "sqrt": "sqrt({})",
    "tanh": "tanh({})", "abs": "fabs({})", "round": "{}",
}  # fmt: skip
_DEEPEST = 16
"""Longer chains of operations are broken up, as C99 promises only 63 levels of brackets."""
Index = tuple[str, ...]


def type_name(dtype: np.dtype[Any]) -> str:
    return _TYPES.get(dtype) or f"{dtype.name}_t"


def literal(number: Any) -> str:
    """Floats are written with all their digits, so that they are read back exactly."""
    if not isinstance(number, float):
        return str(int(number))
    return repr(number) if math.isfinite(number) else "NAN" if math.isnan(number) else "-" * (number < 0) + "HUGE_VAL"


def table(kind: str, name: str, entries: list[str]) -> list[str]:
    each = max(108 // (max(map(len, entries)) + 2), 1)
    rows = (f"    {', '.join(entries[start : start + each])}," for start in range(0, len(entries), each))
    return [f"static const {kind} {name}[{len(entries)}] = {{", *rows, "};"]


def numbers(name: str, array: np.ndarray) -> list[str]:
    if array.dtype == np.float32:
        return table("float", name, [f"{x!s}f" if np.isfinite(x) else literal(float(x)) for x in array.ravel()])
    return table(type_name(array.dtype), name, list(map(literal, array.ravel().tolist())))


def _flat(shape: tuple[int, ...], index: Index) -> str:
    """The place of an entry. An axis of length 1, or one that is missing, is broadcast."""
    index = index[len(index) - len(shape) :]
    steps = ((index[axis], math.prod(shape[axis + 1 :])) for axis, length in enumerate(shape) if length > 1)
    return " + ".join(name if stride == 1 else f"{name} * {stride}" for name, stride in steps) or "0"


class Body:
    """Code that computes the `outputs`. `results` says which array holds each. `stack` and `tables` count bytes."""

    def __init__(self, outputs: dict[str, Node]) -> None:
        self._lines: list[str] = []
        self._table_lines: list[str] = []
        self.stack = self.tables = self._depth = 0
        self._names: dict[Node, str] = {}
        self._serial = itertools.count()
        for node in _kept(ordered(outputs.values()), list(outputs.values())):
            self._keep(node)
        self.results = {name: self._names[node] for name, node in outputs.items()}

    def text(self) -> str:
        return textwrap.indent("\n".join(self._table_lines + self._lines), "    ")

    def _name(self, stem: str) -> str:
        return f"{stem}{next(self._serial)}"

    def _say(self, line: str) -> None:
        self._lines.append("    " * self._depth + line)

    def _local(self, dtype: np.dtype[Any], value: str) -> str:
        self._say(f"{type_name(dtype)} {(name := self._name('x'))} = {value};")
        return name

    @contextlib.contextmanager
    def _over(self, *lengths: int) -> Iterator[Index]:
        names = tuple(self._name("i") if length > 1 else "0" for length in lengths)
        loops = [(name, length) for name, length in zip(names, lengths, strict=True) if length > 1]
        for name, length in loops:
            self._say(f"for (long {name} = 0; {name} < {length}; {name}++) {{")
            self._depth += 1
        yield names
        for _ in loops:
            self._depth -= 1
            self._say("}")

    def _tabulate(self, node: Node) -> None:
        name, stored = self._name("table"), narrowed(node.detail)
        self._names[node] = name if stored.dtype == node.dtype else f"({type_name(node.dtype)}){name}"
        self._table_lines += numbers(name, stored)
        self.tables += stored.nbytes

    def _keep(self, node: Node) -> None:
        name, size = self._name("array"), math.prod(node.shape)
        self._say(f"{'volatile ' * (node.operation == 'round')}{type_name(node.dtype)} {name}[{size}];")
        with self._over(*node.shape) as index:
            self._say(f"{name}[{_flat(node.shape, index)}] = {self._entry(node, index)};")
        self._names[node] = name
        self.stack += size * node.dtype.itemsize

    def _entry(self, node: Node, index: Index) -> str:
        """An expression for one entry. What it needs first is written out before it is returned."""
        index, operands = index[len(index) - len(node.shape) :], node.operands
        if node.operation == "constant" and node.detail.size > 1 and node not in self._names:
            self._tabulate(node)
        if node in self._names:
            return f"{self._names[node]}[{_flat(node.shape, index)}]"
        match node.operation:
            case "constant":
                return literal(node.detail.item())
            case "input":
                entry = f"{node.detail}[{_flat(node.shape, index)}]"
                return f"(!{node.detail} || {entry})" if node.dtype == BOOL else entry
            case "expand":
                return self._entry(operands[0], index[: node.detail] + index[node.detail + 1 :])
            case "take":
                rank = len(operands[1].shape)
                row = self._entry(operands[1], index[:rank])
                if operands[0].shape[0] == 1:
                    self._say(f"(void){row};")
                return self._entry(operands[0], (row, *index[rank:]))
            case "cast":
                return f"(({type_name(node.dtype)}){self._entry(operands[0], index)})"
            case "sum" | "dot":
                return self._total(node, index)
            case "leaves":
                return self._leaf(index, *operands)
            case "argmax":
                place, best = self._local(INT, "0"), self._local(FLOAT, "-HUGE_VAL")
                with self._over(*operands[0].shape) as (i,):
                    value = self._local(FLOAT, self._entry(operands[0], (i,)))
                    self._say(f"if ({value} > {best}) {{ {best} = {value}; {place} = {i}; }}")
                return place
        return _FORMS[node.operation].format(*(self._entry(each, index) for each in operands))

    def _leaf(self, index: Index, state: Node, roots: Node, columns: Node, *tables: Node) -> str:
        at = self._local(INT, self._entry(roots, index))
        column = self._entry(columns, (at,)) if state.shape[0] > 1 else "0"
        threshold, left, right = (self._entry(each, (at,)) for each in tables)
        self._say(f"while ({left} != {at}) {at} = {self._entry(state, (column,))} <= {threshold} ? {left} : {right};")
        return at

    def _total(self, node: Node, index: Index) -> str:
        total, first, axis = self._local(node.dtype, "0"), node.operands[0], node.detail or 0
        with self._over(first.shape[axis]) as (i,):
            if node.operation == "sum":
                term = self._entry(first, (*index[:axis], i, *index[axis:]))
            else:
                term = f"{self._entry(first, (i,))} * {self._entry(node.operands[1], (*index, i))}"
            self._say(f"{total} += {term};")
        return total


def _kept(nodes: list[Node], outputs: list[Node]) -> list[Node]:
    reads: collections.Counter[Node] = collections.Counter()
    for node in nodes:
        for place, operand in enumerate(node.operands):
            while operand.operation == "expand":
                operand = operand.operands[0]
            if node.operation in ("take", "leaves") and place == 0:
                reads[operand] += 2
            elif node.operation == "dot":
                reads[operand] += math.prod(node.shape)
            elif node.operation != "expand":
                reads[operand] += 1 + (math.prod(node.shape) > math.prod(operand.shape))
    kept, depth = [], dict.fromkeys(nodes, 0)
    for node in nodes:
        if node.operation not in ("constant", "input"):
            depth[node] = 1 + max(depth[each] for each in node.operands)
            if reads[node] > 1 or node.operation == "round" or depth[node] > _DEEPEST or node in outputs:
                kept.append(node)
                depth[node] = 0
    return kept
