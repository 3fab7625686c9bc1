"""Describes an ONNX file as plain data, without TensorFlow."""

import math
from pathlib import Path
from typing import Any

import onnx

from brainforge.config.text import json_number
from brainforge.models.onnx.file import invalid_model, read_onnx, stored_tensors

_CONSTANTS = (
    "version_number",
    "memory_size",
    "continuous_action_output_shape",
    "discrete_action_output_shape",
)


def describe_model(path: Path) -> dict[str, Any]:
    model = read_onnx(path)
    try:
        graph, constants = model.graph, _constants(model.graph)
    except (TypeError, ValueError) as error:
        raise invalid_model(path) from error
    stored = {tensor.name for tensor in graph.initializer}
    return {
        "kind": "model",
        "producer": f"{model.producer_name} {model.producer_version}".strip(),
        "opset": max(
            (entry.version for entry in model.opset_import if not entry.domain), default=0
        ),
        "inputs": {port.name: _shape(port) for port in graph.input if port.name not in stored},
        "outputs": {port.name: _shape(port) for port in graph.output if port.name not in constants},
        "constants": constants,
        "weights": sum(math.prod(tensor.dims) for tensor in graph.initializer),
        "operators": sorted({node.op_type for node in graph.node}),
    }


def _constants(graph: onnx.GraphProto) -> dict[str, list]:
    """Return the constants that Unity reads from a model."""
    tensors = stored_tensors(graph)
    return {
        name: [*map(json_number, onnx.numpy_helper.to_array(tensors[name]).ravel().tolist())]
        for name in _CONSTANTS
        if name in tensors and not onnx.external_data_helper.uses_external_data(tensors[name])
    }


def _shape(port: onnx.ValueInfoProto) -> list[int | str]:
    return [axis.dim_param or axis.dim_value for axis in port.type.tensor_type.shape.dim]
