"""Opens a run's game on a cluster."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from brainforge.config.errors import UserError
from brainforge.config.extras import require
from brainforge.config.settings import RunSettings
from brainforge.trainers.cluster.connection import connected
from brainforge.unity_envs.wire.custom_channels import CustomChannels

if TYPE_CHECKING:
    from brainforge.trainers.cluster.worker_group import WorkerGroup


def find_cluster(
    settings: RunSettings, scene: str | None, side_channels: CustomChannels
) -> Callable[[Path], AbstractContextManager["WorkerGroup"]]:
    """As `find_game`. Only the nodes look for the build, since the learner does not need it."""
    players = settings.env_settings
    if not (scene or players.env_path or players.gym):
        raise UserError(
            "A cluster starts its own players, so --ray-address needs --env, --scene or --gym."
        )
    if side_channels:
        raise UserError(
            "Your side channels live in this process, and a cluster's players do not talk to it. "
            "Leave out side_channels or ray_address."
        )
    require("ray", "ray")
    from brainforge.trainers.cluster.worker_group import WorkerGroup

    @contextmanager
    def open_fleet(logs: Path) -> Iterator[WorkerGroup]:
        with connected(str(players.ray_address)), WorkerGroup(settings, scene, logs) as fleet:
            yield fleet

    return open_fleet
