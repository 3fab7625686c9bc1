"""Plays an exported file beside the live actor, so that a wrong export never leaves the trainer."""

from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

from brainforge.config.errors import UserError
from brainforge.models.learning_model import LearningModel
from brainforge.models.networks import Actor
from brainforge.models.onnx_export import Dialect, convert
from brainforge.models.onnx_file import feed_for, run_onnx
from brainforge.models.operators import check_operators

_ROWS = 8
_TOLERANCE = 1e-3


class Exporter:
    """Converts the actor once. Any thread can then have a file, for any of the actor's weights."""

    def __init__(
        self, model: LearningModel, actor: Actor, package_version: str, deterministic: bool = False
    ) -> None:
        self._model, self._actor = model, actor
        dialect = Dialect.of(package_version, has_memory=actor.body.memory_size > 0)
        self._dialect = dialect._replace(deterministic=deterministic)
        self._template = convert(model, actor, self._dialect)
        if model.settings.encoder:
            check_operators(self._template.blank, model.settings.encoder.type)

    def file(self, weights: Sequence[np.ndarray]) -> bytes:
        """One that has just been seen to act as the actor does with these weights."""
        file = self._template.fill(weights).SerializeToString()
        with keras.StatelessScope(list(zip(self._actor.weights, weights, strict=True))):
            check_onnx(file, self._model, self._actor, self._dialect)
        return file


def checked_onnx(
    model: LearningModel, actor: Actor, package_version: str, deterministic: bool = False
) -> bytes:
    """The file of the actor as it is now."""
    return Exporter(model, actor, package_version, deterministic).file(actor.get_weights())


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
    """Where the file's outputs with this `prefix` are not the actor's most likely actions."""
    inputs = model.example_inputs(_ROWS)
    memory = inputs.memories.get(actor.body.name)
    played = run_onnx(file, feed_for(version, inputs.observations, inputs.allowed, memory))
    tensors = tf.nest.map_structure(tf.constant, inputs)
    features, state = actor.body.features_and_state(tensors)
    gaussian, branches = actor.distribution(features, tensors.allowed)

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
        # Rounding may break a tie either way, so the choices are compared by their worth.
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
