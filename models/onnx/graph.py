"""Converts an actor to the ONNX graph that Unity reads, by tracing the layers that train."""

from typing import NamedTuple

import keras
import numpy as np
import onnx
import tensorflow as tf
import tf2onnx

from brainforge.config.versions import release
from brainforge.models.columns import Choices, Inputs
from brainforge.models.distributions import ActionDistribution
from brainforge.models.learning_model import LearningModel
from brainforge.models.networks import Actor
from brainforge.models.onnx.file import PRODUCER, feed_for, sensor_names
from brainforge.models.onnx.template import Template

OPSET = 9  # The one that every Unity engine imports.
IR_VERSION = 4


class Dialect(NamedTuple):
    """The form of model that a generation of the ML-Agents package reads."""

    version: int
    computed_constants: bool  # Sentis 2 reads constants from outputs, older engines from weights.
    deterministic: bool = False  # The sampled outputs, too, give the most likely actions.

    @staticmethod
    def of(package_version: str) -> "Dialect":
        package = release(package_version) or (4,)
        if package < (2,):
            return Dialect(2, computed_constants=False)
        has_sentis_2 = package >= (3,) and not package_version.startswith("3.0.0-exp")
        return Dialect(3, computed_constants=has_sentis_2)


def convert(model: LearningModel, actor: Actor, dialect: Dialect) -> Template:
    """Trace the actor into a template, whose `fill` takes the actor's weights in their order."""
    ports, weights = Ports(model, actor, dialect), actor.weights
    fed = [tf.TensorSpec(shape, tf.float32, name) for name, shape in ports.shapes.items()]
    held = [tf.TensorSpec(w.shape, w.dtype, f"weight_{i}") for i, w in enumerate(weights)]

    @tf.function(autograph=False)
    def graph(*tensors: tf.Tensor) -> dict[str, tf.Tensor]:
        with keras.StatelessScope(list(zip(weights, tensors[len(fed) :], strict=True))):
            return ports.outputs(ports.inputs(dict(zip(ports.shapes, tensors, strict=False))))

    exported, _ = tf2onnx.convert.from_function(graph, fed + held, opset=OPSET)
    for name, value in ports.constants().items():
        _add_constant(exported.graph, name, value, dialect.computed_constants)
    _tidy(exported)
    return Template(exported, [spec.name for spec in held])


