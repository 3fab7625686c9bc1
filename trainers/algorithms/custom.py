"""Builds a user's own algorithm, and checks that a checkpoint of it would be whole."""

from brainforge.config.errors import UserError
from brainforge.config.plugins import plugin_class
from brainforge.models.layers.custom import blaming, check_names
from brainforge.trainers.algorithms.base import Algorithm
from brainforge.trainers.algorithms.parts import Parts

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
