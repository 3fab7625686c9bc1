"""Puts weights into a graph that was converted without them, which takes milliseconds."""

from collections.abc import Sequence

import numpy as np
import onnx

from brainforge.models.onnx.file import is_random, open_session

_Ports = list[onnx.ValueInfoProto]


class Template:
    """A model that takes its weights as inputs, so that nothing in it depends on their values.

    Unity needs them stored and ready for use. So whatever depends on weights alone, such as a
    transposed kernel, is taken out of the graph and computed for each file.
    """

    def __init__(self, model: onnx.ModelProto, weight_names: list[str]) -> None:
        graph = model.graph
        stored = {tensor.name for tensor in graph.initializer}
        derived, preparing, playing = set(weight_names), [], []
        for node in graph.node:
            needs = set(node.input) - stored - {""}
            if needs and needs <= derived and not is_random(node):
                derived.update(node.output)
                preparing.append(node)
            else:
                playing.append(node)
        used = {name for node in playing for name in node.input}
        self._prepared = sorted(derived & used)

        weights = [port for port in graph.input if port.name in derived]
        results = list(map(onnx.helper.make_empty_tensor_value_info, self._prepared))
        preparation = _with_graph(model, preparing, weights, results)
        self._preparation = open_session(preparation.SerializeToString())
        self._weight_names = weight_names
        observed = [port for port in graph.input if port.name not in derived]
        self.blank = _with_graph(model, playing, observed, list(graph.output))
        """The model that Unity gets, without its weights."""

    def fill(self, weights: Sequence[np.ndarray]) -> onnx.ModelProto:
        feed = dict(zip(self._weight_names, map(np.asarray, weights), strict=True))
        arrays = self._preparation.run(self._prepared, feed)
        model = onnx.ModelProto()
        model.CopyFrom(self.blank)
        model.graph.initializer.extend(map(onnx.numpy_helper.from_array, arrays, self._prepared))
        return model


def _with_graph(
    model: onnx.ModelProto, nodes: list[onnx.NodeProto], inputs: _Ports, outputs: _Ports
) -> onnx.ModelProto:
    """Return a copy of `model` with only these nodes and the constants that they need."""
    needed = {name for node in nodes for name in node.input} | {port.name for port in outputs}
    constants = [tensor for tensor in model.graph.initializer if tensor.name in needed]
    part = onnx.ModelProto()
    part.CopyFrom(model)
    part.graph.CopyFrom(onnx.helper.make_graph(nodes, model.graph.name, inputs, outputs, constants))
    return part
