"""Writes an actor as the ONNX file that Unity loads, after checking that the two act alike."""

import logging
from collections.abc import Sequence
from functools import cache

import keras
import numpy as np
import onnx
import tensorflow as tf

from brainforge.config.errors import UserError
from brainforge.models.learning_model import LearningModel
from brainforge.models.networks import Actor
from brainforge.models.onnx.file import feed_for, run_onnx
from brainforge.models.onnx.graph import Dialect, convert

logger = logging.getLogger(__name__)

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


class Exporter:
    """Converts the actor once, so that any thread can then write a file for any set of weights."""

    def __init__(
        self, model: LearningModel, actor: Actor, package_version: str, deterministic: bool = False
    ) -> None:
        self._model, self._actor = model, actor
        dialect = Dialect.of(package_version, has_memory=actor.body.memory_size > 0)
        self._dialect = dialect._replace(deterministic=deterministic)
        self._template = convert(model, actor, self._dialect)
        if model.settings.encoder:
            check_operators(self._template.blank, model.settings.encoder.type)

    def file(self, weights: Sequence[np.ndarray] | None = None) -> bytes:
        """Return the checked ONNX file for these weights, or for the actor's current ones."""
        weights = weights or self._actor.get_weights()
        file = self._template.fill(weights).SerializeToString()
        with keras.StatelessScope(list(zip(self._actor.weights, weights, strict=True))):
            if found := difference(file, self._model, self._actor, self._dialect.version):
                raise UserError(
                    f"The exported model differs from the policy in {found}, so it was not "
                    "written. Checkpoints are unharmed. This is a fault in brainforge: please "
                    "report it with your YAML."
                )
        return file


def difference(
    file: bytes, model: LearningModel, actor: Actor, version: int, prefix: str = "deterministic_"
) -> str | None:
    """Say how the outputs with this `prefix` differ from the actor's modes, or return None."""
    inputs = model.example_inputs(_ROWS)
    memory = inputs.memories.get(actor.body.name)
    played = run_onnx(file, feed_for(version, inputs.observations, inputs.allowed, memory))
    (gaussian, branches), _, state = actor.forward(tf.nest.map_structure(tf.constant, inputs))

    pairs = {}
    if gaussian:
        sent = actor.for_game(gaussian.mean)
        pairs["continuous actions"] = played[f"{prefix}continuous_actions"], sent
    if branches and version == 2:
        live = tf.concat([branch.log_probs for branch in branches], axis=1)
        pairs["probabilities"] = np.exp(played["discrete_actions"]), np.exp(live)
    elif branches:
        # Rounding may break a tie either way, so compare the choices' log-probabilities.
        for index, branch in enumerate(branches):
            choices = played[f"{prefix}discrete_actions"][:, index]
            log_probs = branch.log_probs.numpy()
            pairs[f"branch {index}"] = log_probs[np.arange(_ROWS), choices], log_probs.max(axis=1)
    if state is not None:
        pairs["memory"] = played["recurrent_out"][:, 0, : state.shape[1]], state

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
