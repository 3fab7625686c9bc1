"""The base classes of learned reward signals, and the checks that a plug-in's must pass."""

from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from brainforge.config.errors import UserError
from brainforge.config.sections.reward_signals import SignalSettings
from brainforge.models.columns import Inputs
from brainforge.models.layers.custom import blaming, check_names, subclass_named
from brainforge.models.layers.factory import Network
from brainforge.models.learning_model import LearningModel
from brainforge.trainers.optimization.losses import Figures

_ROWS = 3  # in the trial call of a plug-in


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
