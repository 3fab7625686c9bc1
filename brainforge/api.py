"""The public API, which `brainforge` itself hands out. It loads without TensorFlow."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from brainforge.config.errors import UserError
from brainforge.config.settings import RunSettings
from brainforge.flags import settings_for
from brainforge.trainers import run
from brainforge.trainers.callbacks import (
    BehaviorResult,
    Callback,
    EndedEpisodes,
    Saved,
    StopTraining,
    Summary,
    TrainingResult,
)
from brainforge.trainers.loaded_policy import Decision, LoadedPolicy, load_policy
from brainforge.unity_envs.custom_channels import CustomChannels
from brainforge.unity_envs.side_channels import IncomingMessage, OutgoingMessage, SideChannel

__all__ = [
    "BehaviorResult",
    "Callback",
    "Decision",
    "EndedEpisodes",
    "IncomingMessage",
    "LoadedPolicy",
    "OutgoingMessage",
    "Saved",
    "SideChannel",
    "StopTraining",
    "Summary",
    "TrainingResult",
    "UserError",
    "load_policy",
    "train",
]

Config: TypeAlias = str | PathLike[str] | Mapping[str, Any] | RunSettings | None


def train(
    config: Config = None,
    *,
    scene: str | None = None,
    callbacks: Sequence[Callback] = (),
    side_channels: CustomChannels = (),
    **flags: object,
) -> TrainingResult:
    """Does what `brainforge train` does.

        train("ball.yaml", env="Builds/Ball", num_envs=4, run_id="first", no_graphics=True)

    `config` is a YAML file, the same as a dictionary, or settings that are already checked.
    """
    return run.train(_settings(config, scene, flags), scene, callbacks, side_channels)


def _settings(config: Config, scene: str | None, flags: Mapping[str, object]) -> RunSettings:
    if isinstance(config, RunSettings):
        return settings_for(config.model_dump(mode="json"), scene, flags) if flags else config
    if isinstance(config, str | PathLike):
        config = Path(config).expanduser()
    return settings_for(config, scene, flags)
