"""The fast convolution and LSTM give the values and gradients of their plain forms."""

import random

import numpy as np
import pytest
import tensorflow as tf

from brainforge.models.layers.convolution import tiled_convolution
from brainforge.models.layers.factory import Layers
from brainforge.models.layers.memory import Memory


def normal(*shape):
    return tf.constant(np.random.default_rng(shape).normal(size=shape), tf.float32)


def assert_same(fast, plain, sources):
    results = []
    for function in (fast, plain):
        with tf.GradientTape() as tape:
            tape.watch(sources)
            values = function()
        results.append([values, *tape.gradient(values, sources, normal(*values.shape))])
    for ours, expected in zip(*results, strict=True):
        np.testing.assert_allclose(ours, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("side", "stride"), [(8, 4), (4, 2), (6, 2)])
def test_a_tiled_convolution_is_a_convolution(side, stride):
    images, kernel = normal(2, 21, 26, 3), normal(side, side, 3, 5)
    assert_same(
        lambda: tiled_convolution(images, kernel, stride),
        lambda: tf.nn.conv2d(images, kernel, stride, "VALID"),
        [images, kernel],
    )


@pytest.mark.parametrize(("side", "padding"), [(3, "valid"), (4, "same")])
def test_a_convolution_that_tiles_cannot_express_is_still_right(side, padding):
    layer = Layers("a", random.Random(0)).convolution("b", 5, side, 2, padding=padding)
    images = normal(2, 41, 41, 3)
    result = layer(images)
    expected = tf.nn.conv2d(images, layer.kernel, 2, padding.upper())
    np.testing.assert_allclose(result, expected, atol=1e-5)


def test_sequences_with_restarts_are_single_steps_in_a_row():
    memory = Memory(6, Layers("lstm", random.Random(0)))
    features, given = normal(10, 4), normal(10, 6)
    restarts = np.isin(np.arange(10), [0, 1, 4, 7, 9])
    memory(features, given)

    def step_by_step():
        state, outputs = given[:2], []
        for rows in (slice(at, at + 2) for at in range(0, 10, 2)):
            state = tf.where(restarts[rows, np.newaxis], given[rows], state)
            output, state = memory(features[rows], state)
            outputs.append(output)
        return tf.concat(outputs, axis=0)

    weights = [weight.value for weight in memory.weights]
    assert_same(lambda: memory(features, given, 5, restarts)[0], step_by_step, [features, *weights])
