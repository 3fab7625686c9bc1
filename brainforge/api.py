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
from brainforge.trainers.tools import evaluation
from brainforge.trainers.tools.evaluation.run import EvaluationOptions
from brainforge.trainers.tools.evaluation.scores import Evaluation, Score
from brainforge.trainers.tools.loaded_policy import Decision, LoadedPolicy, load_policy
from brainforge.unity_envs.wire.side_channels import (
    CustomChannels,
    IncomingMessage,
    OutgoingMessage,
    SideChannel,
)

__all__ = [
    "BehaviorResult",
    "Callback",
    "Decision",
    "EndedEpisodes",
    "Evaluation",
    "IncomingMessage",
    "LoadedPolicy",
    "OutgoingMessage",
    "Saved",
    "Score",
    "SideChannel",
    "StopTraining",
    "Summary",
    "TrainingResult",
    "UserError",
    "evaluate",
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
    """Do what `brainforge train` does.

        train("ball.yaml", env="Builds/Ball", num_envs=4, run_id="first", no_graphics=True)

    `config` is a YAML file, the same as a dictionary, or settings that are already checked.
    """
    return run.train(_settings(config, scene, flags), scene, callbacks, side_channels)


def evaluate(
    *targets: str | PathLike[str],
    config: Config = None,
    scene: str | None = None,
    side_channels: CustomChannels = (),
    episodes: int = 100,
    deterministic: bool = False,
    checkpoints: bool = False,
    against: str | PathLike[str] | None = None,
    behavior: str | None = None,
    max_episode_steps: int = 10_000,
    **flags: object,
) -> Evaluation:
    """Do what `brainforge evaluate` does, with runs or .onnx files.

    evaluate("results/first", env="Builds/Ball", episodes=200).behaviors["Ball"].mean_reward
    """
    options = EvaluationOptions(
        episodes=episodes,
        deterministic=deterministic,
        checkpoints=checkpoints,
        against=Path(against) if against else None,
        behavior=behavior,
        max_episode_steps=max_episode_steps,
    )
    settings = _settings(config, scene, flags)
    return evaluation.evaluate([*map(Path, targets)], settings, scene, side_channels, options)


def _settings(config: Config, scene: str | None, flags: Mapping[str, object]) -> RunSettings:
    if isinstance(config, RunSettings):
        return settings_for(config.model_dump(mode="json"), scene, flags) if flags else config
    if isinstance(config, str | PathLike):
        config = Path(config).expanduser()
    return settings_for(config, scene, flags)
