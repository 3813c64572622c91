"""A network as a list of plain operations, which both file formats can hold."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

Shape = tuple[int | None, ...]  # None is a size that the caller chooses, such as the batch's


class Value(NamedTuple):
    name: str
    shape: Shape
    dtype: str = "float32"


class Step(NamedTuple):
    operation: str
    inputs: list[Value]
    output: Value


@dataclass
class Graph:
    """`steps` are in order of execution. Wherever a method takes a value, an array or number will do."""

    inputs: list[Value] = field(default_factory=list)
    outputs: dict[str, Value] = field(default_factory=dict)
    constants: dict[Value, np.ndarray] = field(default_factory=dict)
    steps: list[Step] = field(default_factory=list)

    def input(self, name: str, shape: Sequence[int | None]) -> Value:
        self.inputs.append(Value(name, tuple(shape)))
        return self.inputs[-1]

    def constant(self, content: Any, dtype: str = "float32") -> Value:
        array = np.array(content, dtype, order="C")
        value = Value(f"constant_{len(self.constants)}", array.shape, dtype)
        self.constants[value] = array
        return value

    def each(self, operation: str, *operands: Any, dtype: str = "float32") -> Value:
        """An operation that keeps the shape of its operands, broadcast as in numpy."""
        values = [each if isinstance(each, Value) else self.constant(each) for each in operands]
        axes = zip_longest(*(reversed(value.shape) for value in values), fillvalue=1)
        shape = [next((size for size in sizes if size != 1), 1) for sizes in axes]
        return self._step(operation, values, shape[::-1], dtype)

    def dense(self, value: Value, kernel: Any, bias: Any = 0) -> Value:
        """`value @ kernel + bias`."""
        units = kernel.shape[1]
        weights = [self.constant(kernel), self.constant(np.broadcast_to(bias, units))]
        return self._step("dense", [value, *weights], (*value.shape[:-1], units))

    def reshape(self, value: Value, shape: Sequence[int | None]) -> Value:
        sizes = self.constant([size or -1 for size in shape], "int64")
        return self._step("reshape", [value, sizes], shape)

    def gather(self, table: Any, rows: Value) -> Value:
        numbers = self.each("cast", rows, dtype="int32")
        return self._step("gather", [self.constant(table), numbers], (*rows.shape, table.shape[1]))

    def sum(self, value: Value, axis: int, keep: bool = False) -> Value:
        axis %= len(value.shape)
        shape = (*value.shape[:axis], *[1] * keep, *value.shape[axis + 1 :])
        return self._step("sum", [value, self.constant([axis], "int64")], shape)

    def filled(self, value: Value, stand_in: Any) -> Value:
        """With `stand_in` wherever the value is NaN or infinite."""
        is_known = self.each("less", self.each("abs", value), np.inf, dtype="bool")
        return self.each("where", is_known, value, stand_in)

    def _step(
        self, operation: str, inputs: list[Value], shape: Sequence[int | None], dtype: str = "float32"
    ) -> Value:
        self.steps.append(
            Step(operation, inputs, Value(f"{operation}_{len(self.steps)}", tuple(shape), dtype))
        )
        return self.steps[-1].output
