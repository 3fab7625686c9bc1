"""A convolution that is one matrix product, which XLA computes far faster on a CPU."""

import math
from itertools import product

import keras
import tensorflow as tf

_WORTH_TILING = 4000  # numbers in an image; for fewer, the tiles only take longer to compile


class Convolution(keras.layers.Conv2D):
    def convolution_op(self, images: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        is_exported = images.shape[0] is None  # Unity's engines are best at their own operator.
        stride = self.strides[0]
        can_tile = stride > 1 and kernel.shape[0] % stride == 0 and self.padding == "valid"
        if is_exported or not can_tile or math.prod(images.shape[1:]) < _WORTH_TILING:
            return super().convolution_op(images, kernel)
        return tiled_convolution(images, kernel, stride)


def tiled_convolution(images: tf.Tensor, kernel: tf.Tensor, stride: int) -> tf.Tensor:
    """Convolve without padding, with a square kernel whose side is a multiple of the stride.

    Image and kernel are cut into tiles of the stride's size. Every image tile is multiplied with
    every kernel tile, and an output is the sum over the pairs that overlap at its position.

    Shapes: images [B, height, width, channels], kernel [side, side, channels, filters].
    """
    span, filters = kernel.shape[0] // stride, kernel.shape[3]
    tiles = _tiles(images, stride)
    weights = _tiles(tf.transpose(kernel, [3, 0, 1, 2]), stride)
    count, down, across, depth = tiles.shape
    weights = tf.reshape(tf.transpose(weights, [3, 1, 2, 0]), [depth, -1])
    products = tf.reshape(tf.reshape(tiles, [-1, depth]) @ weights, [count, down, across, -1])
    height, width = down - span + 1, across - span + 1
    parts = tf.split(products, [filters] * span**2, axis=3)
    placed = zip(product(range(span), repeat=2), parts, strict=True)
    return tf.add_n([part[:, y : y + height, x : x + width] for (y, x), part in placed])


def _tiles(images: tf.Tensor, side: int) -> tf.Tensor:
    """Cut [B, height, width, channels] into [B, height // side, width // side, side² channels]."""
    _, height, width, _ = images.shape
    return tf.nn.space_to_depth(images[:, : height // side * side, : width // side * side], side)
