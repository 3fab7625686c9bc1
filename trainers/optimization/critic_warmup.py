"""Hands an actor that is skilled already over to an algorithm whose critic knows nothing yet."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from brainforge.models.networks import Actor
from brainforge.models.target import trainable_weights
from brainforge.trainers.optimization.losses import Figures

STILL_UPDATES = 5
RAMP_UPDATES = 10


class CriticWarmup:
    """After `begin`, the actor holds still for some updates, then takes a growing share of each
    gradient step. A body that the critic shares counts as the actor's.

    The steps are undone rather than left out, so that Adam knows the gradients' size by then.
    """

    def __init__(self, actor: Actor) -> None:
        self._weights = trainable_weights(actor)
        self._updates_left = keras.Variable(0.0, trainable=False, name="handover")
        self.variables = [self._updates_left]

    def begin(self) -> None:
        self._updates_left.assign(STILL_UPDATES + RAMP_UPDATES - 1)

    def restrain(self, step: Callable[..., Figures]) -> Callable[..., Figures]:
        def restrained(*arguments: Any) -> Figures:
            share = tf.maximum(0.0, 1.0 - self._updates_left / RAMP_UPDATES)
            before = [tf.identity(weight.value) for weight in self._weights]
            figures = step(*arguments)
            for weight, old in zip(self._weights, before, strict=True):
                weight.assign(share * weight + (1.0 - share) * old)
            return figures

        return restrained

    def count_update(self) -> None:
        self._updates_left.assign(np.maximum(0, self._updates_left.numpy() - 1))
