"""Reads the weights in an ONNX file of `mlagents-learn`.

Their names differ between releases, so they are taken in the order in which the graph uses them.
"""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx

from brainforge.config.errors import UserError
from brainforge.models.onnx.file import invalid_model, stored_tensors

_FOLDED: dict[str, Any] = {"Identity": np.asarray, "Sqrt": np.sqrt, "Div": np.divide}
_ONNX_GATES = [0, 2, 3, 1]  # where ONNX keeps our input, forget, candidate and output gates


class Affine(NamedTuple):
    """The weights of a dense layer or a convolution, in Keras' layout."""

    kernel: np.ndarray
    bias: np.ndarray


class OfficialPolicy:
    def __init__(self, model: onnx.ModelProto, path: Path) -> None:
        self.path = path
        _check_origin(model, path)
        try:
            self._read_weights(model.graph)
        except (LookupError, StopIteration, TypeError, ValueError) as error:
            raise invalid_model(path) from error

    def _read_weights(self, graph: onnx.GraphProto) -> None:
        values = _constants(graph)
        nodes = _distinct_nodes(graph, values)

        def weights_of(operator: str) -> list[list[np.ndarray]]:
            found = (node for node in nodes if node.op_type == operator)
            return [[values[name] for name in node.input[1:4] if name] for node in found]

        def bias_after(product: onnx.NodeProto) -> np.ndarray:
            additions = (node for node in nodes[nodes.index(product) :] if node.op_type == "Add")
            return next(values[name] for each in additions for name in each.input if name in values)

        made_by = {output: node for node in graph.node for output in node.output}
        self.normalizers = [  # each vector sensor's mean and deviation
            (values[centered.input[1]], values[node.input[1]])
            for node in nodes
            if node.op_type == "Div" and (centered := made_by.get(node.input[0]))
            if centered.op_type == "Sub" and centered.input[1] in values
        ]
        self.convolutions = [Affine(w.transpose(2, 3, 1, 0), b) for w, b in weights_of("Conv")]
        self.dense = [Affine(w.T, b) for w, b in weights_of("Gemm")]
        """One for each image, attention's for the other sensors, the hidden layers, the
        hypernetwork's three, and the heads."""
        products = [node for node in nodes if node.op_type == "MatMul"]
        self.attention = [
            Affine(values[node.input[1]], bias_after(node))
            for node in products
            if node.input[1] in values
        ]
        """The embedding of each buffer sensor, then the query, key, value and output."""
        # Attention ends in a stored kernel, so a computed one that comes last is a goal's.
        is_generated = products and products[-1].input[1] not in values
        self.hyper_bias = bias_after(products[-1]) if is_generated else None
        self.lstm = next((_lstm(*weights) for weights in weights_of("LSTM")), None)
        self.log_deviation = next((values[n] for n in values if n.endswith("log_sigma")), None)
        self.is_squashed = any(node.op_type == "Tanh" for node in nodes)  # as SAC's actions


def _check_origin(model: onnx.ModelProto, path: Path) -> None:
    graph = model.graph
    if model.producer_name == "brainforge":
        raise UserError(
            f"{path} is a model of brainforge, whose checkpoint holds the critic as well. Give "
            "init_path that .npz file, or name its run with --initialize-from."
        )
    if any(map(onnx.external_data_helper.uses_external_data, graph.initializer)):
        fault = "keeps its weights in another file"
    elif not any(tensor.name.startswith("network_body.") for tensor in graph.initializer):
        fault = "was not written by mlagents-learn with PyTorch"
    else:
        return
    raise UserError(
        f"{path} {fault}, so training cannot go on from it. Take init_path out, or clone the "
        "policy from a recording."
    )


def _constants(graph: onnx.GraphProto) -> dict[str, np.ndarray]:
    """Return the weights, and the values that the graph computes from weights alone."""
    values = {name: onnx.numpy_helper.to_array(x) for name, x in stored_tensors(graph).items()}
    for node in graph.node:
        if node.op_type in _FOLDED and all(name in values for name in node.input):
            values[node.output[0]] = _FOLDED[node.op_type](*(values[name] for name in node.input))
    return values


def _distinct_nodes(graph: onnx.GraphProto, values: dict[str, np.ndarray]) -> list[onnx.NodeProto]:
    """Leave out each node that repeats another. ML-Agents encodes a goal sensor twice."""
    same: dict[str, Any] = {name: (x.shape, x.tobytes()) for name, x in values.items()}
    distinct: dict[tuple, onnx.NodeProto] = {}
    for node in graph.node:
        if not values.keys() >= set(node.output):
            options = (attribute.SerializeToString() for attribute in node.attribute)
            key = (node.op_type, *options, *(same.get(name, name) for name in node.input))
            same.update(zip(node.output, distinct.setdefault(key, node).output, strict=True))
    return list(distinct.values())


def _lstm(from_input: np.ndarray, from_hidden: np.ndarray, biases: np.ndarray) -> tuple:
    """Convert ONNX's [1, 4 units, inputs], [1, 4 units, units] and [1, 8 units] to our layout."""
    rows = np.arange(from_input.shape[1]).reshape(4, -1)[_ONNX_GATES].ravel()
    bias = biases.reshape(2, -1).sum(axis=0)
    return Affine(from_input[0, rows].T, bias[rows]), from_hidden[0, rows].T
