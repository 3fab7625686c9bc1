"""The algorithms, one file each, by `trainer_type`."""

from collections.abc import Callable

from brainforge.config.settings import BehaviorSettings
from brainforge.models.learning_model import LearningModel
from brainforge.trainers.algorithms.base import Algorithm
from brainforge.trainers.algorithms.ddpg import DDPG
from brainforge.trainers.algorithms.naf import NAF
from brainforge.trainers.algorithms.ppo import PPO
from brainforge.trainers.algorithms.sac import SAC

ALGORITHMS: dict[str, Callable[[LearningModel, BehaviorSettings, int], Algorithm]] = {
    "ppo": PPO,
    "sac": SAC,
    "ddpg": DDPG,
    "td3": DDPG,
    "naf": NAF,
}
