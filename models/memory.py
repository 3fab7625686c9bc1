"""An LSTM whose state is one flat vector, which is how Unity keeps it for each agent."""

import keras
import numpy as np
import tensorflow as tf

from brainforge.models.layers import Layers, Network


class Memory(Network):
    """The state is [hidden, cell], each half of `size`."""

    def __init__(self, size: int, layers: Layers) -> None:
        super().__init__()
        self.size = size
        units = size // 2
        # Gates in the order input, forget, candidate, output. The forget gate starts open.
        bias = keras.initializers.Constant(np.repeat([0.0, 1.0, 0.0, 0.0], units))
        self.from_input = layers.dense("input", 4 * units, bias_initializer=bias)
        self.from_hidden = layers.dense("hidden", 4 * units, use_bias=False)

    def __call__(
        self, features: tf.Tensor, state: tf.Tensor, length: int = 1
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Runs B sequences of `length` T, time-major, each from the state in its first row.

        Shapes: features [T * B, n], state [T * B, size] -> [T * B, size / 2], last state [B, size].
        """
        drive = self.from_input(features)  # for all steps at once, outside the loop
        if length == 1:
            hidden, cell = self._step(self._split(state, 2), drive)
            return hidden, tf.concat([hidden, cell], axis=1)
        first = tf.reshape(state, [length, -1, self.size])[0]
        drive = tf.reshape(drive, [length, -1, 2 * self.size])
        hiddens, cells = tf.scan(self._step, drive, self._split(first, 2))
        return tf.reshape(hiddens, [-1, self.size // 2]), tf.concat([hiddens[-1], cells[-1]], 1)

    def _step(self, state: list[tf.Tensor], drive: tf.Tensor) -> list[tf.Tensor]:
        hidden, cell = state
        write, keep, candidate, read = self._split(drive + self.from_hidden(hidden), 4)
        cell = tf.sigmoid(keep) * cell + tf.sigmoid(write) * tf.tanh(candidate)
        return [tf.sigmoid(read) * tf.tanh(cell), cell]

    def _split(self, joined: tf.Tensor, parts: int) -> list[tf.Tensor]:
        return tf.split(joined, [self.size // 2] * parts, axis=1)  # Barracuda needs each size.
