"""Reads, describes, feeds and runs ML-Agents' ONNX files, without TensorFlow."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from google.protobuf.message import DecodeError

from brainforge.config.errors import UserError
from brainforge.config.text import json_number

PRODUCER = "brainforge"
_AS_WRITTEN = "as_written"
_SHAPES = ("continuous_action_output_shape", "discrete_action_output_shape")
_CONSTANTS = ("version_number", "memory_size", *_SHAPES)


def read_onnx(path: Path) -> onnx.ModelProto:
    if not path.is_file():
        raise UserError(f"There is no model at {path}. Check the path.")
    try:
        model = onnx.ModelProto.FromString(path.read_bytes())
    except DecodeError as error:
        raise invalid_model(path) from error
    if not model.graph.output:
        raise invalid_model(path)
    return model


def invalid_model(path: Path) -> UserError:
    return UserError(f"{path} is no ONNX model, or is damaged. Copy or export it again.")


def stored_tensors(graph: onnx.GraphProto) -> dict[str, onnx.TensorProto]:
    """Return each weight, each Constant, and each Identity of either, by name."""
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant":
            tensors.update(zip(node.output, (value.t for value in node.attribute), strict=False))
        elif node.op_type == "Identity" and all(name in tensors for name in node.input):
            tensors.update(zip(node.output, (tensors[name] for name in node.input), strict=False))
    return tensors


def sensor_names(shapes: Sequence[Sequence[int]], version: int) -> list[str]:
    """Return the name of each sensor's input. In version 2, all vector sensors share one."""
    names, images = [], 0
    for index, shape in enumerate(shapes):
        if version == 3 or len(shape) == 2:
            names.append(f"obs_{index}")
        elif len(shape) == 1:
            names.append("vector_observation")
        else:
            names.append(f"visual_observation_{images}")
            images += 1
    return names


def feed_for(
    version: int, observations: Sequence[np.ndarray], allowed: np.ndarray, memory: np.ndarray | None
) -> dict[str, np.ndarray]:
    """Return the inputs that Unity would feed a file. Give images with their channels last."""
    feed: dict[str, np.ndarray] = {}
    names = sensor_names([column.shape[1:] for column in observations], version)
    for name, column in zip(names, observations, strict=True):
        column = column.transpose(0, 3, 1, 2) if column.ndim == 4 else column
        feed[name] = np.concatenate([feed[name], column], axis=1) if name in feed else column
    if allowed.shape[1]:
        feed["action_masks"] = allowed.astype(np.float32)
    if memory is not None:
        feed["recurrent_in"] = memory[:, np.newaxis]
    return feed


def open_session(file: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4  # Its errors are raised as well.
    return onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])


def run_onnx(file: bytes, feed: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    session = open_session(file)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, feed), strict=True))


def is_random(node: onnx.NodeProto) -> bool:
    return node.op_type.startswith(("Random", "Multinomial"))


def seed_random_operators(model: onnx.ModelProto, random: np.random.Generator) -> None:
    """Give each random operator a seed of its own."""
    for node in model.graph.node:
        if is_random(node):
            others = [attribute for attribute in node.attribute if attribute.name != "seed"]
            seed = onnx.helper.make_attribute("seed", float(random.integers(1, 2**24)))
            del node.attribute[:]
            node.attribute.extend([*others, seed])


def remove_sampling(model: onnx.ModelProto) -> None:
    """Change the model so that its sampled outputs give the most likely actions."""
    for node in model.graph.node:
        if node.op_type == "Multinomial":
            node.CopyFrom(onnx.helper.make_node("ArgMax", node.input, node.output, axis=1))
        elif node.op_type == "RandomNormalLike":
            node.CopyFrom(onnx.helper.make_node("Sub", [node.input[0]] * 2, node.output))


def take_buffers_as_barracuda_does(model: onnx.ModelProto) -> None:
    """Restore each buffer's rows, which Unity writes flat and Barracuda reads channels last."""
    graph, make = model.graph, onnx.helper.make_node
    for port in graph.input:
        if not port.name.startswith("obs_") or len(shape := _shape(port)) != 3:
            continue
        flat, size, rows = (f"{port.name}_{part}" for part in (_AS_WRITTEN, "shape", "rows"))
        for node in graph.node:
            node.input[:] = [rows if name == port.name else name for name in node.input]
        graph.initializer.append(onnx.numpy_helper.from_array(np.array([-1, *shape[1:]]), size))
        graph.node.insert(0, make("Reshape", [flat, size], [rows], rows))
        graph.node.insert(0, make("Transpose", [port.name], [flat], flat, perm=[0, 2, 1]))


def take_buffers_as_rows(model: onnx.ModelProto) -> None:
    """Remove the transposition with which a file undoes Barracuda's layout of a buffer."""
    buffers = {port.name for port in model.graph.input if port.name.startswith("obs_")}
    for node in model.graph.node:
        if model.producer_name == PRODUCER and not node.name.endswith(_AS_WRITTEN):
            continue  # A user's encoder may transpose a buffer, too.
        is_swap = node.op_type == "Transpose" and [a.ints for a in node.attribute] == [[0, 2, 1]]
        if is_swap and buffers.intersection(node.input):
            node.CopyFrom(onnx.helper.make_node("Identity", node.input, node.output))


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
        "opset": max((each.version for each in model.opset_import if not each.domain), default=0),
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