class Ports:
    """The inputs and outputs of the file, under the names that Unity looks for."""

    def __init__(self, model: LearningModel, actor: Actor, dialect: Dialect) -> None:
        self._actor, self._version = actor, dialect.version
        self._deterministic = dialect.deterministic
        self._actions = model.spec.action_spec
        self._sensors = [sensor.shape for sensor in model.spec.observation_specs]
        example = self.feed(model.example_inputs(1))
        self.shapes = {name: (None, *column.shape[1:]) for name, column in example.items()}

    def feed(self, inputs: Inputs) -> dict[str, np.ndarray]:
        memory = inputs.memories.get(self._actor.body.name)
        return feed_for(self._version, inputs.observations, inputs.allowed, memory)

    def inputs(self, fed: dict[str, tf.Tensor]) -> Inputs:
        """Turn the file's input tensors back into `Inputs`. This is the inverse of `feed`."""
        widths = [shape[0] for shape in self._sensors if len(shape) == 1]
        joined = fed.get("vector_observation")
        vectors = iter(() if joined is None else tf.split(joined, widths, axis=1))
        observations = []
        for name in sensor_names(self._sensors, self._version):
            column = next(vectors) if name == "vector_observation" else fed[name]
            is_image = column.shape.rank == 4
            observations.append(tf.transpose(column, [0, 2, 3, 1]) if is_image else column)
        body, memories = self._actor.body, {}
        if body.memory_size:
            memories[body.name] = tf.reshape(fed["recurrent_in"], [-1, body.memory_size])
        return Inputs(tuple(observations), fed.get("action_masks", tf.zeros([0, 0])), memories)

    def outputs(self, inputs: Inputs) -> dict[str, tf.Tensor]:
        actor, body = self._actor, self._actor.body
        distribution, _, state = actor.forward(inputs)
        sampled, best = self._choices(distribution)
        outputs = {}
        if distribution.gaussian:
            outputs["continuous_actions"] = actor.for_game(sampled.continuous)
            outputs["deterministic_continuous_actions"] = actor.for_game(best.continuous)
        if distribution.branches and self._version == 2:  # Unity does the sampling.
            log_probs = [branch.log_probs for branch in distribution.branches]
            outputs["discrete_actions"] = tf.concat(log_probs, axis=1)
        elif distribution.branches:
            outputs["discrete_actions"] = sampled.discrete
            outputs["deterministic_discrete_actions"] = best.discrete
        if self._has_old_outputs:
            outputs["action"] = next(iter(outputs.values()))
        if body.memory_size:
            memory = body.next_memory(state, actor.describe(sampled))
            outputs["recurrent_out"] = tf.reshape(memory, [-1, 1, body.memory_size])
        return outputs

    def _choices(self, distribution: ActionDistribution) -> tuple[Choices, Choices]:
        """Return a sample, drawn by operators that Unity has, and the most likely choices."""
        gaussian, branches = distribution
        sampled = best = Choices(gaussian and gaussian.mean, None)
        if gaussian and self._actor.head.samples_in_game:
            noise = tf.random.normal(tf.shape(gaussian.mean))
            sampled = Choices(gaussian.sample(noise), None)
        if log_probs := [branch.log_probs for branch in branches]:
            drawn = [tf.random.categorical(branch, 1) for branch in log_probs]
            likeliest = [tf.expand_dims(tf.argmax(branch, axis=1), 1) for branch in log_probs]
            sampled = sampled._replace(discrete=tf.concat(drawn, axis=1))
            best = best._replace(discrete=tf.concat(likeliest, axis=1))
        return best if self._deterministic else sampled, best

    @property
    def _has_old_outputs(self) -> bool:
        """Tell whether to add `action`, the one output before package 1.7. It cannot be hybrid."""
        return self._version == 2 and not all(self._actions)

    def constants(self) -> dict[str, list]:
        continuous, branches = self._actions
        memory_size = self._actor.body.memory_size
        constants: dict = {"version_number": [self._version], "memory_size": [memory_size]}
        if continuous:
            constants["continuous_action_output_shape"] = [continuous]
        if branches:
            sizes = [sum(branches)] if self._version == 2 else [list(branches)]
            constants["discrete_action_output_shape"] = sizes
        if self._has_old_outputs:
            constants["is_continuous_control"] = [bool(continuous)]
            constants["action_output_shape"] = [continuous + sum(branches)]
        return constants


def _add_constant(graph: onnx.GraphProto, name: str, value: list, computed: bool) -> None:
    array = np.array(value, np.float32)
    stored = f"constant_{len(graph.initializer)}" if computed else name
    graph.initializer.append(onnx.numpy_helper.from_array(array, stored))
    if computed:
        graph.node.append(onnx.helper.make_node("Identity", [stored], [name], name))
    port = onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, array.shape)
    graph.output.append(port)


def _tidy(exported: onnx.ModelProto) -> None:
    exported.producer_name = PRODUCER  # Barracuda rewrites the graphs of producers it knows.
    exported.producer_version = ""
    exported.ir_version = IR_VERSION
    del exported.opset_import[:]
    exported.opset_import.append(onnx.helper.make_opsetid("", OPSET))
    for port in (*exported.graph.input, *exported.graph.output):
        for axis in port.type.tensor_type.shape.dim[:1]:
            if axis.dim_param:
                axis.dim_param = "batch"
    for node in list(exported.graph.node):
        # A seed in the file would give every copy of the game the same "random" actions.
        for seed in [attribute for attribute in node.attribute if attribute.name == "seed"]:
            node.attribute.remove(seed)
        if node.op_type == "RandomNormalLike":
            _bypass_shape(exported.graph, node)


def _bypass_shape(graph: onnx.GraphProto, noise: onnx.NodeProto) -> None:
    """Remove the Shape before the noise, or Barracuda would draw it only once, at import."""
    producers = {output: node for node in graph.node for output in node.output}
    while (source := producers[noise.input[0]]).op_type in ("ConstantOfShape", "Cast", "Shape"):
        noise.input[0] = source.input[0]
        graph.node.remove(source)
