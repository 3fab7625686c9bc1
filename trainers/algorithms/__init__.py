"""The algorithms, one file each, by `trainer_type`."""

from collections.abc import Callable

from brainforge.config.settings import BehaviorSettings
from brainforge.models.learning_model import LearningModel
from brainforge.trainers.algorithms.actors import actor_for
from brainforge.trainers.algorithms.base import Algorithm
from brainforge.trainers.algorithms.custom import build_algorithm
from brainforge.trainers.algorithms.ddpg import DDPG
from brainforge.trainers.algorithms.naf import NAF
from brainforge.trainers.algorithms.parts import Parts
from brainforge.trainers.algorithms.poca import POCA
from brainforge.trainers.algorithms.ppo import PPO
from brainforge.trainers.algorithms.sac import SAC
from brainforge.trainers.data.demonstrations import Demonstrations
from brainforge.trainers.rewards import Signals

ALGORITHMS: dict[str, Callable[[Parts], Algorithm]] = {
    "ppo": PPO,
    "poca": POCA,
    "sac": SAC,
    "ddpg": DDPG,
    "td3": DDPG,
    "naf": NAF,
}


def make_algorithm(
    model: LearningModel,
    behavior: BehaviorSettings,
    seed: int,
    load_demos: Callable[[str], Demonstrations],
) -> Algorithm:
    actor = actor_for(model, behavior.hyperparameters)
    signals = Signals(model, actor, behavior.reward_signals, seed, load_demos)
    build = ALGORITHMS.get(behavior.trainer_type, build_algorithm)
    return build(Parts(model, behavior, actor, signals, seed))


def begin_warmup(algorithm: Algorithm) -> None:
    """For an actor that is skilled already, beside a critic that is new."""
    if isinstance(algorithm, PPO | POCA):
        algorithm.rollouts.handover.begin()
