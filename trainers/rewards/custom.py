"""The base of a user's own reward signal, and how one is built."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from brainforge.config.errors import UserError
from brainforge.config.settings import SignalSettings
from brainforge.models.layers.custom import blaming, check_names, subclass_named
from brainforge.models.layers.factory import Network
from brainforge.models.learning_model import LearningModel
from brainforge.trainers.optimization.losses import Figures
from brainforge.trainers.rewards.pairs import Pairs

_ROWS = 3


class RewardSignal(Network):
    """Layers that are its attributes are saved, and are trained on its `loss`."""

    is_endless = False
    """Whether its value carries on through the end of an episode."""

    def __init__(self, settings: Any, model: LearningModel) -> None:
        super().__init__("signal")
        self.settings, self.senses = settings, model.senses

    @property
    def networks(self) -> list[keras.Layer]:
        return [self]

    def reward(self, pairs: Pairs) -> tf.Tensor:
        """[B], before `strength`."""
        raise NotImplementedError("a signal must define reward().")

    def draw(self, shape: tuple[int, ...], random: np.random.Generator) -> Any:
        """Random numbers for `loss`, as a nest of arrays that begin with this shape."""
        return ()

    def loss(self, pairs: Pairs, is_step: tf.Tensor, drawn: Any) -> tuple[tf.Tensor, Figures]:
        """What to minimise, and figures for TensorBoard. `is_step` is 0 in rows of padding."""
        raise NotImplementedError("a signal with trainable weights must define loss().")


def build_signal(name: str, model: LearningModel, settings: SignalSettings) -> Any:
    """Calls it once, so that all its weights exist before the optimiser is made."""
    kind = subclass_named("reward_signals", settings.type, RewardSignal)
    inputs = tf.nest.map_structure(tf.constant, model.example_inputs(_ROWS))
    pairs = Pairs(inputs, tf.zeros([_ROWS, model.action_width]), inputs, tf.zeros(_ROWS, tf.bool))
    with model.building(name), blaming(settings.type):
        signal = kind(settings, model)
        shape = list(signal.reward(pairs).shape)
        if signal.trainable_variables:
            drawn = signal.draw((_ROWS,), np.random.default_rng(0))
            signal.loss(pairs, tf.ones(_ROWS), tf.nest.map_structure(tf.constant, drawn))
    if shape != [_ROWS]:
        raise UserError(
            f"The signal {settings.type} gave {_ROWS} steps rewards of the shape {shape}. "
            "It must return one number for each."
        )
    check_names(signal.variables, settings.type)
    return signal
