"""Gives an actor the weights of an ONNX file of `mlagents-learn`.

Their names differ between releases, so they are taken in the order in which the graph uses them.
"""

import json
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np
import onnx
from mlagents_envs.base_env import BehaviorSpec

from brainforge.config.errors import UserError
from brainforge.config.sections.network import NetworkSettings
from brainforge.models.inputs import Normalizer, is_goal
from brainforge.models.layers.encoders import VISUAL_ENCODERS
from brainforge.models.layers.factory import flatten_chains
from brainforge.models.layers.heads import ClippedHead, SquashedHead
from brainforge.models.learning_model import LearningModel
from brainforge.models.networks import Actor
from brainforge.models.onnx.exporter import difference
from brainforge.models.onnx.file import invalid_model, read_onnx, remove_sampling, stored_tensors
from brainforge.models.onnx.policy import OnnxPolicy

_SAMPLES_SEEN = 1e7
"""The file omits the normaliser's count. With too low a guess, the first update would move the
scale that the weights were made for."""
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
        except (KeyError, TypeError, ValueError) as error:
            raise invalid_model(path) from error

    def _read_weights(self, graph: onnx.GraphProto) -> None:
        values = _constants(graph)

        def weights_of(operator: str) -> list[list[np.ndarray]]:
            nodes = (node for node in graph.node if node.op_type == operator)
            return [[values[name] for name in node.input[1:4] if name] for node in nodes]

        made_by = {output: node for node in graph.node for output in node.output}
        self.normalizers = [  # each vector sensor's mean and deviation
            (values[centered.input[1]], values[node.input[1]])
            for node in graph.node
            if node.op_type == "Div" and (centered := made_by.get(node.input[0]))
            if centered.op_type == "Sub"
        ]
        self.convolutions = [Affine(w.transpose(2, 3, 1, 0), b) for w, b in weights_of("Conv")]
        # There is one dense layer for each image, then the hidden layers, then the heads.
        self.dense = [Affine(w.T, b) for w, b in weights_of("Gemm")]
        self.lstm = next((_lstm(*weights) for weights in weights_of("LSTM")), None)
        self.log_deviation = next((values[n] for n in values if n.endswith("log_sigma")), None)
        self.is_squashed = any(node.op_type == "Tanh" for node in graph.node)  # as SAC's actions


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
    elif any(node.op_type == "MatMul" for node in graph.node):
        fault = "has attention over a buffer sensor, or a hypernetwork for a goal"
    else:
        return
    raise UserError(
        f"{path} {fault}, so training cannot go on from it. init_path takes the official trainer's "
        "dense, convolutional and LSTM policies. Take it out, or clone the policy from a recording."
    )


def _constants(graph: onnx.GraphProto) -> dict[str, np.ndarray]:
    """Return the weights, and the values that the graph computes from weights alone."""
    values = {name: onnx.numpy_helper.to_array(x) for name, x in stored_tensors(graph).items()}
    for node in graph.node:
        if node.op_type in _FOLDED and all(name in values for name in node.input):
            values[node.output[0]] = _FOLDED[node.op_type](*(values[name] for name in node.input))
    return values


def _lstm(from_input: np.ndarray, from_hidden: np.ndarray, biases: np.ndarray) -> tuple:
    """Convert ONNX's [1, 4 units, inputs], [1, 4 units, units] and [1, 8 units] to our layout."""
    rows = np.arange(from_input.shape[1]).reshape(4, -1)[_ONNX_GATES].ravel()
    bias = biases.reshape(2, -1).sum(axis=0)
    return Affine(from_input[0, rows].T, bias[rows]), from_hidden[0, rows].T


def import_onnx(path: Path, model: LearningModel, actor: Actor) -> None:
    """Load the file's weights into `actor`, or refuse if it would not act just as the file does."""
    file = read_onnx(path)
    policy, playable = OfficialPolicy(file, path), OnnxPolicy(path, seed=0)
    if misfit := playable.misfit(model.spec):
        raise UserError(
            f"{path} was trained for other agents: {misfit}. Change the game back, or take "
            "init_path out."
        )
    _check_head(policy, actor)
    remove_sampling(file)
    try:
        _check_settings(policy, model.spec, model.settings)
        _fill(actor, model, policy)
    except (IndexError, ValueError) as error:
        raise _unknown_network(path, "its layers") from error
    # Compare the sampled outputs, because SAC's deterministic one lacks its tanh.
    if found := difference(file.SerializeToString(), model, actor, playable.version, prefix=""):
        raise _unknown_network(path, found)


