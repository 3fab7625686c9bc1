"""Writes an actor as the ONNX file that Unity loads, after checking that the two act alike."""

import logging
from collections.abc import Sequence
from functools import cache

import keras
import numpy as np
import onnx
import tensorflow as tf

from brainforge.config.errors import UserError
from brainforge.config.versions import release
from brainforge.models.learning_model import LearningModel
from brainforge.models.networks import Actor
from brainforge.models.onnx import early_barracuda
from brainforge.models.onnx.file import (
    feed_for,
    run_onnx,
    take_buffers_as_barracuda_does,
    take_buffers_as_rows,
)
from brainforge.models.onnx.graph import Dialect, convert

logger = logging.getLogger(__name__)

_CPU = "/CPU:0"  # A GPU may round to TF32, which is further off than the check allows.
_WITH_HYBRID_ACTIONS = (1, 7)
_WITH_ATTENTION = (1, 8)  # From this package on, a model that cannot be rewritten is left as it is.
_ROWS = 8
_TOLERANCE = 1e-3
# The operators that Unity's engines import. A user's own layers may need others.
_IN_EVERY_ENGINE = """
    Abs Acos Acosh Add And ArgMax ArgMin Asin Asinh Atan Atanh AveragePool BatchNormalization Cast
    Ceil Clip Concat Constant ConstantOfShape Conv ConvTranspose Cos Cosh DepthToSpace Div Dropout
    Elu Equal Exp Expand Flatten Floor Gather Gemm GlobalAveragePool GlobalMaxPool Greater Identity
    InstanceNormalization LRN LSTM LeakyRelu Less Log LogSoftmax MatMul Max MaxPool Mean Min Mul
    Multinomial Neg NonZero Not OneHot Or PRelu Pad Pow RandomNormal RandomNormalLike RandomUniform
    RandomUniformLike Reciprocal ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum Relu Reshape
    Selu Shape Sigmoid Sign Sin Sinh Slice Softmax Softplus SpaceToDepth Split Sqrt Squeeze Sub Sum
    Tan Tanh Tile TopK Transpose Unsqueeze Upsample Where Xor
"""
_FROM_SENTIS = """
    Compress Erf HardSigmoid Hardmax IsNaN ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp
    ReduceSumSquare Scatter Shrink Size Softsign
"""


class PackageTooEarly(UserError):
    """The game's ML-Agents package cannot play this network."""


class Exporter:
    """Converts the actor once, so that any thread can then write a file for any set of weights."""

    def __init__(
        self, model: LearningModel, actor: Actor, package_version: str, deterministic: bool = False
    ) -> None:
        self._model, self._actor = model, actor
        dialect = Dialect.of(package_version)
        self._dialect = dialect._replace(deterministic=deterministic)
        self._package = package_version
        _check_package(model, actor, package_version)
        self._template = convert(model, actor, self._dialect)
        if () < release(package_version) < (3,):
            take_buffers_as_barracuda_does(self._template.blank)
        if model.settings.encoder:
            check_operators(self._template.blank, model.settings.encoder.type)
            self._fill(actor.get_weights())  # An early package may refuse it.

    def file(self, weights: Sequence[np.ndarray] | None = None) -> bytes:
        """Return the checked ONNX file for these weights, or for the actor's current ones."""
        weights = weights or self._actor.get_weights()
        file = self._fill(weights).SerializeToString()
        held = list(zip(self._actor.weights, weights, strict=True))
        with tf.device(_CPU), keras.StatelessScope(held):
            if found := difference(file, self._model, self._actor, self._dialect.version):
                raise UserError(
                    f"The exported model differs from the policy in {found}, so it was not "
                    "written. Checkpoints are unharmed. This is a fault in brainforge: please "
                    "report it with your YAML."
                )
        return file

    def _fill(self, weights: Sequence[np.ndarray]) -> onnx.ModelProto:
        filled = self._template.fill(weights)
        try:
            if self._dialect.version == 2:
                early_barracuda.rewrite(filled)
        except early_barracuda.Unsupported as need:
            if release(self._package) < _WITH_ATTENTION:
                cure = "take encoder out of network_settings"
                raise _too_early(self._package, f"an encoder that needs {need}", cure) from need
        return filled


