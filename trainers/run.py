"""Runs training from start to end. Quick checks come first, so that mistakes show at once."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from brainforge.config.settings import RunSettings
from brainforge.trainers.acting.collector import Collector, LocalCollector
from brainforge.trainers.acting.nan_guard import NanGuard
from brainforge.trainers.callbacks import Callback, Callbacks, TrainingResult
from brainforge.trainers.checkpoints.run_folder import RunFolder
from brainforge.trainers.checkpoints.saved_settings import with_saved_settings
from brainforge.trainers.checkpoints.starting_points import StartingPoints
from brainforge.trainers.checkpoints.writer import RunWriter
from brainforge.trainers.cluster.connection import find_cluster
from brainforge.trainers.runtime.devices import on_cpu
from brainforge.trainers.runtime.interrupts import stop_on_signals
from brainforge.trainers.runtime.loading import load_tensorflow
from brainforge.unity_envs.games import find_game
from brainforge.unity_envs.wire.side_channels import CustomChannels


def train(
    settings: RunSettings,
    scene: str | None = None,
    callbacks: Sequence[Callback] = (),
    side_channels: CustomChannels = (),
) -> TrainingResult:
    """Train in the built-in `scene`, in the game of `env_settings`, or else in the Editor."""
    settings, scene = with_saved_settings(settings, scene)
    settings = settings.with_seed()
    find = find_cluster if settings.env_settings.ray_address else _find_local_game
    open_collector = find(settings, scene, side_channels)
    with stop_on_signals() as stop:
        folder = RunFolder(settings.checkpoint_settings)
        writer = RunWriter(folder, StartingPoints(settings, folder), scene)
        with folder.claim(), writer, open_collector(folder.logs) as collector:
            load_tensorflow(settings)  # The players boot meanwhile.
            from brainforge.trainers.loop import TrainingLoop

            with on_cpu():
                loop = TrainingLoop(settings, collector, writer, Callbacks(callbacks, stop))
                return loop.run(stop)


def _find_local_game(
    settings: RunSettings, scene: str | None, side_channels: CustomChannels
) -> Callable[[Path], AbstractContextManager[Collector]]:
    open_game = find_game(settings, scene, side_channels)

    @contextmanager
    def open_collector(logs: Path) -> Iterator[Collector]:
        with open_game(logs) as pool:
            yield LocalCollector(pool, NanGuard())

    return open_collector
