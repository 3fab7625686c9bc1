"""Adam, as every algorithm uses it."""

from collections.abc import Iterable
from typing import Any

import keras
import tensorflow as tf

from brainforge.models.target import trainable_weights


class Optimizer:
    def __init__(
        self, name: str, networks: Iterable[keras.Layer | None], max_norm: float | None = None
    ) -> None:
        self._weights = trainable_weights(*filter(None, networks))
        self._max_norm = max_norm
        self._adam = keras.optimizers.Adam(epsilon=1e-8, name=name)
        self._adam.build(self._weights)

    @property
    def variables(self) -> list[keras.Variable]:
        return self._adam.variables

    @property
    def steps(self) -> tf.Tensor:
        return tf.convert_to_tensor(self._adam.iterations)

    def continue_from(self, other: "Optimizer") -> None:
        self._adam.iterations.assign(other.steps)

    def minimize(self, loss: tf.Tensor, tape: tf.GradientTape, learning_rate: Any) -> None:
        self.apply(self.gradients(loss, tape), learning_rate)

    def gradients(self, loss: tf.Tensor, tape: tf.GradientTape) -> list[tf.Tensor]:
        sources = [weight.value for weight in self._weights]
        return tape.gradient(loss, sources, unconnected_gradients="zero")

    def apply(self, gradients: list[tf.Tensor], learning_rate: Any) -> None:
        """One step. A gradient that is not finite counts as zero, so the weights stay sound."""
        norm = tf.linalg.global_norm(gradients)
        if self._max_norm:
            gradients, _ = tf.clip_by_global_norm(gradients, self._max_norm, norm)
        gradients = [tf.where(tf.math.is_finite(norm), gradient, 0.0) for gradient in gradients]
        self._adam.learning_rate = learning_rate
        self._adam.apply(gradients, self._weights)


def variables_of(*parts: Any) -> list[keras.Variable]:
    return [variable for part in parts if part is not None for variable in part.variables]
