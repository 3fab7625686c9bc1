"""The interface between the trainer and an algorithm."""

from typing import NamedTuple, Protocol

import keras

from brainforge.config.sections.behavior import BehaviorSettings
from brainforge.models.learning_model import LearningModel
from brainforge.models.networks import Actor
from brainforge.trainers.acting.policy import Exploration
from brainforge.trainers.data.experience import Experience
from brainforge.trainers.data.replay_buffer import ReplayBuffer
from brainforge.trainers.optimization.losses import Figures
from brainforge.trainers.rewards.signals import Signals


class Parts(NamedTuple):
    """Everything that an algorithm is built from."""

    model: LearningModel
    behavior: BehaviorSettings
    actor: Actor
    signals: Signals
    seed: int


class Moment(NamedTuple):
    """How far the run has come at an update."""

    step: int
    progress: float  # the share of the run's budget that is used, for schedules


class Algorithm(Protocol):
    """Learns from blocks of experience. Its constructor takes `Parts`."""

    actor: Actor
    block_steps: int
    """`update` is due after this many steps. On-policy blocks of many agents may be longer."""
    variables: list[keras.Variable]
    """Every variable that a checkpoint must hold."""

    @property
    def exploration(self) -> Exploration | None: ...

    @property
    def replay(self) -> ReplayBuffer | None: ...

    def update(self, experience: Experience, moment: Moment) -> Figures:
        """Learn from a block that ends at `moment`."""
