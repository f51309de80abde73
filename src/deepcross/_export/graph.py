"""Build an ONNX graph by writing arithmetic on its tensors."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

OPSETS = {"": 20, "ai.onnx.ml": 4}
IR_VERSION = 9


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor in the graph. As an operand, a Python int is an int64, and a float a double."""

    graph: Graph
    name: str

    def op(self, kind: str, *others: Any, **attributes: Any) -> Value:
        return self.graph.op(kind, self, *others, **attributes)

    def __add__(self, other: Any) -> Value:
        return self.op("Add", other)

    def __sub__(self, other: Any) -> Value:
        return self.op("Sub", other)

    def __mul__(self, other: Any) -> Value:
        return self.op("Mul", other)

    def __truediv__(self, other: Any) -> Value:
        """Division, which for integers drops the fraction."""
        return self.op("Div", other)

    def __mod__(self, other: Any) -> Value:
        return self.op("Mod", other)

    def __matmul__(self, other: Any) -> Value:
        return self.op("MatMul", other)

    def cast(self, dtype: type[np.generic]) -> Value:
        return self.op("Cast", to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def reshape(self, *shape: int) -> Value:
        """A 0 keeps that axis as it is."""
        return self.op("Reshape", shape)

    def columns(self, positions: int | Sequence[int] | np.ndarray) -> Value:
        return self.op("Gather", np.asarray(positions, np.int64), axis=1)

    def rows(self, positions: Value | int | Sequence[int] | np.ndarray) -> Value:
        """Far quicker than `columns`, which copies one number at a time."""
        return self.op("Gather", positions)

    def take(self, indices: Value, rows: int) -> Value:
        """A vector's values at a matrix of indices with so many rows. `Gather` is slower."""
        return self.op("GatherElements", indices.reshape(-1)).reshape(rows, -1)

    def transpose(self) -> Value:
        return self.op("Transpose", perm=[1, 0])

    def length(self) -> Value:
        """The size of the first axis, as a vector of one number."""
        return self.op("Shape", end=1)

    def any(self) -> Value:
        """Whether a mask, which may be empty, has a true value."""
        return self.op("NonZero").op("Size").cast(np.bool_)

    def where(self, then: Any, otherwise: Any) -> Value:
        return self.op("Where", then, otherwise)

    def split(self, delimiter: str, **attributes: Any) -> Value:
        """The pieces of each text along a new last axis, padded with empty texts."""
        counts = self.graph.fresh_name()  # An output that the operator requires.
        return self.op("StringSplit", delimiter=delimiter, more_outputs=[counts], **attributes)

    def look_up(self, keys: np.ndarray, values: np.ndarray, default: int) -> Value:
        """The int64 value of each key."""
        return self.op(
            "LabelEncoder",
            domain="ai.onnx.ml",
            keys_tensor=numpy_helper.from_array(keys),
            values_tensor=numpy_helper.from_array(values.astype(np.int64)),
            default_tensor=numpy_helper.from_array(np.array([default], np.int64)),
        )


class Graph:
    """Nodes and constants. The constants stay arrays, since they may pass protobuf's 2 GB."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self.constants: dict[str, np.ndarray] = {}
        self._nodes: list[onnx.NodeProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []
        self._names = set(reserved)

    def fresh_name(self) -> str:
        name = f"_{len(self._names)}"
        while name in self._names:
            name += "_"
        self._names.add(name)
        return name

    def input(self, name: str, dtype: DTypeLike, row_shape: Sequence[int] = ()) -> Value:
        """Declare an input of the shape `(n, *row_shape)`, or with one row that stands for all."""
        # Each has its own name for its rows, or a runtime would take all their sizes to be equal.
        self._inputs.append(_describe(name, dtype, [f"n_or_1_{len(self._inputs)}", *row_shape]))
        return Value(self, name)

    def optional_input(self, name: str, default_row: np.ndarray) -> Value:
        """Declare an input that may be left out. It then has this one row."""
        self.constants[name] = default_row[None]
        return self.input(name, default_row.dtype, default_row.shape)

    def output(self, name: str, value: Value, dtype: type, row_shape: Sequence[int] = ()) -> None:
        self._nodes.append(helper.make_node("Identity", [value.name], [name]))
        self._outputs.append(_describe(name, dtype, ["n", *row_shape]))

    def constant(self, values: Any) -> Value:
        array = np.asarray(values)
        name = self.fresh_name()
        self.constants[name] = array.astype(object) if array.dtype.kind == "U" else array
        return Value(self, name)

    def op(
        self, kind: str, *inputs: Any, more_outputs: Sequence[str] = (), **attributes: Any
    ) -> Value:
        names = [(x if isinstance(x, Value) else self.constant(x)).name for x in inputs]
        result = Value(self, self.fresh_name())
        self._nodes.append(
            helper.make_node(kind, names, [result.name, *more_outputs], **attributes)
        )
        return result

    def loop(
        self,
        step: Callable[..., tuple[Value, Sequence[Value]]],
        vectors: Sequence[Value],
        *,
        dtypes: Sequence[type],
        condition: Value,
        limit: int,
    ) -> list[Value]:
        """Repeat `step` on some vectors while a condition holds, at most `limit` times.

        It returns the next condition and the next vectors, whose lengths may change.
        """
        outer_nodes, self._nodes = self._nodes, []
        inputs = [Value(self, self.fresh_name()) for _ in range(2 + len(vectors))]
        goes_on, results = step(*inputs[2:])  # The first two are the count and the condition.
        kinds = [helper.np_dtype_to_tensor_dtype(np.dtype(t)) for t in (np.int64, bool, *dtypes)]
        types = [(kind, [] if number < 2 else [None]) for number, kind in enumerate(kinds)]

        def described(values: Sequence[Value]) -> list[onnx.ValueInfoProto]:
            pairs = zip(values, types[-len(values) :], strict=True)
            return [helper.make_tensor_value_info(value.name, *kind) for value, kind in pairs]

        outputs = described([goes_on, *results])
        body = helper.make_graph(self._nodes, self.fresh_name(), described(inputs), outputs)
        self._nodes = outer_nodes
        others = [self.fresh_name() for _ in vectors[1:]]
        first = self.op("Loop", limit, condition, *vectors, more_outputs=others, body=body)
        return [first, *(Value(self, name) for name in others)]

    def branch(
        self,
        condition: Value,
        then: Callable[[], Value],
        otherwise: Callable[[], Value],
        *,
        dtype: type,
        axes: int,
    ) -> Value:
        """The result of one of two functions. Unlike with `where`, only that one's nodes run."""

        def body(build: Callable[[], Value]) -> onnx.GraphProto:
            outer_nodes, self._nodes = self._nodes, []
            result = _describe(build().op("Identity").name, dtype, [None] * axes)
            nodes, self._nodes = self._nodes, outer_nodes
            return helper.make_graph(nodes, self.fresh_name(), [], [result])

        return self.op("If", condition, then_branch=body(then), else_branch=body(otherwise))

    def join(self, parts: Sequence[Value], axis: int = 1) -> Value:
        return parts[0] if len(parts) == 1 else self.op("Concat", *parts, axis=axis)

    def stack(self, vectors: Sequence[Value]) -> Value:
        """A matrix whose rows are these vectors, which have one length."""
        return self.join(vectors, axis=0).reshape(len(vectors), -1)

    def without_constants(self) -> onnx.ModelProto:
        graph = helper.make_graph(self._nodes, "deepcross", self._inputs, self._outputs)
        opsets = [helper.make_opsetid(domain, version) for domain, version in OPSETS.items()]
        return helper.make_model(
            graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="deepcross"
        )


def _describe(
    name: str, dtype: DTypeLike, shape: Sequence[int | str | None]
) -> onnx.ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, kind, shape)
