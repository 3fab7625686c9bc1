"""Builds the algorithm that a `trainer_type` names. Each built-in one has a file here."""

import pkgutil
from collections.abc import Callable

from brainforge.config.errors import UserError
from brainforge.config.plugins import plugin_class
from brainforge.config.sections.behavior import BehaviorSettings
from brainforge.config.sections.hyperparameters import TRAINER_TYPES, Hyperparameters
from brainforge.models.layers.custom import blaming, check_names
from brainforge.models.layers.heads import ClippedHead, DeterministicHead, SquashedHead
from brainforge.models.learning_model import LearningModel
from brainforge.models.networks import Actor
from brainforge.trainers.algorithms.base import Algorithm, Parts
from brainforge.trainers.data.demonstrations import DemoLoader
from brainforge.trainers.rewards.signals import Signals

ALGORITHMS: dict[str, Callable[[Parts], Algorithm]] = {
    name: pkgutil.resolve_name(f"{__name__}.{settings.implementation}")
    for name, settings in TRAINER_TYPES.items()
}
_HEADS = {"clipped": ClippedHead, "squashed": SquashedHead, "deterministic": DeterministicHead}
_MEMBERS = ("actor", "block_steps", "variables", "exploration", "replay", "update")


def make_algorithm(
    model: LearningModel, behavior: BehaviorSettings, seed: int, load_demos: DemoLoader
) -> Algorithm:
    actor = actor_for(model, behavior.hyperparameters)
    signals = Signals(model, actor, behavior.reward_signals, seed, load_demos)
    build = ALGORITHMS.get(behavior.trainer_type, _build_plugin)
    return build(Parts(model=model, behavior=behavior, actor=actor, signals=signals, seed=seed))


def actor_for(model: LearningModel, settings: Hyperparameters) -> Actor:
    """Build an algorithm's actor alone, without its critics and buffers."""
    return model.actor(_HEADS[settings.actor_head], **settings.head_options)


def begin_warmup(algorithm: Algorithm) -> None:
    """Protect a skilled actor from a new critic, if the algorithm has a `begin_warmup`."""
    if begin := getattr(algorithm, "begin_warmup", None):
        begin()


def _build_plugin(parts: Parts) -> Algorithm:
    """Build a user's algorithm, and check that a checkpoint of it would be complete."""
    name = parts.behavior.trainer_type
    with parts.model.building(), blaming(name):
        algorithm = plugin_class("algorithms", name)(parts)
    if missing := [member for member in _MEMBERS if not hasattr(algorithm, member)]:
        raise UserError(f"The algorithm {name} must also have: {', '.join(missing)}.")
    if algorithm.actor is not parts.actor:
        raise UserError(
            f"The algorithm {name} must keep the actor that it is given, because that is the one "
            "that `export` builds. Shape it through network_settings."
        )
    check_names(algorithm.variables, name)
    saved = {variable.path for variable in algorithm.variables}
    for variable in (*parts.actor.variables, *parts.signals.variables):
        if variable.path not in saved:
            raise UserError(
                f"The `variables` of {name} lack {variable.path}, so a checkpoint would lose it. "
                "List those of the actor, the signals, and all else that learns."
            )
    return algorithm
