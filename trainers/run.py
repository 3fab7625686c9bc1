"""A run from start to end. Quick checks come first, and players boot while TensorFlow loads."""

import random
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from brainforge.config.settings import RunSettings
from brainforge.trainers.callbacks import Callback, Callbacks, TrainingResult
from brainforge.trainers.cluster.launch import find_cluster
from brainforge.trainers.run_folder import RunFolder
from brainforge.trainers.runtime import load_tensorflow
from brainforge.unity_envs.custom_channels import CustomChannels
from brainforge.unity_envs.games import find_game


def train(
    settings: RunSettings,
    scene: str | None = None,
    callbacks: Sequence[Callback] = (),
    side_channels: CustomChannels = (),
) -> TrainingResult:
    """Trains in the built-in `scene`, the game of `env_settings`, or else the Editor."""
    settings = with_seed(settings)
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


def with_seed(settings: RunSettings) -> RunSettings:
    """A drawn seed is written into the settings, so that configuration.yaml repeats the run."""
    settings = settings.model_copy(deep=True)
    if settings.env_settings.seed == -1:
        settings.env_settings.seed = random.randrange(10_000)
    return settings


@contextmanager
def stop_on_signals() -> Iterator[threading.Event]:
    """The first Ctrl-C or SIGTERM lets the run save. A second Ctrl-C does not wait."""
    stop = threading.Event()

    def request_stop(number: int, frame: object) -> None:
        if stop.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        stop.set()

    names = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")  # Each system has three of them.
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    # A hang-up that is ignored, as under nohup, stays so.
    numbers = [n for n in numbers if n.name != "SIGHUP" or signal.getsignal(n) != signal.SIG_IGN]
    if threading.current_thread() is not threading.main_thread():
        numbers = []
    earlier = {number: signal.signal(number, request_stop) for number in numbers}
    try:
        yield stop
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
