"""The training loop: play a turn, then let each behaviour do what has fallen due."""

import time
from contextlib import ExitStack
from threading import Event

from brainforge.config.settings import RunSettings
from brainforge.trainers.collector import Collector, Seat
from brainforge.trainers.console import Console
from brainforge.trainers.run_folder import RunFolder
from brainforge.trainers.trainer import Trainer
from brainforge.unity_envs.pool import EnvPool
from brainforge.unity_envs.steps import Brain

_REDRAW_SECONDS = 0.25


def run_loop(settings: RunSettings, pool: EnvPool, folder: RunFolder, stop: Event) -> None:
    """Returns when all behaviours are trained, the game closes or `stop` is set.

    However it ends, every behaviour is saved and exported.
    """
    trainers: dict[str, Trainer] = {}

    def find_seat(brain: Brain) -> Seat:
        if brain.name not in trainers:
            trainer = Trainer(brain, settings, folder, console)
            if not (trainers or settings.checkpoint_settings.inference):
                folder.begin()
            trainer.begin()
            trainers[brain.name] = trainer
            at_exit.callback(trainer.show_progress)
            at_exit.callback(trainer.stop_learning)
        return trainers[brain.name].seat

    collector, drawn_at = Collector(pool, find_seat), 0.0
    with Console() as console, ExitStack() as at_exit:
        while not (pool.closed or stop.is_set()):
            game_stats = collector.play_turn()
            for trainer in trainers.values():
                for stat in game_stats:
                    trainer.stats.add(*stat)
                trainer.advance()
            if trainers and all(trainer.is_finished for trainer in trainers.values()):
                return
            if time.monotonic() - drawn_at > _REDRAW_SECONDS:
                drawn_at = time.monotonic()
                for trainer in trainers.values():
                    trainer.show_progress()
