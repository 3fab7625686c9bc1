"""What the trainer asks of an algorithm."""

from typing import NamedTuple, Protocol

import keras

from brainforge.config.settings import BehaviorSettings
from brainforge.models.learning_model import LearningModel
from brainforge.models.networks import Actor
from brainforge.trainers.acting.policy import Exploration
from brainforge.trainers.data.experience import Experience
from brainforge.trainers.data.replay_buffer import ReplayBuffer
from brainforge.trainers.optimization.losses import Figures
from brainforge.trainers.rewards.signals import Signals


class Parts(NamedTuple):
    model: LearningModel
    behavior: BehaviorSettings
    actor: Actor
    signals: Signals
    seed: int


class Moment(NamedTuple):
    step: int
    progress: float  # the share of the run's budget that is used, for schedules


class Algorithm(Protocol):
    actor: Actor
    block_steps: int
    """`update` is due after more steps than this. Without `replay`, a crowd's block is longer."""
    variables: list[keras.Variable]
    """All that a checkpoint must hold."""

    @property
    def exploration(self) -> Exploration | None: ...

    @property
    def replay(self) -> ReplayBuffer | None: ...

    def update(self, experience: Experience, moment: Moment) -> Figures:
        """Learns from a block that ends at `moment`."""
        ...
