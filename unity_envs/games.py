"""Opens the game that the player flags name, whatever its kind, as a pool."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from brainforge.config.errors import UserError
from brainforge.config.settings import RunSettings
from brainforge.unity_envs.custom_channels import CustomChannels
from brainforge.unity_envs.launch import find_build, scene_command
from brainforge.unity_envs.pool import EnvPool, Pool


def open_pool(
    settings: RunSettings, scene: str | None, logs: Path, side_channels: CustomChannels = ()
) -> Pool:
    """The built-in `scene`, the game of `env_settings`, or else the Editor. Use it in `with`."""
    return find_game(settings, scene, side_channels)(logs)


def find_game(
    settings: RunSettings, scene: str | None, side_channels: CustomChannels = ()
) -> Callable[[Path], Pool]:
    """The first half of `open_pool`: refuses a missing game before any folder is made."""
    build = settings.env_settings.env_path
    if build and scene:
        raise UserError(f"Both the build {build} and the scene {scene} are given. Keep one.")
    command = scene_command(scene) if scene else [str(find_build(build))] if build else None
    return partial(EnvPool, settings, command, side_channels=side_channels)
