"""Writes an actor as the ONNX file that Unity loads."""

from collections.abc import Sequence

import keras
import numpy as np

from brainforge.models.learning_model import LearningModel
from brainforge.models.networks import Actor
from brainforge.models.onnx.check import check_onnx
from brainforge.models.onnx.graph import Dialect, convert
from brainforge.models.onnx.operators import check_operators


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

    def file(self, weights: Sequence[np.ndarray]) -> bytes:
        """Return the ONNX file for these weights, after checking that it acts as the actor does."""
        file = self._template.fill(weights).SerializeToString()
        with keras.StatelessScope(list(zip(self._actor.weights, weights, strict=True))):
            check_onnx(file, self._model, self._actor, self._dialect)
        return file


def checked_onnx(
    model: LearningModel, actor: Actor, package_version: str, deterministic: bool = False
) -> bytes:
    """Return the checked ONNX file for the actor's current weights."""
    return Exporter(model, actor, package_version, deterministic).file(actor.get_weights())
