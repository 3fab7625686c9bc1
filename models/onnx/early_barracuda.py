"""Rewrites a model for Barracuda 0.7 to 1.3, the engines of ML-Agents packages 1.x.

The result is still plain ONNX, and computes the same. Each engine has some of these faults:

- They lack Split, or lose track of the rank after it, a reduction or a Reshape.
- They may swap the operands if the first is stored.
- They take a stored [1, n] for one channel that is n wide.
- They repeat a column [B, 1] in the wrong order where it meets [B, n].
- They assume that an operator's result is as wide as its first input. Where that is not what a
  dense layer takes, they shuffle the layer's weights as if it followed an image.
"""

import copy
import math
from collections.abc import Sequence
from itertools import accumulate, count
from typing import Any

import numpy as np
import onnx
from onnx.numpy_helper import from_array, to_array

_DENSE = ("MatMul", "Gemm")
_BROADCASTING = ("Add", "Sub", "Mul", "Div", "Max", "Min")
_INVERSES = {"Sub": ("Neg", "Add"), "Div": ("Reciprocal", "Mul")}
_UNCHANGED = (
    *("Abs", "Clip", "Conv", "Elu", "Exp", "Identity", "LeakyRelu", "Log", "LogSoftmax"),
    *("MaxPool", "Neg", "RandomNormalLike", "Reciprocal", "Relu", "Selu", "Sigmoid", "Sqrt"),
    "Tanh",
)


class Unsupported(Exception):
    """The model has a node that these engines are not known to compute correctly."""


def rewrite(model: onnx.ModelProto) -> None:
    graph, rewriter = model.graph, _Rewriter(model)
    for node in graph.node:
        rewriter.translate(node)
    needed = {name for node in rewriter.nodes for name in node.input}
    needed |= {port.name for port in graph.output}
    del graph.node[:], graph.initializer[:]
    graph.node.extend(rewriter.nodes)
    graph.initializer.extend(from_array(x, n) for n, x in rewriter.stored.items() if n in needed)


class _Rewriter:
    """Keeps one row for each agent: what the model reshapes to [B * k, n] stays [B, k * n]."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.stored = {tensor.name: to_array(tensor) for tensor in model.graph.initializer}
        self._shapes = _shapes_for_one_agent(model)
        self._origins: dict[str, str] = {}
        """For each tensor of which the engine has the wrong width, the one that it took it from."""
        self._flat_images: set[str] = set()
        """The engine has these channels last, which only a dense layer makes up for."""
        self._numbers = count()

    def translate(self, node: onnx.NodeProto) -> None:
        kind, inputs, output = node.op_type, list(node.input), node.output[0]
        options = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
        before, after = self._shapes.get(inputs[0], []), self._shapes.get(output, [])
        on_rows = len(before) == len(after) == 2
        on_agents = on_rows and before[0] == after[0] == 1
        if kind in _DENSE and on_agents and self.stored.keys() >= set(inputs[1:]):
            kernel, *bias = (self.stored[name] for name in inputs[1:])
            self._dense(inputs[0], kernel.T if options.get("transB") else kernel, bias, output)
        elif self._flat_images.intersection(inputs):
            raise Unsupported(f"{kind} on a flattened image")
        elif kind == "Reshape" and (on_rows or before == after):
            self._add("Identity", inputs[:1], output)
        elif kind == "Reshape" and len(before) == 4 and after == [1, math.prod(before)]:
            self._flat_images.add(self._add(kind, inputs, output))
        elif kind == "Concat" and on_agents:
            self._add(kind, inputs, output, axis=1)
        elif kind == "Split" and on_agents:
            sizes = options["split"]
            for part, size, end in zip(node.output, sizes, accumulate(sizes), strict=True):
                self._add("Slice", inputs, part, axes=[1], starts=[end - size], ends=[end])
        elif kind == "ReduceMean" and on_agents and options["axes"] in ([1], [-1]):
            self._dense(inputs[0], np.full((before[1], 1), 1 / before[1], np.float32), [], output)
        elif kind in _BROADCASTING and len(inputs) == 2:
            first, second = (self._operand(name, after) for name in inputs)
            self._arithmetic(kind, first, second, output)
        elif kind in _UNCHANGED:
            self._add(kind, inputs, output, **options)
        else:
            raise Unsupported(kind)

    def _dense(
        self, rows: str, kernel: np.ndarray, bias: Sequence[np.ndarray] = (), output: str = ""
    ) -> str:
        if origin := self._origins.get(rows):
            # Adding the rows to zeros of their width tells the engine that width.
            zero = self._dense(origin, np.zeros((math.prod(self._shapes[origin]), 1), np.float32))
            rows = self._add("Add", [self._dense(zero, np.zeros((1, len(kernel)), "f4")), rows])
        offsets = bias[0].ravel() if bias else np.zeros(kernel.shape[1], np.float32)
        return self._add("Gemm", [rows, self._store(kernel), self._store(offsets)], output)

    def _operand(self, name: str, shape: list[int]) -> str:
        """Return the tensor in a form that the engine broadcasts correctly to `shape`."""
        array = self.stored.get(name)
        if array is None and self._shapes[name] == shape:
            return name
        if array is not None and array.size == 1:
            return self._store(array.ravel())
        if len(shape) != 2:
            raise Unsupported("broadcasting over an image")
        if array is not None:
            return self._store(np.broadcast_to(array, shape).ravel())
        return self._dense(name, np.eye(shape[0], dtype=np.float32).repeat(shape[1], axis=1))

    def _arithmetic(self, kind: str, first: str, second: str, output: str) -> None:
        if first in self.stored:
            if kind in _INVERSES:
                inverse, kind = _INVERSES[kind]
                second = self._add(inverse, [second])
            first, second = second, first
        self._add(kind, [first, second], output)

    def _store(self, array: np.ndarray) -> str:
        name = f"stored_{next(self._numbers)}"
        self.stored[name] = array
        return name

    def _add(self, kind: str, inputs: list[str], output: str = "", **options: Any) -> str:
        output = output or f"{kind}_{next(self._numbers)}"
        self.nodes.append(onnx.helper.make_node(kind, inputs, [output], output, **options))
        if kind in ("Concat", "Slice") or inputs[0] in self._origins:
            self._origins[output] = self._origins.get(inputs[0], inputs[0])
        return output


def _shapes_for_one_agent(model: onnx.ModelProto) -> dict[str, list[int]]:
    single = copy.deepcopy(model)
    for port in single.graph.input:
        port.type.tensor_type.shape.dim[0].dim_value = 1
    del single.graph.output[:]  # Their shapes are then inferred like any other.
    graph = onnx.shape_inference.infer_shapes(single).graph
    shapes = {tensor.name: list(tensor.dims) for tensor in graph.initializer}
    for port in (*graph.input, *graph.value_info):
        shapes[port.name] = [axis.dim_value for axis in port.type.tensor_type.shape.dim]
    return shapes