def _check_package(model: LearningModel, actor: Actor, package: str) -> None:
    """Refuse a network that the package's engine could not play."""
    body, version = actor.body, release(package) or (4,)
    for sensor in model.spec.observation_specs:
        if version < (3,) and not all(sensor.shape):
            raise UserError(
                f"The sensor {sensor.name!r} is empty, and ML-Agents package {package} cannot play "
                "a model with an empty input. Remove the sensor, or give it a size above 0."
            )
    if version >= (2,):
        return
    if body.memory_size:
        raise _too_early(package, "memory", "take memory out of network_settings")
    if body.encoder.entities:
        cure = "send its rows as a vector"
        if version < _WITH_ATTENTION:
            raise _too_early(package, "a buffer sensor", cure)
        if any(len(sensor.shape) == 3 for sensor in model.spec.observation_specs):
            raise _too_early(package, "a buffer sensor beside a camera or grid", cure)
        if model.settings.architecture == "classic":
            feature = "a buffer sensor in the classic architecture"
            raise _too_early(package, feature, "set architecture: standard")
    if body.conditioned:
        raise _too_early(package, "a hypernetwork", "set goal_conditioning_type: none")
    if all(model.spec.action_spec) and version < _WITH_HYBRID_ACTIONS:
        raise _too_early(package, "continuous and discrete actions", "use one kind")


def _too_early(package: str, feature: str, cure: str) -> PackageTooEarly:
    return PackageTooEarly(
        f"ML-Agents package {package} cannot play a model with {feature}. Upgrade "
        f"com.unity.ml-agents in the Unity project to 2.0.1 or later, or {cure}."
    )


def difference(
    file: bytes, model: LearningModel, actor: Actor, version: int, prefix: str = "deterministic_"
) -> str | None:
    """Say how the outputs with this `prefix` differ from the actor's modes, or return None."""
    inputs = model.example_inputs(_ROWS)
    memory = inputs.memories.get(actor.body.name)
    take_buffers_as_rows(playable := onnx.load_from_string(file))
    feed = feed_for(version, inputs.observations, inputs.allowed, memory)
    played = run_onnx(playable.SerializeToString(), feed)
    with tf.device(_CPU):
        (gaussian, branches), _, state = actor.forward(tf.nest.map_structure(tf.constant, inputs))
        sent = gaussian and actor.for_game(gaussian.mean)

    pairs = {}
    if gaussian:
        pairs["continuous actions"] = played[f"{prefix}continuous_actions"], np.asarray(sent)
    if branches and version == 2:
        live = np.hstack([branch.log_probs for branch in branches])
        pairs["probabilities"] = np.exp(played["discrete_actions"]), np.exp(live)
    elif branches:
        # Rounding may break a tie either way, so compare the choices' log-probabilities.
        for index, branch in enumerate(branches):
            choices = played[f"{prefix}discrete_actions"][:, index]
            log_probs = branch.log_probs.numpy()
            pairs[f"branch {index}"] = log_probs[np.arange(_ROWS), choices], log_probs.max(axis=1)
    if state is not None:
        pairs["memory"] = played["recurrent_out"][:, 0, : state.shape[1]], state.numpy()

    for what, (exported, live) in pairs.items():
        if not np.allclose(exported, live, rtol=_TOLERANCE, atol=_TOLERANCE):
            return f"its {what}, by up to {np.abs(exported - live).max():.3g}"
    return None


def check_operators(model: onnx.ModelProto, encoder: str) -> None:
    rare = {node.op_type for node in model.graph.node} - set(_IN_EVERY_ENGINE.split())
    if unknown := rare - set(_FROM_SENTIS.split()):
        raise UserError(
            f"The encoder {encoder} needs {', '.join(sorted(unknown))}, which cannot be exported "
            "to Unity. Build it from other operations."
        )
    if rare:
        _warn_once(encoder, ", ".join(sorted(rare)))


@cache
def _warn_once(encoder: str, operators: str) -> None:
    logger.warning(
        "The encoder %s needs %s, which packages before 3.0 may lack.", encoder, operators
    )


def with_description(file: bytes, text: str) -> bytes:
    model = onnx.load_from_string(file)
    model.doc_string = text
    return model.SerializeToString()