def _unknown_network(path: Path, difference: str) -> UserError:
    return UserError(
        f"{path} differs from the networks of mlagents-learn in {difference}, so training cannot "
        "go on from it. Take init_path out, or clone the policy from a recording."
    )


def _check_head(policy: OfficialPolicy, actor: Actor) -> None:
    if not actor.head:
        return
    if policy.is_squashed and type(actor.head) is not SquashedHead:
        raise UserError(f"{policy.path} was trained with SAC. Set trainer_type: sac.")
    if not policy.is_squashed and (type(actor.head) is not ClippedHead or actor.head.spread):
        raise UserError(
            f"{policy.path} was trained with PPO or POCA. Set trainer_type to one of those, and "
            "leave out 'deviation'."
        )


def _check_settings(policy: OfficialPolicy, spec: BehaviorSpec, settings: NetworkSettings) -> None:
    needed, given = _settings_of(policy, spec), settings.model_dump(mode="json")
    length = settings.memory.sequence_length if settings.memory else 64
    needed["memory"] = needed["memory"] and {"sequence_length": length, **needed["memory"]}
    if settings.layer_sizes == (needed["hidden_units"],) * needed["num_layers"]:
        del needed["hidden_units"], needed["num_layers"]
    if wrong := [key for key, value in needed.items() if given[key] != value]:
        lines = "".join(f"\n  {key}: {json.dumps(needed[key])}".replace('"', "") for key in wrong)
        raise UserError(
            f"{policy.path} is another network than the configuration's. To go on from it, set "
            f"these under network_settings:{lines}"
        )


def _settings_of(policy: OfficialPolicy, spec: BehaviorSpec) -> dict[str, Any]:
    """Infer the file's `network_settings`, but only those that matter with these sensors."""
    continuous, branches = spec.action_spec
    ranks = [len(sensor.shape) for sensor in spec.observation_specs]
    heads = len(branches) + bool(continuous) + policy.is_squashed
    hidden = policy.dense[ranks.count(3) : -heads]
    settings: dict[str, Any] = {
        "hidden_units": len(hidden[0].bias),
        "num_layers": len(hidden),
        "memory": policy.lstm
        and {"memory_size": 2 * len(policy.lstm[1]), "previous_action": False},
        "activation": "swish",
        "layer_norm": False,
        "architecture": "standard",
        "discrete_observations": {},
        "encoder": None,
    }
    if 1 in ranks:
        settings["normalize"] = bool(policy.normalizers)
    if 3 in ranks:
        first = policy.convolutions[: len(policy.convolutions) // ranks.count(3)]
        shapes = [(len(each.bias), len(each.kernel)) for each in first]  # filters and size
        settings["vis_encode_type"] = "resnet"  # ML-Agents' only encoder with other layers
        for kind, encoder in VISUAL_ENCODERS.items():
            if not encoder.build and shapes == [shape[:2] for shape in encoder.convolutions]:
                settings["vis_encode_type"] = kind
    if any(map(is_goal, spec.observation_specs)):
        settings["goal_conditioning_type"] = "none"
    return settings


def _fill(actor: Actor, model: LearningModel, policy: OfficialPolicy) -> None:
    body, head = actor.body, actor.head
    layers = flatten_chains([*body.encoder.encoders, body.dense])
    layers += [head.mean, head.spread, *actor.branches] if head else actor.branches
    kinds = {keras.layers.Conv2D: policy.convolutions, keras.layers.Dense: policy.dense}
    for kind, weights in kinds.items():
        for layer, own in zip([x for x in layers if isinstance(x, kind)], weights, strict=True):
            layer.set_weights(own)
    if body.lstm and policy.lstm:
        from_input, from_hidden = policy.lstm
        body.lstm.set_weights([*from_input, from_hidden])
    if head and not policy.is_squashed and head.log_deviation.trainable:  # A fixed one stays.
        head.log_deviation.assign(np.reshape(np.asarray(policy.log_deviation), (1, -1)))
    normalizers = [scaler for scaler in model.senses.scalers if isinstance(scaler, Normalizer)]
    for normalizer, (mean, deviation) in zip(normalizers, policy.normalizers, strict=True):
        normalizer.assume(mean, deviation, _SAMPLES_SEEN)
