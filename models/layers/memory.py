"""An LSTM whose state is one flat vector, which is how Unity keeps it for each agent."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from brainforge.models.layers.factory import Layers, Network


class Memory(Network):
    """An LSTM whose state is [hidden, cell], each half of `size`."""

    def __init__(self, size: int, layers: Layers) -> None:
        super().__init__()
        self.size = size
        units = size // 2
        # Gates in the order input, forget, candidate, output. The forget gate starts open.
        bias = keras.initializers.Constant(np.repeat([0.0, 1.0, 0.0, 0.0], units))
        self.from_input = layers.dense("input", 4 * units, bias_initializer=bias)
        self.from_hidden = layers.dense("hidden", 4 * units, use_bias=False)

    def __call__(
        self, features: tf.Tensor, state: tf.Tensor, length: int = 1, restarts: Any = ()
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Run B sequences of `length` T, time-major, each from the state in its first row.

        At a row where `restarts` is true, a sequence takes that row's state in place of its own.

        Shapes: features [T * B, n], state [T * B, size], restarts [T * B]
        -> [T * B, size / 2], last state [B, size].
        """
        inputs = self.from_input(features)  # for all steps at once, outside the loop
        if length == 1:
            hidden, cell = _split(state, 2)
            hidden, cell = _advance(inputs + self.from_hidden(hidden), cell)
            return hidden, tf.concat([hidden, cell], axis=1)
        if isinstance(restarts, tuple):
            restarts = tf.range(state.shape[0]) < state.shape[0] // length
        shape = [length, state.shape[0] // length, -1]
        inputs, state, restarts = (tf.reshape(rows, shape) for rows in (inputs, state, restarts))
        kernel = tf.convert_to_tensor(self.from_hidden.kernel)
        states = _unroll(inputs, kernel, state, restarts)
        return tf.reshape(_split(states, 2)[0], [-1, self.size // 2]), states[-1]


def _advance(sums: tf.Tensor, cell: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Return the next hidden state and cell, given the gates' sums before their activations."""
    input_gate, forget_gate, candidate, output_gate = _split(sums, 4)
    cell = tf.sigmoid(forget_gate) * cell + tf.sigmoid(input_gate) * tf.tanh(candidate)
    return tf.sigmoid(output_gate) * tf.tanh(cell), cell


@tf.custom_gradient
def _unroll(inputs: tf.Tensor, kernel: tf.Tensor, stored: tf.Tensor, restarts: tf.Tensor) -> tuple:
    """Return the state after each step, [T, B, size]. A restart takes its state from `stored`.

    The gradient is written out so that its loop, too, holds only one matrix product: the gates'
    slopes and the kernel's gradient are computed for all steps at once. `d_x` is the gradient of x.
    """

    def forward(state: tf.Tensor, step: tuple) -> tf.Tensor:
        inputs, stored, restarts = step
        hidden, cell = _split(tf.where(restarts, stored, state), 2)
        return tf.concat(_advance(inputs + hidden @ kernel, cell), axis=1)

    states = tf.scan(forward, (inputs, stored, restarts), stored[0])

    def gradient(d_states: tf.Tensor) -> tuple:
        before = tf.where(restarts, stored, tf.concat([stored[:1], states[:-1]], axis=0))
        hidden, cell = _split(before, 2)
        sums = _split(inputs + hidden @ kernel, 4)
        input_gate, forget_gate, output_gate = map(tf.sigmoid, (sums[0], sums[1], sums[3]))
        candidate, tanh_cell = tf.tanh(sums[2]), tf.tanh(_split(states, 2)[1])
        slopes = [  # of the cell by the first three sums, and of the hidden state by the fourth
            candidate * input_gate * (1 - input_gate),
            cell * forget_gate * (1 - forget_gate),
            input_gate * (1 - candidate**2),
            tanh_cell * output_gate * (1 - output_gate),
        ]
        transposed = tf.transpose(kernel)

        def backward(later: tuple, step: tuple) -> tuple:
            d_state, slopes, hidden_by_cell, forget_gate, restarts = step
            d_hidden, d_cell = _split(d_state + later[0], 2)
            d_cell += d_hidden * hidden_by_cell
            d_sums = tf.concat([d_cell, d_cell, d_cell, d_hidden], axis=1) * slopes
            d_before = tf.concat([d_sums @ transposed, d_cell * forget_gate], axis=1)
            return tf.where(restarts, 0.0, d_before), d_sums

        hidden_by_cell = output_gate * (1 - tanh_cell**2)
        steps = (d_states, tf.concat(slopes, axis=2), hidden_by_cell, forget_gate, restarts)
        zeros = (tf.zeros_like(stored[0]), tf.zeros_like(inputs[0]))
        _, d_sums = tf.scan(backward, steps, zeros, reverse=True)
        return d_sums, tf.tensordot(hidden, d_sums, [[0, 1], [0, 1]]), None, None

    return states, gradient


def _split(joined: tf.Tensor, parts: int) -> list[tf.Tensor]:
    sizes = [joined.shape[-1] // parts] * parts  # Barracuda needs each size.
    return tf.split(joined, sizes, axis=joined.shape.rank - 1)
