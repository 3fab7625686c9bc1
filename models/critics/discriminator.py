"""GAIL's discriminator, which tells an expert's steps from a policy's."""

from typing import Any, NamedTuple

import keras
import tensorflow as tf

from brainforge.models.inputs import in_floats
from brainforge.models.layers.factory import Layers, Network
from brainforge.models.networks import Encoder

CODE_UNITS = 128


class StateAction(NamedTuple):
    observations: tuple[Any, ...]
    action: Any  # [B, width]; the width is 0 without use_actions

    def in_floats(self) -> "StateAction":
        return StateAction(tuple(map(in_floats, self.observations)), self.action)


class Discriminator(Network):
    """A binary classifier of steps, optionally with VAIL's variational bottleneck."""

    def __init__(
        self, layers: Layers, encoder: Encoder, dense: keras.Layer, has_bottleneck: bool
    ) -> None:
        super().__init__(layers.prefix)
        self.encoder, self.dense = encoder, dense
        self.logit = layers.dense("verdict", 1, gain=0.2)
        self.bottleneck = layers.dense("code", CODE_UNITS, gain=0.1) if has_bottleneck else None
        if has_bottleneck:
            self.log_deviation = self.add_weight((CODE_UNITS,), "zeros", name="log_deviation")
            self.beta = self.add_weight((), "zeros", trainable=False, name="beta")

    def __call__(self, inputs: StateAction, seed: Any = None) -> tuple[tf.Tensor, tf.Tensor]:
        """Return the logit of "expert" [B] and the mean latent code. A seed samples the code."""
        encoded, _ = self.encoder(inputs.observations)
        code = noisy = self.dense(tf.concat([encoded, inputs.action], axis=1))
        if self.bottleneck:
            code = noisy = self.bottleneck(code)
            if seed is not None:
                noise = tf.random.stateless_normal(code.shape, seed, alg="philox")
                noisy += tf.exp(self.log_deviation) * noise
        return self.logit(noisy)[:, 0], code
