"""The training loop: play a turn, then let each behaviour do what has fallen due."""

import logging
import time
from contextlib import ExitStack
from threading import Event
from typing import TYPE_CHECKING

from brainforge.config.settings import RunSettings
from brainforge.trainers.acting.collector import Collector, PolicySlot
from brainforge.trainers.acting.nan_guard import Diverged
from brainforge.trainers.callbacks import Callbacks, Ending, TrainingResult
from brainforge.trainers.checkpoints.run_folder import RunFolder
from brainforge.trainers.cluster.remote_collector import RemoteCollector
from brainforge.trainers.data.buffer_budget import BufferBudget
from brainforge.trainers.data.rollout_buffer import Episodes
from brainforge.trainers.learning.curriculum import Curriculum
from brainforge.trainers.learning.teams import Teams
from brainforge.trainers.metrics.console import Console
from brainforge.trainers.metrics.time_split import describe_split
from brainforge.trainers.runtime.loading import fit_threads_to
from brainforge.trainers.trainer import Run, Trainer
from brainforge.trainers.tuning.preset import TunedPreset
from brainforge.unity_envs.pool import Pool
from brainforge.unity_envs.steps import Brain, Steps
from brainforge.unity_envs.wire.side_channels import GameStat

if TYPE_CHECKING:  # Ray is an extra.
    from brainforge.trainers.cluster.worker_group import WorkerGroup

logger = logging.getLogger(__name__)

_REDRAW_SECONDS = 0.25


class Loop:
    def __init__(
        self,
        settings: RunSettings,
        pool: "Pool | WorkerGroup",
        folder: RunFolder,
        callbacks: Callbacks,
    ) -> None:
        self._pool = pool
        self._collector = (
            Collector(pool, self)
            if isinstance(pool, Pool)
            else RemoteCollector(pool, self, settings)
        )
        self._preset = TunedPreset(settings, folder, pool.players)
        curriculum = Curriculum(settings, folder.lessons)
        teams = Teams(folder.learning_team)
        self._run = Run(settings, folder, Console(), curriculum, teams, callbacks)
        self._trainers: dict[str, Trainer] = {}
        self._newcomers: list[Trainer] = []
        self._buffers = BufferBudget()
        self._awaited_until = time.monotonic() + settings.env_settings.timeout_wait
        pool.set_parameters(curriculum.samplers())

    def run(self, stop: Event) -> TrainingResult:
        """Returns when all behaviours are trained, the game closes or `stop` is set.

        However it ends, every behaviour that is sound is saved and exported.
        """
        drawn_at = 0.0
        with self._run.console, ExitStack() as at_exit:
            at_exit.callback(self._sum_up)
            while not (self._pool.closed or stop.is_set() or self._is_finished()):
                game_stats = self._play_turn()
                self._begin_newcomers(at_exit)
                self._change_lessons()
                for trainer in self._trainers.values():
                    for stat in game_stats:
                        trainer.stats.add(*stat)
                    self._change_teams(trainer)
                    trainer.advance()
                if time.monotonic() - drawn_at > _REDRAW_SECONDS:
                    drawn_at = time.monotonic()
                    for trainer in self._trainers.values():
                        trainer.show_progress()
            ending = self._ending()
        results = {name: trainer.result for name, trainer in self._trainers.items()}
        return TrainingResult(self._run.folder.path, ending, results)

    def _play_turn(self) -> list[GameStat]:
        try:
            return self._collector.play_turn()
        except Diverged as error:
            self._trainers[error.behavior].is_learning = False  # so its last checkpoint stays
            raise

    def meet(self, first: Steps) -> None:
        brain, settings = first.brain, self._run.settings
        if brain.name not in self._trainers:
            self._preset.meet(brain.name, self._collector.turn)
            fit_threads_to(brain.spec, settings.for_behavior(brain.name))
            if not settings.checkpoint_settings.inference:
                self._buffers.claim(first, settings.for_behavior(brain.name))
            self._trainers[brain.name] = Trainer(brain, self._run)
            self._newcomers.append(self._trainers[brain.name])
        if self_play := self._trainers[brain.name].self_play:
            self._run.teams.join(brain.team, self_play)

    def seat(self, brain: Brain) -> PolicySlot:
        return self._trainers[brain.name].seat(brain.team)

    def score(self, brain: Brain, episodes: Episodes) -> None:
        self._trainers[brain.name].score(brain.team, episodes)

    def _begin_newcomers(self, at_exit: ExitStack) -> None:
        """Only after a whole turn, so that a fault in any behaviour harms no earlier results."""
        while self._newcomers:
            trainer = self._newcomers.pop(0)
            self._run.folder.begin()
            trainer.begin()
            at_exit.callback(trainer.show_progress)
            at_exit.callback(trainer.stop_learning)

    def _sum_up(self) -> None:
        timers, collector = self._run.folder.timers, self._collector
        timers.add("game", collector.game_seconds, collector.turns)
        timers.add("acting", collector.acting_seconds, collector.turns)
        for name, trainer in self._trainers.items():
            if (result := trainer.result).best_model:
                logger.info(
                    "%s: the best model, from step %d with a reward of %.3f, is %s",
                    *(name, result.best_step, result.best_reward, result.best_model),
                )
        if collector.game_seconds:
            logger.info("Time: %s", describe_split(timers.split()))

    def _change_lessons(self) -> None:
        curriculum = self._run.curriculum
        if curriculum.has_criteria and not self._run.settings.checkpoint_settings.inference:
            standings = {name: trainer.standing for name, trainer in self._trainers.items()}
            if change := curriculum.advance(standings):
                self._pool.set_parameters(curriculum.samplers())
                if change.needs_reset:
                    self._pool.reset()

    def _change_teams(self, trainer: Trainer) -> None:
        is_due = trainer.self_play and trainer.self_play.is_done_learning(trainer.step)
        if is_due and self._run.teams.change():
            self._pool.reset()

    def _ending(self) -> Ending:
        if self._is_finished():
            return "finished"
        if self._run.callbacks.have_stopped_run:
            return "stopped"
        return "closed" if self._pool.closed else "interrupted"

    def _is_finished(self) -> bool:
        if not (self._trainers and all(t.is_finished for t in self._trainers.values())):
            return False
        # A resumed run waits a while for its late behaviours, even if the others are finished.
        return not self._run.folder.awaits_behaviors or time.monotonic() > self._awaited_until
