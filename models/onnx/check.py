"""Compares an ONNX file's outputs with the live actor's, so that no wrong export is written."""

import numpy as np
import tensorflow as tf

from brainforge.config.errors import UserError
from brainforge.models.learning_model import LearningModel
from brainforge.models.networks import Actor
from brainforge.models.onnx.file import feed_for, run_onnx
from brainforge.models.onnx.graph import Dialect

_ROWS = 8
_TOLERANCE = 1e-3


def check_onnx(file: bytes, model: LearningModel, actor: Actor, dialect: Dialect) -> None:
    if found := difference(file, model, actor, dialect.version):
        raise UserError(
            f"The exported model differs from the policy in {found}, so it was not written. "
            "Checkpoints are unharmed. This is a fault in brainforge: please report it with your "
            "YAML."
        )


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
        pairs["continuous actions"] = (
            played[f"{prefix}continuous_actions"],
            actor.for_game(gaussian.mean),
        )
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
