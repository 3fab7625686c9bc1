"""Builds networks again from what a run has saved."""

from pathlib import Path

from mlagents_envs.base_env import BehaviorSpec
from pydantic import ValidationError

from brainforge.config.errors import UserError
from brainforge.config.json_policy.policy_file import PolicyFile
from brainforge.config.plugins import BadPlugin, trusting
from brainforge.config.settings import BehaviorSettings, NetworkSettings
from brainforge.models.json_policy.importer import ImportedModel
from brainforge.models.learning_model import LearningModel
from brainforge.models.networks import Actor
from brainforge.trainers.algorithms import actor_for
from brainforge.trainers.checkpoints.checkpoint import Checkpoint


def make_model(
    spec: BehaviorSpec, settings: NetworkSettings, seed: int, policy: PolicyFile | None
) -> LearningModel:
    if policy:
        return ImportedModel(spec, settings, seed, policy)
    return LearningModel(spec, settings, seed)


def rebuild_actor(
    checkpoint: Checkpoint, source: Path, trust_code: bool = False
) -> tuple[LearningModel, Actor]:
    """Build any algorithm's trained actor from a checkpoint alone, without a game or a YAML."""
    # The actor does not depend on the reward signals, so their plug-ins are not needed.
    stored = {key: value for key, value in checkpoint.settings.items() if key != "reward_signals"}
    try:
        with trusting(trust_code):
            settings = BehaviorSettings.model_validate(stored)
    except ValidationError as error:
        fault = error.errors()[0]
        if isinstance(cause := fault.get("ctx", {}).get("error"), BadPlugin):
            raise UserError(f"{source}: {cause}") from error
        key = ".".join(map(str, fault["loc"]))
        raise UserError(
            f"{source} has settings that this brainforge cannot read ({key or 'at the top'}). "
            "Use the version that wrote it, or a later one."
        ) from error
    model = make_model(checkpoint.brain.spec, settings.network_settings, 0, checkpoint.policy)
    actor = actor_for(model, settings.hyperparameters)
    checkpoint.restore(actor.variables, source)
    return model, actor
