"""The built-in encoders of vector and image sensors. Buffer sensors are in attention.py."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import keras
import tensorflow as tf
from mlagents_envs.base_env import ObservationSpec

from brainforge.config.errors import UserError
from brainforge.config.sections.network import NetworkSettings, VisEncodeType
from brainforge.models.layers.factory import Chain, Layers

leaky_relu = partial(keras.activations.leaky_relu, negative_slope=0.01)  # ML-Agents' slope


class VisualEncoder(NamedTuple):
    """A `vis_encode_type`: the layers that an image passes through before one dense layer."""

    smallest_side: int  # in pixels
    convolutions: Sequence[tuple[int, int, int]] = ()  # filters, kernel size and stride of each
    build: Callable[[Layers], list[keras.Layer]] | None = None  # for any other kind of layers
    activation: Any = leaky_relu  # of `convolutions` and of the dense layer


class FlattenImage(keras.Layer):
    """Flattens channels first, so that the exported graph needs no change of layout."""

    def call(self, images: tf.Tensor) -> tf.Tensor:
        return tf.reshape(tf.transpose(images, [0, 3, 1, 2]), [-1, math.prod(images.shape[1:])])


class Residual(Chain):
    """A chain whose input is added to its output."""

    def __call__(self, features: tf.Tensor) -> tf.Tensor:
        return features + super().__call__(features)


def _resnet(layers: Layers) -> list[keras.Layer]:
    """Build the IMPALA network (Espeholt et al. 2018, figure 3), with Swish."""
    swish = partial(keras.layers.Activation, "swish")
    links = []
    for stage, filters in enumerate((16, 32, 32)):
        make = layers.within(f"stage_{stage}").convolution
        convolution = partial(make, filters=filters, size=3, stride=1, padding="same")
        links += [convolution("conv"), keras.layers.MaxPool2D(3, 2)]
        links += [
            Residual([swish(), convolution(f"block_{n}a"), swish(), convolution(f"block_{n}b")])
            for n in range(2)
        ]
    return [*links, swish()]


# To add an encoder, give it a row here and add its name to VisEncodeType.
VISUAL_ENCODERS: dict[VisEncodeType, VisualEncoder] = {
    "simple": VisualEncoder(20, [(16, 8, 4), (32, 4, 2)]),
    "nature_cnn": VisualEncoder(36, [(32, 8, 4), (64, 4, 2), (64, 3, 1)]),
    "resnet": VisualEncoder(15, build=_resnet, activation=keras.activations.relu),
    "match3": VisualEncoder(5, [(35, 3, 1), (144, 3, 1)]),
    "fully_connected": VisualEncoder(1),
}


def built_in_encoder(
    sensor: ObservationSpec, settings: NetworkSettings, activation: Any, layers: Layers
) -> keras.Layer:
    """Choose and build the encoder of one sensor. It maps [B, *sensor.shape] to [B, n]."""
    is_image = len(sensor.shape) == 3
    if settings.architecture == "classic":
        # Each sensor has dense layers of its own, and only continuous vectors have a bias.
        trunk = _image_trunk(sensor, "simple", "elu", layers) if is_image else Chain([])
        use_bias = not (is_image or sensor.name in settings.discrete_observations)
        return Chain([trunk, layers.stack(settings.layer_sizes, activation, use_bias=use_bias)])
    if is_image:
        kind, units = settings.vis_encode_type, settings.layer_sizes[0]
        activation = VISUAL_ENCODERS[kind].activation
        trunk = _image_trunk(sensor, kind, activation, layers)
        return Chain([trunk, layers.dense("dense", units, activation, gain=2**0.5)])
    return Chain([])  # Vectors go to the body's dense layers as they are.


def _image_trunk(
    sensor: ObservationSpec, kind: VisEncodeType, activation: Any, layers: Layers
) -> keras.Layer:
    """Build the layers that map [B, height, width, channels] to [B, n]."""
    encoder, (height, width, _) = VISUAL_ENCODERS[kind], sensor.shape
    if (side := min(height, width)) < encoder.smallest_side:
        fitting = [name for name, other in VISUAL_ENCODERS.items() if other.smallest_side <= side]
        raise UserError(
            f"The sensor {sensor.name!r} is {height} by {width}, and vis_encode_type {kind} needs "
            f"{encoder.smallest_side} or more each way. Enlarge it, or use {' or '.join(fitting)}."
        )
    links = encoder.build(layers) if encoder.build else []
    for index, shape in enumerate(encoder.convolutions):
        links.append(layers.convolution(f"conv_{index}", *shape, activation=activation))
    return Chain([*links, FlattenImage()])
