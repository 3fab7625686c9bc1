"""Builds and checks a reward signal that is a plug-in."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from brainforge.config.errors import UserError
from brainforge.config.settings import SignalSettings
from brainforge.models.layers.custom import blaming, check_names, subclass_named
from brainforge.models.layers.factory import Network
from brainforge.models.learning_model import LearningModel
from brainforge.trainers.rewards.pairs import LearnedSignal, Pairs

_ROWS = 3


class RewardSignal(LearnedSignal, Network):
    """The base of a user's reward signal. Layers that are its attributes are saved and trained."""

    def __init__(self, settings: Any, model: LearningModel) -> None:
        super().__init__("signal")
        self.settings, self.senses = settings, model.senses

    @property
    def networks(self) -> list[keras.Layer]:
        return [self]


def build_signal(name: str, model: LearningModel, settings: SignalSettings) -> Any:
    """Build the signal and call it once, so that its weights exist before its optimiser does."""
    kind = subclass_named("reward_signals", settings.type, RewardSignal)
    inputs = tf.nest.map_structure(tf.constant, model.example_inputs(_ROWS))
    action = tf.zeros([_ROWS, model.action_width])
    pairs = Pairs(before=inputs, action=action, after=inputs, terminal=tf.zeros(_ROWS, tf.bool))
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
