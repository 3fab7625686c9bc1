"""The algorithms, one file each, by `trainer_type`."""

from collections.abc import Callable

from brainforge.config.errors import UserError
from brainforge.config.plugins import plugin_class
from brainforge.config.sections.hyperparameters import (
    ExploringSettings,
    Hyperparameters,
    PPOSettings,
    SACSettings,
)
from brainforge.config.settings import BehaviorSettings
from brainforge.models.layers.custom import blaming, check_names
from brainforge.models.layers.heads import DeterministicHead, SquashedHead
from brainforge.models.learning_model import LearningModel
from brainforge.models.networks import Actor
from brainforge.trainers.algorithms.base import Algorithm, Parts
from brainforge.trainers.algorithms.ddpg import DDPG
from brainforge.trainers.algorithms.naf import NAF
from brainforge.trainers.algorithms.poca import POCA
from brainforge.trainers.algorithms.ppo import PPO
from brainforge.trainers.algorithms.sac import SAC
from brainforge.trainers.data.demonstrations import Demonstrations
from brainforge.trainers.rewards.signals import Signals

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


def actor_for(model: LearningModel, settings: Hyperparameters) -> Actor:
    match settings:
        case PPOSettings(deviation=deviation, initial_deviation=start):
            return model.actor(deviation=deviation, initial_deviation=start)
        case SACSettings():
            return model.actor(SquashedHead)
        case ExploringSettings():
            return model.actor(DeterministicHead)
    return model.actor()


_MEMBERS = ("actor", "block_steps", "variables", "exploration", "replay", "update")


def build_algorithm(parts: Parts) -> Algorithm:
    model, behavior, actor, signals, _ = parts
    name = behavior.trainer_type
    with model.building(), blaming(name):
        algorithm = plugin_class("algorithms", name)(parts)
    if missing := [member for member in _MEMBERS if not hasattr(algorithm, member)]:
        raise UserError(f"The algorithm {name} must also have: {', '.join(missing)}.")
    if algorithm.actor is not actor:
        raise UserError(
            f"The algorithm {name} must keep the actor that it is given, because that is the one "
            "that `export` builds. Shape it through network_settings."
        )
    check_names(algorithm.variables, name)
    saved = {variable.path for variable in algorithm.variables}
    for variable in (*actor.variables, *signals.variables):
        if variable.path not in saved:
            raise UserError(
                f"The `variables` of {name} lack {variable.path}, so a checkpoint would lose it. "
                "List those of the actor, the signals, and all else that learns."
            )
    return algorithm
