"""Copies of a network's weights, which the network can compute with in place of its own."""

import keras
import tensorflow as tf


class WeightCopies(keras.Layer):
    """Holds copies of weights. Inside `weights_in_place()`, networks compute with the copies."""

    def __init__(self, name: str, originals: list[keras.Variable]) -> None:
        super().__init__(name=name)
        copies = [
            self.add_weight(w.shape, w.numpy(), w.dtype, trainable=False, name=copy_name(w.path))
            for w in originals
        ]
        # This is a function because Keras would count weights in an attribute as this layer's own.
        self._pairs = lambda: list(zip(originals, copies, strict=True))

    def weights_in_place(self) -> keras.StatelessScope:
        return keras.StatelessScope([(weight, copy.value) for weight, copy in self._pairs()])


class Target(WeightCopies):
    """A target network: copies of trainable weights that follow them by Polyak averaging.

    target = Target("target", critic)
    with target.weights_in_place():
        values = critic.values(critic.body.features(inputs))
    target.follow(tau=0.005)
    """

    def __init__(self, name: str, *networks: keras.Layer) -> None:
        super().__init__(name, trainable_weights(*networks))

    def follow(self, tau: float | tf.Tensor) -> None:
        for weight, copy in self._pairs():
            copy.assign(copy + tau * (weight - copy))


def copy_name(path: str) -> str:
    return path.replace("/", ".")


def trainable_weights(*networks: keras.Layer) -> list[keras.Variable]:
    """Return each trainable weight once, even if the networks share a body."""
    return list({id(w): w for network in networks for w in network.trainable_variables}.values())
