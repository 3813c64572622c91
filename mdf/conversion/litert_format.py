"""Writing and running LiteRT (TensorFlow Lite) files, with the schema that the runtime ships."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from mdf._utils.extras import require
from mdf.conversion.graph import Graph, Step, Value

IDENTIFIER, SCHEMA_VERSION, SIGNATURE = b"TFL3", 3, "serving_default"
_OPERATORS = {"dense": "FULLY_CONNECTED", "multiply": "MUL", "sigmoid": "LOGISTIC", "where": "SELECT_V2"}
_VERSIONS = {"dense": 5}  # the first that keeps its input's axes


def write(graph: Graph, metadata: Mapping[str, str]) -> bytes:
    schema = require("ai_edge_litert.schema_py_generated", "litert")
    tensors: list[Any] = []
    buffers, numbers = [schema.BufferT()], {}  # buffer 0 stands for no content

    def stored(content: bytes) -> int:
        buffers.append(schema.BufferT(data=np.frombuffer(content, np.uint8)))
        return len(buffers) - 1

    def declare(value: Value, buffer: int = 0) -> None:
        numbers[value.name] = len(tensors)
        kind = getattr(schema.TensorType, value.dtype.upper())
        shape, signature = ([size or free for size in value.shape] for free in (1, -1))
        tensors.append(
            schema.TensorT(shape, kind, buffer, value.name, shapeSignature=signature, hasRank=True)
        )

    kernels = {step.inputs[1] for step in graph.steps if step.operation == "dense"}
    for value, array in graph.constants.items():
        array = array.T if value in kernels else array.astype(np.int32) if value.dtype == "int64" else array
        declare(Value(value.name, array.shape, array.dtype.name), stored(array.tobytes()))
    for value in (*graph.inputs, *(step.output for step in graph.steps)):
        declare(value)
    inputs = {value.name: numbers[value.name] for value in graph.inputs}
    outputs = {name: numbers[value.name] for name, value in graph.outputs.items()}
    for name, number in outputs.items():
        tensors[number].name = name

    operations, codes = sorted({step.operation for step in graph.steps}), []
    for operation in operations:
        code = getattr(schema.BuiltinOperator, _OPERATORS.get(operation, operation.upper()))
        codes.append(schema.OperatorCodeT(code, version=_VERSIONS.get(operation, 1), builtinCode=code))
    operators = [
        schema.OperatorT(
            operations.index(step.operation),
            [numbers[value.name] for value in step.inputs],
            [numbers[step.output.name]],
            *_options(schema, step),
        )
        for step in graph.steps
    ]
    named = ([schema.TensorMapT(*pair) for pair in ends.items()] for ends in (inputs, outputs))
    model = schema.ModelT(
        SCHEMA_VERSION,
        codes,
        [schema.SubGraphT(tensors, [*inputs.values()], [*outputs.values()], operators, "main")],
        "mdf",
        buffers,
        metadata=[schema.MetadataT(name, stored(text.encode())) for name, text in metadata.items()],
        signatureDefs=[schema.SignatureDefT(*named, SIGNATURE)],
    )
    builder = require("flatbuffers", "litert").Builder()
    builder.Finish(model.Pack(builder), IDENTIFIER)
    return bytes(builder.Output())


def _options(schema: Any, step: Step) -> tuple[int, Any]:
    options: dict[str, tuple[str, dict[str, Any]]] = {
        "add": ("AddOptions", {}),
        "multiply": ("MulOptions", {}),
        "gather": ("GatherOptions", {}),
        "dense": ("FullyConnectedOptions", {"keepNumDims": True}),
        "softmax": ("SoftmaxOptions", {"beta": 1.0}),
        "sum": ("ReducerOptions", {"keepDims": len(step.output.shape) == len(step.inputs[0].shape)}),
    }
    if step.operation not in options:
        return schema.BuiltinOptions.NONE, None
    name, fields = options[step.operation]
    return getattr(schema.BuiltinOptions, name), getattr(schema, f"{name}T")(**fields)


def load(content: bytes) -> tuple[Mapping[str, str], Callable[..., dict[str, np.ndarray]]]:
    """A file's metadata, and a function from its inputs to its outputs, both by name."""
    interpreter = require("ai_edge_litert.interpreter", "litert").Interpreter(model_content=content)
    model = require("ai_edge_litert.schema_py_generated", "litert").Model.GetRootAs(content)
    entries = map(model.Metadata, range(model.MetadataLength()))
    metadata = {
        entry.Name().decode(): model.Buffers(entry.Buffer()).DataAsNumpy().tobytes().decode(errors="replace")
        for entry in entries
    }
    return metadata, interpreter.get_signature_runner(SIGNATURE)
