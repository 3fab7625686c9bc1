"""Opens the game that the settings name as a pool, whatever its kind."""

import logging
from collections.abc import Callable
from pathlib import Path

from brainforge.config.errors import UserError, require
from brainforge.config.settings import RunSettings
from brainforge.unity_envs.players.auto_pool import AutoPool
from brainforge.unity_envs.players.env_pool import EnvPool
from brainforge.unity_envs.players.launch import find_build, scene_command
from brainforge.unity_envs.pool import Pool
from brainforge.unity_envs.wire.side_channels import CustomChannels, link_factory

logger = logging.getLogger(__name__)


def find_game(
    settings: RunSettings,
    scene: str | None,
    side_channels: CustomChannels = (),
    first_round: int = 0,
) -> Callable[[Path], Pool]:
    """Return a function that opens the built-in `scene`, the game in `settings`, or the Editor.

        open_game = find_game(settings, scene)  # refuses a missing game before any folder is made
        with open_game(logs) as pool: ...

    If a run has several pools, give each another multiple of `ROUNDS_PER_POOL` as `first_round`.
    """
    build, gym = settings.env_settings.env_path, settings.env_settings.gym
    games = {"the build": build, "the scene": scene, "the environment": gym}
    if len(given := [f"{kind} {game}" for kind, game in games.items() if game]) > 1:
        raise UserError(f"Both {given[0]} and {given[1]} are given. Keep one.")
    wrap = AutoPool if settings.env_settings.num_envs == "auto" else lambda pool: pool
    if gym:
        if side_channels:
            raise UserError("Only Unity games have side channels. Leave them out.")
        require("gymnasium", "gym")
        from brainforge.unity_envs.python_envs.python_pool import PythonPool, find_env_factory

        make = find_env_factory(gym, settings.env_settings.env_args or [])
        return lambda logs: wrap(PythonPool(settings, make, first_round))
    command = scene_command(scene) if scene else [str(find_build(build))] if build else None
    make_link = link_factory(side_channels)
    return lambda logs: wrap(EnvPool(settings, command, logs, make_link, first_round))


def with_steady_players(settings: RunSettings) -> RunSettings:
    """Return settings with a fixed number of local players, so that figures are not skewed."""
    if settings.env_settings.ray_address:
        logger.warning("Only train and sweep use --ray-address. The players run on this machine.")
    if settings.env_settings.num_envs == "auto":
        logger.info("Only training measures --num-envs auto. Using 1 player.")
        settings = settings.with_env_settings(num_envs=1)
    return settings
