"""The encoders of cameras and grids, with the shapes of ML-Agents' `vis_encode_type`."""

import math
from functools import partial
from typing import Any

import keras
import tensorflow as tf
from mlagents_envs.base_env import ObservationSpec

from brainforge.config.errors import UserError
from brainforge.models.layers.factory import Chain, Layers

# Filters, kernel size and stride of each convolution.
CONVOLUTIONS = {
    "simple": [(16, 8, 4), (32, 4, 2)],
    "nature_cnn": [(32, 8, 4), (64, 4, 2), (64, 3, 1)],
    "match3": [(35, 3, 1), (144, 3, 1)],
    "fully_connected": [],
}
SMALLEST_SIDE = {"simple": 20, "nature_cnn": 36, "resnet": 15, "match3": 5, "fully_connected": 1}

leaky_relu = partial(keras.activations.leaky_relu, negative_slope=0.01)  # ML-Agents' slope


class FlattenImage(keras.Layer):
    """Flattens channels first, so that the exported graph needs no change of layout."""

    def call(self, images: tf.Tensor) -> tf.Tensor:
        return tf.reshape(tf.transpose(images, [0, 3, 1, 2]), [-1, math.prod(images.shape[1:])])


class Residual(Chain):
    def __call__(self, features: tf.Tensor) -> tf.Tensor:
        return features + super().__call__(features)


def image_encoder(sensor: ObservationSpec, kind: str, units: int, layers: Layers) -> keras.Layer:
    """[B, height, width, channels] -> [B, units]"""
    if kind == "resnet":
        _check_image_fits(sensor, kind)
        trunk, activation = Chain([*_resnet(layers), FlattenImage()]), keras.activations.relu
    else:
        trunk, activation = convolutions(sensor, kind, leaky_relu, layers), leaky_relu
    return Chain([trunk, layers.dense("dense", units, activation, gain=2**0.5)])


def convolutions(
    sensor: ObservationSpec, kind: str, activation: Any, layers: Layers
) -> keras.Layer:
    """[B, height, width, channels] -> [B, n]"""
    _check_image_fits(sensor, kind)
    links = [
        layers.convolution(f"conv_{index}", *shape, activation)
        for index, shape in enumerate(CONVOLUTIONS[kind])
    ]
    return Chain([*links, FlattenImage()])


def _check_image_fits(sensor: ObservationSpec, kind: str) -> None:
    height, width, _ = sensor.shape
    if min(height, width) < SMALLEST_SIDE[kind]:
        fitting = [name for name, side in SMALLEST_SIDE.items() if side <= min(height, width)]
        raise UserError(
            f"The sensor {sensor.name!r} is {height} by {width}, and vis_encode_type {kind} needs "
            f"{SMALLEST_SIDE[kind]} or more each way. Enlarge it, or use {' or '.join(fitting)}."
        )


def _resnet(layers: Layers) -> list[keras.Layer]:
    """The IMPALA network (Espeholt et al. 2018, figure 3), with Swish."""
    swish = partial(keras.layers.Activation, "swish")
    links = []
    for stage, filters in enumerate((16, 32, 32)):
        convolution = partial(
            layers.within(f"stage_{stage}").convolution,
            filters=filters,
            size=3,
            stride=1,
            activation=None,
            padding="same",
        )
        links += [convolution("conv"), keras.layers.MaxPool2D(3, 2)]
        links += [
            Residual([swish(), convolution(f"block_{n}a"), swish(), convolution(f"block_{n}b")])
            for n in range(2)
        ]
    return [*links, swish()]
