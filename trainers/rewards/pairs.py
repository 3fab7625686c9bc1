"""The base of the learned reward signals, and the steps that they are given."""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from brainforge.models.columns import Inputs
from brainforge.trainers.optimization.losses import Figures


class Pairs(NamedTuple):
    """B steps as a reward signal sees them, each with the observations before and after it."""

    before: Inputs
    action: Any  # [B, width]: what the game received, then each branch one-hot
    after: Inputs
    terminal: Any  # [B]


class LearnedSignal:
    """A reward that is computed from the steps, by `networks` that are trained on its `loss`."""

    networks: Any  # a list of layers
    is_endless = False
    """Whether its value carries on through the end of an episode."""

    def reward(self, pairs: Pairs) -> tf.Tensor:
        """Return the rewards [B], before they are multiplied by `strength`."""
        raise NotImplementedError("a signal must define reward().")

    def draw(self, shape: tuple[int, ...], random: np.random.Generator) -> Any:
        """Draw random numbers for `loss`, as a nest of arrays whose shapes begin with `shape`."""
        return ()

    def loss(self, pairs: Pairs, is_step: tf.Tensor, drawn: Any) -> tuple[tf.Tensor, Figures]:
        """Return the loss, and figures for TensorBoard. `is_step` is 0 in rows of padding."""
        raise NotImplementedError("a signal with trainable weights must define loss().")
