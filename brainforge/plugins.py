"""What an encoder, a reward signal or an algorithm of your own is made from. Loads TensorFlow."""

from brainforge.config.settings import (
    BehaviorSettings,
    EncoderSettings,
    Hyperparameters,
    OffPolicySettings,
    OnPolicySettings,
    SignalSettings,
)
from brainforge.models.custom import SensorEncoder
from brainforge.models.learning_model import LearningModel
from brainforge.models.networks import Actor
from brainforge.trainers.algorithms.base import (
    Algorithm,
    Figures,
    Moment,
    mean_over_steps,
    value_loss,
    variables_of,
)
from brainforge.trainers.algorithms.off_policy import ReplayUpdates
from brainforge.trainers.algorithms.optimizer import Optimizer
from brainforge.trainers.algorithms.parts import Parts
from brainforge.trainers.algorithms.rollouts import Rollouts, Scheduled
from brainforge.trainers.algorithms.signals import Signals
from brainforge.trainers.algorithms.signals.custom import RewardSignal
from brainforge.trainers.algorithms.signals.pairs import Pairs
from brainforge.trainers.experience import Experience, take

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
