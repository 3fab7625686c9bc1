"""The building blocks for your own encoder, reward signal or algorithm. It loads TensorFlow."""

from brainforge.config.sections.behavior import BehaviorSettings
from brainforge.config.sections.hyperparameters import (
    Hyperparameters,
    OffPolicySettings,
    OnPolicySettings,
)
from brainforge.config.sections.network import EncoderSettings
from brainforge.config.sections.reward_signals import SignalSettings
from brainforge.models.layers.custom import SensorEncoder
from brainforge.models.learning_model import LearningModel
from brainforge.models.networks import Actor
from brainforge.trainers.algorithms.base import Algorithm, Moment, Parts
from brainforge.trainers.algorithms.off_policy import ReplayUpdates
from brainforge.trainers.algorithms.on_policy import Rollouts, Scheduled
from brainforge.trainers.data.experience import Experience, take
from brainforge.trainers.optimization.losses import Figures, mean_over_steps, value_loss
from brainforge.trainers.optimization.optimizer import Optimizer, variables_of
from brainforge.trainers.rewards.base import Pairs, RewardSignal
from brainforge.trainers.rewards.signals import Signals

__all__ = [
    "Actor",
    "Algorithm",
    "BehaviorSettings",
    "EncoderSettings",
    "Experience",
    "Figures",
    "Hyperparameters",
    "LearningModel",
    "Moment",
    "OffPolicySettings",
    "OnPolicySettings",
    "Optimizer",
    "Pairs",
    "Parts",
    "ReplayUpdates",
    "RewardSignal",
    "Rollouts",
    "Scheduled",
    "SensorEncoder",
    "SignalSettings",
    "Signals",
    "mean_over_steps",
    "take",
    "value_loss",
    "variables_of",
]
