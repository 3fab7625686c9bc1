"""What an algorithm is built from."""

from typing import NamedTuple

from brainforge.config.settings import BehaviorSettings
from brainforge.models.learning_model import LearningModel
from brainforge.models.networks import Actor
from brainforge.trainers.rewards import Signals


class Parts(NamedTuple):
    model: LearningModel
    behavior: BehaviorSettings
    actor: Actor
    signals: Signals
    seed: int
