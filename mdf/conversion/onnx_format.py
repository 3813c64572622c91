"""Writing and running ONNX files."""

from collections.abc import Callable, Mapping

import numpy as np

from mdf._utils.extras import environment_while_loading, require
from mdf.conversion.graph import Graph, Value

# These are the versions of onnxruntime 1.14, so that the runtime in a phone app need not be recent.
OPSET, IR_VERSION = 17, 8
_OPERATORS = {"multiply": "Mul", "minimum": "Min", "maximum": "Max", "sum": "ReduceSum"}


def write(graph: Graph, metadata: Mapping[str, str]) -> bytes:
    """The content of an ONNX file."""
    onnx = require("onnx", "onnx")
    helper, nodes = onnx.helper, []
    for operation, inputs, output in graph.nodes:
        names, attributes = [value.name for value in inputs], {}
        if operation == "dense":
            nodes.append(helper.make_node("MatMul", names[:2], [f"{output.name}_product"]))
            operation, names = "add", [f"{output.name}_product", names[2]]
        elif operation == "cast":
            attributes["to"] = onnx.TensorProto.INT32
        elif operation == "sum":
            attributes["keepdims"] = int(len(output.shape) == len(inputs[0].shape))
        operator = _OPERATORS.get(operation, operation.title())
        nodes.append(helper.make_node(operator, names, [output.name], **attributes))
    nodes += [helper.make_node("Identity", [value.name], [name]) for name, value in graph.outputs.items()]

    def declared(name: str, value: Value) -> object:
        shape = [size or ("choices" if axis else "batch") for axis, size in enumerate(value.shape)]
        return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)

    body = helper.make_graph(
        nodes,
        "mdf",
        [declared(value.name, value) for value in graph.inputs],
        [declared(name, value) for name, value in graph.outputs.items()],
        [onnx.numpy_helper.from_array(array, value.name) for value, array in graph.constants.items()],
    )
    model = helper.make_model(
        body, producer_name="mdf", ir_version=IR_VERSION, opset_imports=[helper.make_opsetid("", OPSET)]
    )
    helper.set_model_props(model, dict(metadata))
    onnx.checker.check_model(model, full_check=True)
    return model.SerializeToString()


def load(content: bytes) -> tuple[Mapping[str, str], Callable[..., dict[str, np.ndarray]]]:
    """A file's metadata, and a function from its inputs to its outputs, both by name."""
    with environment_while_loading(ORT_DISABLE_TELEMETRY="1"):  # which it reads once, as it is imported
        runtime = require("onnxruntime", "onnx")
    runtime.disable_telemetry_events()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1  # the networks are too small to share out
    options.log_severity_level = 4  # errors are raised, and need not be printed too
    session = runtime.InferenceSession(content, options, ["CPUExecutionProvider"], enable_fallback=0)
    names = [output.name for output in session.get_outputs()]

    def run(**inputs: np.ndarray) -> dict[str, np.ndarray]:
        return dict(zip(names, session.run(names, inputs), strict=True))

    return session.get_modelmeta().custom_metadata_map, run
