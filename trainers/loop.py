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
    newcomers: list[Trainer] = []
    # A resumed run waits a while for its late behaviours, even if the others are finished.
    awaited = folder.resumable_behaviors()
    awaited_until = time.monotonic() + settings.env_settings.timeout_wait

    def find_seat(brain: Brain) -> Seat:
        if brain.name not in trainers:
            trainers[brain.name] = Trainer(brain, settings, folder, console)
            newcomers.append(trainers[brain.name])
            awaited.discard(folder.behavior(brain.name).path)
        return trainers[brain.name].seat

    def is_finished() -> bool:
        all_came = trainers and (not awaited or time.monotonic() > awaited_until)
        return bool(all_came) and all(trainer.is_finished for trainer in trainers.values())

    collector, drawn_at = Collector(pool, find_seat), 0.0
    with Console() as console, ExitStack() as at_exit:
        while not (pool.closed or stop.is_set() or is_finished()):
            game_stats = collector.play_turn()
            # Only after a whole turn, so that a fault in any behaviour harms no earlier results.
            while newcomers:
                trainer = newcomers.pop(0)
                folder.begin()
                trainer.begin()
                at_exit.callback(trainer.show_progress)
                at_exit.callback(trainer.stop_learning)
            for trainer in trainers.values():
                for stat in game_stats:
                    trainer.stats.add(*stat)
                trainer.advance()
            if time.monotonic() - drawn_at > _REDRAW_SECONDS:
                drawn_at = time.monotonic()
                for trainer in trainers.values():
                    trainer.show_progress()
