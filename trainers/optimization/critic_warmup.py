"""Protects an actor that is already skilled while a new critic learns its values."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from brainforge.models.networks import Actor
from brainforge.models.target import trainable_weights
from brainforge.trainers.optimization.losses import Figures

FROZEN_UPDATES = 5
RAMP_UPDATES = 10


class CriticWarmup:
    """Freezes the actor for some updates after `begin`, then gives it a growing share of each step.

    A body that the critic shares counts as the actor's. The steps are undone rather than left out,
    so that Adam knows the gradients' size by then.
    """

    def __init__(self, actor: Actor) -> None:
        self._weights = trainable_weights(actor)
        self._updates_left = keras.Variable(0.0, trainable=False, name="handover")  # a saved key
        self.variables = [self._updates_left]

    def begin(self) -> None:
        self._updates_left.assign(FROZEN_UPDATES + RAMP_UPDATES - 1)

    def scale(self, step: Callable[..., Figures]) -> Callable[..., Figures]:
        def scaled_step(*arguments: Any) -> Figures:
            share = tf.maximum(0.0, 1.0 - self._updates_left / RAMP_UPDATES)
            before = [tf.identity(weight.value) for weight in self._weights]
            figures = step(*arguments)
            for weight, old in zip(self._weights, before, strict=True):
                weight.assign(share * weight + (1.0 - share) * old)
            return figures

        return scaled_step

    def count_update(self) -> None:
        self._updates_left.assign(np.maximum(0, self._updates_left.numpy() - 1))
