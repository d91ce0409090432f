"""A model as an ONNX graph over a batch of states. Every array but the constants gains a first axis."""

import itertools
import json
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from valuefit.advice.policy import SUPPORT
from valuefit.export.graph import BOOL, FLOAT, INT, Node, narrowed, ordered
from valuefit.export.programs import Program, action_labels

_OPSET, _ML_OPSET, _IR_VERSION = 17, 2, 8
_OPERATORS = {
    "add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div", "remainder": "Mod", "less": "Less",
    "equal": "Equal", "and": "And", "or": "Or", "not": "Not", "where": "Where", "exp": "Exp", "sin": "Sin",
    "sqrt": "Sqrt", "tanh": "Tanh", "abs": "Abs", "round": "Identity",
}  # fmt: skip
_element = helper.np_dtype_to_tensor_dtype


class _Builder:
    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._serial = itertools.count()

    def apply(self, operator: str, *inputs: str, output: str | None = None, **attributes: Any) -> str:
        output = output or f"array{next(self._serial)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def fixed(self, value: Any) -> str:
        array = np.asarray(value)
        stored = narrowed(array) if array.size > 64 and array.dtype != object else array
        self.constants.append(numpy_helper.from_array(stored, name := f"table{next(self._serial)}"))
        return name if stored.dtype == array.dtype else self.apply("Cast", name, to=_element(array.dtype))

    def translate(self, node: Node, inputs: list[str], batched: list[bool]) -> str:
        first = int(batched[0])
        match node.operation:
            case "expand":
                return self.apply("Unsqueeze", *inputs, self.fixed([node.detail + first]))
            case "sum":
                return self.apply("ReduceSum", *inputs, self.fixed([node.detail + first]), keepdims=0)
            case "argmax":
                return self.apply("ArgMax", *inputs, axis=first, keepdims=0)
            case "take":
                return self.apply("Gather", *inputs, axis=first)
            case "leaves":
                return self._leaves(node, *inputs)
            case "dot":
                return self.apply("Gemm", *inputs, transB=1)
            case "cast":
                return self.apply("Cast", *inputs, to=_element(node.dtype))
        return self.apply(_OPERATORS[node.operation], *inputs)

    def _leaves(self, node: Node, state: str, roots: str, *tables: str) -> str:
        """Every walk takes as many steps as the deepest tree has."""
        shape = self.apply("Concat", self.apply("Shape", state, end=1), self.fixed(node.shape), axis=0)
        at = self.apply("Expand", roots, shape)
        for _ in range(node.detail):
            column, threshold, left, right = (self.apply("Gather", each, at) for each in tables)
            beyond = self.apply("Less", threshold, self.apply("GatherElements", state, column, axis=1))
            at = self.apply("Where", beyond, right, left)
        return at

    def coded(self, program: Program) -> str:
        """States of text as numbers: a label's place in its list or −1, and other columns as they read."""
        columns = []
        for j in range(program.states.dimension):
            column = self.apply("Gather", "state", self.fixed([j]), axis=1)
            if texts := program.texts.get(j):
                mapping: dict[str, Any] = {
                    "keys_strings": texts,
                    "values_int64s": range(len(texts)),
                    "default_int64": -1,
                }
                column = self.apply("LabelEncoder", column, domain="ai.onnx.ml", **mapping)
            columns.append(self.apply("Cast", column, to=TensorProto.DOUBLE))
        return self.apply("Concat", *columns, axis=1)


def _with_refusal(labels: np.ndarray) -> np.ndarray:
    """The labels, then what stands for no action, where the number −1 finds it."""
    none = {FLOAT: np.nan, INT: min(labels.min(), 0) - 1 if labels.dtype == INT else 0}.get(labels.dtype, "")
    return np.concatenate([labels, np.full((1, *labels.shape[1:]), none, labels.dtype)])


def _described(name: str, dtype: Any, shape: tuple[int, ...], rows: str = "batch") -> Any:
    return helper.make_tensor_value_info(name, _element(np.dtype(dtype)), [rows, *shape])


def serialized(program: Program) -> bytes:
    builder, space = _Builder(), program.states
    inputs = [_described("state", object if program.texts else FLOAT, (space.dimension,))]
    given = {"state": builder.coded(program) if program.texts else "state", "allowed": "allowed"}
    names: dict[Node, str] = {}
    batched: dict[Node, bool] = {}
    for node in ordered(program.outputs.values()):
        flags = [batched[each] for each in node.operands]
        batched[node] = node.operation == "input" or any(flags)
        if node.operands:
            names[node] = builder.translate(node, [names[each] for each in node.operands], flags)
        else:
            names[node] = given[node.detail] if batched[node] else builder.fixed(node.detail)
    results = {name: names[node] for name, node in program.outputs.items()}

    builder.apply("Reshape", results["values"], builder.fixed([-1, *program.value_shape]), output="values")
    outputs = [_described("values", FLOAT, program.value_shape)]
    facts: dict[str, Any] = {"columns": space.names, "state_labels": space.labels, "costs": bool(program.costs)}
    if program.actions is not None:
        labels = action_labels(program.actions)
        builder.apply("Gather", builder.fixed(_with_refusal(labels)), results["action"], output="action", axis=0)
        outputs.insert(0, _described("action", labels.dtype, labels.shape[1:]))
        # An input that is also a constant is optional.
        inputs.append(_described("allowed", BOOL, (len(labels),), "masks"))
        builder.constants.append(numpy_helper.from_array(np.ones((1, len(labels)), bool), "allowed"))
        facts["actions"] = labels.tolist()
    if "support" in results:
        builder.apply("Identity", results["support"], output="support")
        outputs.append(_described("support", INT, ()))
        facts["support"] = SUPPORT

    opsets = [helper.make_opsetid("", _OPSET), *[helper.make_opsetid("ai.onnx.ml", _ML_OPSET)] * bool(program.texts)]
    graph = helper.make_graph(builder.nodes, program.title, inputs, outputs, builder.constants)
    model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="valuefit")
    helper.set_model_props(model, {name: json.dumps(fact, default=str) for name, fact in facts.items()})
    onnx.checker.check_model(model)
    return bytes(model.SerializeToString())
