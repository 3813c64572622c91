"""Writing and running LiteRT (TensorFlow Lite) files, with the schema that the runtime ships."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from mdf._utils.extras import require
from mdf.conversion.graph import Graph, Node, Value

IDENTIFIER, SCHEMA_VERSION, SIGNATURE = b"TFL3", 3, "serving_default"
_OPERATORS = {"dense": "FULLY_CONNECTED", "multiply": "MUL", "sigmoid": "LOGISTIC", "where": "SELECT_V2"}
_VERSIONS = {"dense": 5}  # the first version of that operator which keeps its input's axes


def write(graph: Graph, metadata: Mapping[str, str]) -> bytes:
    """The content of a LiteRT file."""
    schema = require("ai_edge_litert.schema_py_generated", "litert")
    tensors: list[Any] = []
    buffers = [schema.BufferT()]  # buffer 0 stands for no content
    numbers: dict[str, int] = {}  # of the tensors, by their names

    def stored(content: bytes) -> int:
        buffers.append(schema.BufferT(data=np.frombuffer(content, np.uint8)))
        return len(buffers) - 1

    def declare(value: Value, buffer: int = 0) -> None:
        numbers[value.name] = len(tensors)
        kind = getattr(schema.TensorType, value.dtype.upper())
        shape = [size or 1 for size in value.shape]
        signature = [size or -1 for size in value.shape]  # in which -1 is a free size
        tensors.append(
            schema.TensorT(shape, kind, buffer, value.name, shapeSignature=signature, hasRank=True)
        )

    kernels = {node.inputs[1] for node in graph.nodes if node.operation == "dense"}
    for value, array in graph.constants.items():
        if value in kernels:  # LiteRT keeps a row for each output
            array = array.T
        elif value.dtype == "int64":
            array = array.astype(np.int32)
        declare(Value(value.name, array.shape, array.dtype.name), stored(array.tobytes()))
    for value in (*graph.inputs, *(node.output for node in graph.nodes)):
        declare(value)
    inputs = {value.name: numbers[value.name] for value in graph.inputs}
    outputs = {name: numbers[value.name] for name, value in graph.outputs.items()}
    for name, number in outputs.items():
        tensors[number].name = name

    operations, codes = sorted({node.operation for node in graph.nodes}), []
    for operation in operations:
        code = getattr(schema.BuiltinOperator, _OPERATORS.get(operation, operation.upper()))
        codes.append(schema.OperatorCodeT(code, version=_VERSIONS.get(operation, 1), builtinCode=code))
    operators = [
        schema.OperatorT(
            operations.index(node.operation),
            [numbers[value.name] for value in node.inputs],
            [numbers[node.output.name]],
            *_options(schema, node),
        )
        for node in graph.nodes
    ]
    named_inputs = [schema.TensorMapT(name, number) for name, number in inputs.items()]
    named_outputs = [schema.TensorMapT(name, number) for name, number in outputs.items()]
    model = schema.ModelT(
        SCHEMA_VERSION,
        codes,
        [schema.SubGraphT(tensors, [*inputs.values()], [*outputs.values()], operators, "main")],
        "mdf",
        buffers,
        metadata=[schema.MetadataT(name, stored(text.encode())) for name, text in metadata.items()],
        signatureDefs=[schema.SignatureDefT(named_inputs, named_outputs, SIGNATURE)],
    )
    builder = require("flatbuffers", "litert").Builder()
    builder.Finish(model.Pack(builder), IDENTIFIER)
    return bytes(builder.Output())


def _options(schema: Any, node: Node) -> tuple[int, Any]:
    options: dict[str, tuple[str, dict[str, Any]]] = {
        "add": ("AddOptions", {}),
        "multiply": ("MulOptions", {}),
        "gather": ("GatherOptions", {}),
        "dense": ("FullyConnectedOptions", {"keepNumDims": True}),
        "softmax": ("SoftmaxOptions", {"beta": 1.0}),
        "sum": ("ReducerOptions", {"keepDims": len(node.output.shape) == len(node.inputs[0].shape)}),
    }
    if node.operation not in options:
        return schema.BuiltinOptions.NONE, None
    name, fields = options[node.operation]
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
