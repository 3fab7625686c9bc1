"""A run from start to end. Quick checks come first, and players boot while TensorFlow loads."""

from collections.abc import Sequence

from brainforge.config.settings import RunSettings
from brainforge.trainers.callbacks import Callback, Callbacks, TrainingResult
from brainforge.trainers.checkpoints.run_folder import RunFolder
from brainforge.trainers.cluster.launch import find_cluster
from brainforge.trainers.runtime.interrupts import stop_on_signals
from brainforge.trainers.runtime.loading import load_tensorflow
from brainforge.unity_envs.games import find_game
from brainforge.unity_envs.wire.custom_channels import CustomChannels


def train(
    settings: RunSettings,
    scene: str | None = None,
    callbacks: Sequence[Callback] = (),
    side_channels: CustomChannels = (),
) -> TrainingResult:
    """Trains in the built-in `scene`, the game of `env_settings`, or else the Editor."""
    settings = settings.with_seed()
    find = find_cluster if settings.env_settings.ray_address else find_game
    open_game = find(settings, scene, side_channels)
    with (
        stop_on_signals() as stop,
        RunFolder(settings) as folder,
        open_game(folder.logs) as pool,
    ):
        load_tensorflow(settings)
        from brainforge.trainers.loop import Loop

        return Loop(settings, pool, folder, Callbacks(callbacks, stop)).run(stop)
