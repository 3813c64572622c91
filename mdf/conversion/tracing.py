"""Turning a Keras model into a `Graph`.

Keras's own export needs TensorFlow for LiteRT, and jax2onnx for ONNX. mdf's networks use few kinds of layer,
so they are read directly, on any backend.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mdf._utils.errors import MdfError
from mdf.conversion.graph import Graph, Value

_ELEMENTWISE = {"Add": "add", "Multiply": "multiply", "Minimum": "minimum", "Relu": "relu"}
_ACTIVATIONS = ("relu", "sigmoid", "softmax", "tanh")


def trace(graph: Graph, model: Any, inputs: Sequence[Value]) -> Value:
    """Add a model with one output to `graph`, as it runs after training."""
    known = {id(tensor): value for tensor, value in zip(model.inputs, inputs, strict=True)}

    def value_of(argument: Any) -> Any:
        if not hasattr(argument, "_keras_history"):
            return argument
        if id(argument) not in known:
            layer, call, _ = argument._keras_history
            given = layer._inbound_nodes[call].arguments.args
            if isinstance(given[0], list):  # a merging layer takes its tensors as one list
                given = given[0]
            operands = [value_of(operand) for operand in given]
            known[id(argument)] = _applied(graph, layer, operands, argument.shape)
        return known[id(argument)]

    (output,) = model.outputs
    return value_of(output)


def _applied(graph: Graph, layer: Any, operands: list[Any], shape: Sequence[int | None]) -> Value:
    """Add one layer's nodes to the graph. `shape` is that of its output."""
    value = operands[0]
    match kind := type(layer).__name__:
        case "Dense":
            value = graph.dense(value, layer.kernel.numpy(), layer.bias.numpy() if layer.use_bias else 0)
            activation = layer.activation.__name__
            if activation == "linear":
                return value
            if activation in _ACTIVATIONS:
                return graph.each(activation, value)
            kind = f"{activation} activation"
        case "BatchNormalization":
            gamma, beta, mean, variance = layer.get_weights()
            scale = gamma / np.sqrt(variance + layer.epsilon)
            centred = graph.each("add", value, -mean)
            return graph.each("add", graph.each("multiply", centred, scale), beta)
        case "Dropout":
            return value
        case "ReLU":
            return graph.each("relu", value)
        case "Embedding":
            return graph.gather(layer.embeddings.numpy(), value)
        case "Reshape" | "ExpandDims":
            return graph.reshape(value, shape)
        case "Sum":
            return graph.sum(value, np.ravel(layer.axis).item(), layer.keepdims)
        case _ if kind in _ELEMENTWISE:
            return graph.each(_ELEMENTWISE[kind], *operands)
    raise MdfError(f"The network has a {kind} layer, which mdf cannot convert. Train it with `mdf train`.")
