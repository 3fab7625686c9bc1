"""Checks TensorFlow's gradients against central differences."""

import numpy as np
import tensorflow as tf


def assert_gradient_matches(loss, *points):
    """For a loss of tensors that keeps their dtype, in float64."""
    points = [tf.constant(point, tf.float64) for point in points]
    exact, numeric = tf.test.compute_gradient(loss, points, delta=1e-6)
    for theirs, ours in zip(numeric, exact, strict=True):
        assert np.any(ours), "the gradient is zero, so this proves nothing"
        np.testing.assert_allclose(ours, theirs, atol=1e-6)


def assert_weight_gradients_match(loss, weights, directions=3):
    """For a float32 loss of whole networks: along the gradient, and along random directions."""
    weights = [weight.value for weight in weights]
    with tf.GradientTape() as tape:
        value = loss()
    gradients = [g.numpy() for g in tape.gradient(value, weights, unconnected_gradients="zero")]
    length = np.sqrt(sum(np.sum(gradient**2) for gradient in gradients))
    assert length > 0
    start, random, step = [weight.numpy() for weight in weights], np.random.default_rng(0), 3e-3

    def loss_at(direction, distance):
        for weight, origin, way in zip(weights, start, direction, strict=True):
            weight.assign(origin + np.float32(distance) * way)
        return float(loss())

    for noise in range(directions):
        way = [g * (1 + noise * random.normal(size=g.shape)).astype("f4") for g in gradients]
        norm = np.float32(np.sqrt(sum(np.sum(part**2) for part in way)))
        way = [part / norm for part in way]
        slope = (loss_at(way, step) - loss_at(way, -step)) / (2 * step)
        expected = sum(np.sum(g * part) for g, part in zip(gradients, way, strict=True))
        assert abs(slope - expected) < 0.02 * length
    loss_at(start, 0)
