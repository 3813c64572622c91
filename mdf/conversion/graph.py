"""A network as a list of plain operations, which both file formats can hold."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

Shape = tuple[int | None, ...]  # None is a size that the caller chooses, such as the batch's
SAMPLES = 64  # made-up inputs on which a converted model is checked


class Value(NamedTuple):
    """An input, a constant or the result of a node."""

    name: str
    shape: Shape
    dtype: str = "float32"


class Node(NamedTuple):
    operation: str
    inputs: list[Value]
    output: Value


@dataclass
class Graph:
    """The `nodes` are in order of execution. Wherever a method takes a value, an array or number will do."""

    inputs: list[Value] = field(default_factory=list)
    outputs: dict[str, Value] = field(default_factory=dict)
    constants: dict[Value, np.ndarray] = field(default_factory=dict)
    nodes: list[Node] = field(default_factory=list)

    def input(self, name: str, shape: Sequence[int | None]) -> Value:
        self.inputs.append(Value(name, tuple(shape)))
        return self.inputs[-1]

    def constant(self, content: Any, dtype: str = "float32") -> Value:
        array = np.array(content, dtype, order="C")
        value = Value(f"constant_{len(self.constants)}", array.shape, dtype)
        self.constants[value] = array
        return value

    def each(self, operation: str, *operands: Any, dtype: str = "float32") -> Value:
        """An operation on each element, with the operands broadcast as in numpy."""
        values = [given if isinstance(given, Value) else self.constant(given) for given in operands]
        axes = zip_longest(*(reversed(value.shape) for value in values), fillvalue=1)
        last_axis_first = [next((size for size in sizes if size != 1), 1) for sizes in axes]
        return self._add_node(operation, values, last_axis_first[::-1], dtype)

    def dense(self, value: Value, kernel: Any, bias: Any = 0) -> Value:
        """`value @ kernel + bias`."""
        units = kernel.shape[1]
        weights = [self.constant(kernel), self.constant(np.broadcast_to(bias, units))]
        return self._add_node("dense", [value, *weights], (*value.shape[:-1], units))

    def reshape(self, value: Value, shape: Sequence[int | None]) -> Value:
        sizes = self.constant([size or -1 for size in shape], "int64")
        return self._add_node("reshape", [value, sizes], shape)

    def gather(self, table: Any, rows: Value) -> Value:
        """`table[rows]`, where the row numbers come as floats."""
        numbers = self.each("cast", rows, dtype="int32")
        return self._add_node("gather", [self.constant(table), numbers], (*rows.shape, table.shape[1]))

    def sum(self, value: Value, axis: int, keep: bool = False) -> Value:
        axis %= len(value.shape)
        shape = (*value.shape[:axis], *[1] * keep, *value.shape[axis + 1 :])
        return self._add_node("sum", [value, self.constant([axis], "int64")], shape)

    def filled(self, value: Value, stand_in: Any) -> Value:
        """The value, with `stand_in` wherever it is NaN or infinite."""
        is_known = self.each("less", self.each("abs", value), np.inf, dtype="bool")
        return self.each("where", is_known, value, stand_in)

    def _add_node(
        self, operation: str, inputs: list[Value], shape: Sequence[int | None], dtype: str = "float32"
    ) -> Value:
        self.nodes.append(
            Node(operation, inputs, Value(f"{operation}_{len(self.nodes)}", tuple(shape), dtype))
        )
        return self.nodes[-1].output


class Plan(NamedTuple):
    """What a task makes of a model: its graph, the meaning of its inputs, and Keras's answers to check it by.

    The definition is built field by field and never copied from the model, so nothing personal can slip in.
    """

    graph: Graph
    definition: dict[str, Any]
    samples: dict[str, np.ndarray]  # inputs that are made up, and so are no one's data
    expected: dict[str, np.ndarray]


def with_gaps(samples: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The samples, with about a tenth of their values unknown."""
    return np.where(random.random(samples.shape) < 0.1, np.nan, samples).astype(np.float32)
