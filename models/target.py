"""A copy of a network's weights that follows them slowly."""

import keras
import tensorflow as tf


class Target(keras.Layer):
    """
    target = Target("target", critic)
    with target.weights_in_place():
        values = critic.values(critic.body.features(inputs))
    target.follow(tau=0.005)
    """

    def __init__(self, name: str, *networks: keras.Layer) -> None:
        super().__init__(name=name)
        originals = trainable_weights(*networks)
        copies = [
            self.add_weight(w.shape, w.numpy(), trainable=False, name=w.path.replace("/", "."))
            for w in originals
        ]
        # A function, because Keras would count weights in an attribute as this layer's own.
        self._pairs = lambda: list(zip(originals, copies, strict=True))

    def weights_in_place(self) -> keras.StatelessScope:
        return keras.StatelessScope([(weight, copy.value) for weight, copy in self._pairs()])

    def follow(self, tau: float | tf.Tensor) -> None:
        for weight, copy in self._pairs():
            copy.assign(copy + tau * (weight - copy))


def trainable_weights(*networks: keras.Layer) -> list[keras.Variable]:
    """Each once, though networks may share a body."""
    return list({id(w): w for network in networks for w in network.trainable_variables}.values())
