"""Opens a run's game on a cluster."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from brainforge.config.errors import UserError
from brainforge.config.extras import require
from brainforge.config.settings import RunSettings
from brainforge.trainers.acting.collector import Collector
from brainforge.trainers.cluster.connection import connected
from brainforge.unity_envs.wire.custom_channels import CustomChannels


def find_cluster(
    settings: RunSettings, scene: str | None, side_channels: CustomChannels
) -> Callable[[Path], AbstractContextManager[Collector]]:
    """Check the flags, and return what opens the game. Only the nodes look for the build."""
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
    from brainforge.trainers.cluster.remote_collector import RemoteCollector
    from brainforge.trainers.cluster.worker_group import WorkerGroup

    @contextmanager
    def open_collector(logs: Path) -> Iterator[Collector]:
        with connected(str(players.ray_address)), WorkerGroup(settings, scene, logs) as workers:
            yield RemoteCollector(workers)

    return open_collector
