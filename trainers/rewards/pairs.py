"""What a learned reward signal is given, and what it must offer."""

from typing import Any, NamedTuple, Protocol

import keras
import numpy as np
import tensorflow as tf

from brainforge.models.columns import Inputs
from brainforge.trainers.optimization.losses import Figures


class Pairs(NamedTuple):
    """B steps, each with the observations on both sides of it."""

    before: Inputs
    action: Any  # [B, width]: what the game received, then each branch one-hot
    after: Inputs
    terminal: Any  # [B]


class LearnedSignal(Protocol):
    networks: list[keras.Layer]
    is_endless: bool
    """Whether its value carries on through the end of an episode."""

    def reward(self, pairs: Pairs) -> tf.Tensor:
        """[B], before `strength`."""
        ...

    def draw(self, shape: tuple[int, ...], random: np.random.Generator) -> Any:
        """Whatever else `loss` needs for [minibatches, B] steps, as a nest of arrays."""
        ...

    def loss(self, pairs: Pairs, is_step: tf.Tensor, drawn: Any) -> tuple[tf.Tensor, Figures]: ...
