"""An LSTM whose state is one flat vector, which is how Unity keeps it for each agent."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from brainforge.models.layers.factory import Layers, Network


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
        self, features: tf.Tensor, state: tf.Tensor, length: int = 1, restarts: Any = ()
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Runs B sequences of `length` T, time-major, each from the state in its first row.

        At a row where `restarts` is true, a sequence takes that row's state in place of its own.

        Shapes: features [T * B, n], state [T * B, size], restarts [T * B]
        -> [T * B, size / 2], last state [B, size].
        """
        drive = self.from_input(features)  # for all steps at once, outside the loop
        if length == 1:
            hidden, cell = _split(state, 2)
            hidden, cell = _advance(drive + self.from_hidden(hidden), cell)
            return hidden, tf.concat([hidden, cell], axis=1)
        if isinstance(restarts, tuple):
            restarts = tf.range(state.shape[0]) < state.shape[0] // length
        drive, state, restarts = (
            tf.reshape(rows, [length, state.shape[0] // length, -1])
            for rows in (drive, state, restarts)
        )
        kernel = tf.convert_to_tensor(self.from_hidden.kernel)
        states = _unroll(drive, kernel, state, restarts)
        return tf.reshape(_split(states, 2)[0], [-1, self.size // 2]), states[-1]


def _advance(sums: tf.Tensor, cell: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The next hidden state and cell."""
    write, keep, candidate, read = _split(sums, 4)
    cell = tf.sigmoid(keep) * cell + tf.sigmoid(write) * tf.tanh(candidate)
    return tf.sigmoid(read) * tf.tanh(cell), cell


@tf.custom_gradient
def _unroll(drive: tf.Tensor, kernel: tf.Tensor, given: tf.Tensor, restarts: tf.Tensor) -> tuple:
    """The state after each step, [T, B, size].

    The gradient is written out so that its loop, too, holds only one product: the slopes of the
    gates and the kernel's gradient are taken for all steps at once.
    """

    def forward(state: tf.Tensor, now: tuple) -> tf.Tensor:
        drive, given, restarts = now
        hidden, cell = _split(tf.where(restarts, given, state), 2)
        return tf.concat(_advance(drive + hidden @ kernel, cell), axis=1)

    states = tf.scan(forward, (drive, given, restarts), given[0])

    def gradient(of_states: tf.Tensor) -> tuple:
        before = tf.where(restarts, given, tf.concat([given[:1], states[:-1]], axis=0))
        hidden, cell = _split(before, 2)
        write, keep, candidate, read = _split(drive + hidden @ kernel, 4)
        write, keep, read = map(tf.sigmoid, (write, keep, read))
        candidate, shown = tf.tanh(candidate), tf.tanh(_split(states, 2)[1])
        slopes = [  # of the cell by the first three sums, and of the hidden state by the fourth
            candidate * write * (1 - write),
            cell * keep * (1 - keep),
            write * (1 - candidate**2),
            shown * read * (1 - read),
        ]
        transposed = tf.transpose(kernel)

        def backward(later: tuple, now: tuple) -> tuple:
            of_state, slopes, hidden_by_cell, keep, restarts = now
            of_hidden, of_cell = _split(of_state + later[0], 2)
            of_cell += of_hidden * hidden_by_cell
            of_sums = tf.concat([of_cell, of_cell, of_cell, of_hidden], axis=1) * slopes
            of_before = tf.concat([of_sums @ transposed, of_cell * keep], axis=1)
            return tf.where(restarts, 0.0, of_before), of_sums

        steps = (of_states, tf.concat(slopes, axis=2), read * (1 - shown**2), keep, restarts)
        nothing = (tf.zeros_like(given[0]), tf.zeros_like(drive[0]))
        _, of_sums = tf.scan(backward, steps, nothing, reverse=True)
        return of_sums, tf.tensordot(hidden, of_sums, [[0, 1], [0, 1]]), None, None

    return states, gradient


def _split(joined: tf.Tensor, parts: int) -> list[tf.Tensor]:
    sizes = [joined.shape[-1] // parts] * parts  # Barracuda needs each size.
    return tf.split(joined, sizes, axis=joined.shape.rank - 1)
