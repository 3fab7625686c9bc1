"""The training loop: collect a turn, then let each behaviour's trainer do what has fallen due."""

import logging
import time
from contextlib import ExitStack
from threading import Event

from brainforge.config.settings import RunSettings
from brainforge.trainers.acting.collector import Collector, PolicySlot
from brainforge.trainers.acting.nan_guard import Diverged
from brainforge.trainers.builder import RunContext, build_trainer
from brainforge.trainers.callbacks import Callbacks, Ending, TrainingResult
from brainforge.trainers.checkpoints.writer import RunWriter
from brainforge.trainers.data.buffer_budget import BufferBudget
from brainforge.trainers.data.episodes import BrainKey, Episodes
from brainforge.trainers.learning.curriculum import Curriculum, Measures
from brainforge.trainers.learning.teams import Teams
from brainforge.trainers.metrics.summaries import Console
from brainforge.trainers.metrics.timers import describe_split, time_split
from brainforge.trainers.runtime.loading import fit_threads_to
from brainforge.trainers.trainer import Trainer
from brainforge.trainers.tuning.preset import TunedPreset
from brainforge.unity_envs.pool import Turn

logger = logging.getLogger(__name__)

_REDRAW_SECONDS = 0.25


class TrainingLoop:
    def __init__(
        self, settings: RunSettings, collector: Collector, writer: RunWriter, callbacks: Callbacks
    ) -> None:
        self._collector, self._is_inference = collector, settings.checkpoint_settings.inference
        self._run = run = RunContext(
            preset=TunedPreset(settings, writer.starting_points, collector.game.players),
            writer=writer,
            console=Console(),
            curriculum=Curriculum(settings),
            teams=Teams(),
            callbacks=callbacks,
        )
        for checkpoint, _ in writer.starting_points.resumed.values():
            for part in (run.preset, run.curriculum, run.teams):
                part.restore(checkpoint)
        self._trainers: dict[str, Trainer] = {}
        self._new_trainers: list[Trainer] = []
        self._slots: dict[BrainKey, PolicySlot] = {}
        self._buffers = BufferBudget()
        self._wait_until = time.monotonic() + settings.env_settings.late_behavior_wait
        self._paused_at: float | None = None
        collector.set_parameters(run.curriculum.samplers(), run.curriculum.lesson)

    def run(self, stop: Event) -> TrainingResult:
        """Train until all behaviours are finished, the game closes or `stop` is set.

        However it ends, every behaviour that has not diverged is saved and exported.
        """
        drawn_at = 0.0
        with self._run.console, ExitStack() as at_exit:
            at_exit.callback(self._sum_up)
            while not (self._collector.game.closed or stop.is_set() or self._is_finished()):
                turn = self._collect()
                self._begin_new_trainers(at_exit)
                self._change_lessons()
                self._change_teams()
                if turn.is_paused or self._paused_at:
                    self._sit_out_pause(turn)
                for trainer in self._trainers.values():
                    for stat in turn.stats:
                        trainer.stats.add(*stat)
                    trainer.advance()
                if time.monotonic() - drawn_at > _REDRAW_SECONDS:
                    drawn_at = time.monotonic()
                    for trainer in self._trainers.values():
                        self._show_progress(trainer)
            ending = self._ending()
        results = {name: trainer.result for name, trainer in self._trainers.items()}
        return TrainingResult(self._run.writer.folder.path, ending, results)

    def _collect(self) -> Turn:
        """Play one turn, with a trainer for each new behaviour."""
        stats = []
        while True:  # A turn with a new brain is played once that brain has a slot.
            self._collector.pairing = self._run.teams.update_pairing()
            try:
                result = self._collector.collect(self._slots)
            except Diverged as error:
                self._trainers[error.behavior].is_learning = False  # Its last checkpoint stays.
                raise
            stats += result.turn.stats
            for brain, episodes in result.episodes:
                self._add_episodes(brain, episodes)
            for turn in result.new_brains:
                self._add_brains(turn)
            if not result.new_brains:
                result.turn.stats = stats
                return result.turn

    def _add_episodes(self, brain: BrainKey, episodes: Episodes) -> None:
        (name, team), teams = brain, self._run.teams
        trainer = self._trainers[name]
        if trainer.self_play and team != teams.learning:
            teams.add_opponent_matches(episodes.groups)
            return
        if trainer.self_play:
            teams.add_matches(trainer.self_play, episodes.groups, trainer.stats)
        trainer.add_episodes(episodes)

    def _add_brains(self, turn: Turn) -> None:
        for steps in turn.steps:
            brain = steps.brain
            if brain.name not in self._trainers:
                self._run.preset.fit(brain.name, turn)
                settings = self._run.preset.settings.for_behavior(brain.name)
                fit_threads_to(brain.spec, settings)
                if not self._is_inference:
                    self._buffers.claim(steps, settings, self._collector.game.players)
                self._trainers[brain.name] = build_trainer(brain, self._run)
                self._new_trainers.append(self._trainers[brain.name])
            if brain.key not in self._slots:
                trainer = self._trainers[brain.name]
                self._slots[brain.key] = trainer.slot
                if trainer.self_play:
                    self._run.teams.join(brain.team, trainer.self_play)
        self._assign_teams()

    def _assign_teams(self) -> None:
        """Give the learning team to the trainer's policy, and each other team to its opponent."""
        for name, team in self._slots:
            trainer = self._trainers[name]
            if trainer.self_play:
                is_learning = team == self._run.teams.learning
                opponent = trainer.self_play.opponents[team]
                self._slots[name, team] = trainer.slot if is_learning else opponent.slot

    def _begin_new_trainers(self, at_exit: ExitStack) -> None:
        """Touch the folder only after a whole turn, so that a faulty start harms no results."""
        while self._new_trainers:
            trainer, run = self._new_trainers.pop(0), self._run
            run.writer.begin(run.preset.settings, run.curriculum.lessons)
            trainer.begin()
            goal = None if self._is_inference else trainer.settings.max_steps
            run.console.add_behavior(trainer.name, trainer.progress.step, goal)
            at_exit.callback(self._show_progress, trainer)
            at_exit.callback(trainer.stop_learning)

    def _change_lessons(self) -> None:
        curriculum = self._run.curriculum
        if self._is_inference or not curriculum.has_criteria:
            return
        measures = {name: Measures(t.progress.share, t.elo) for name, t in self._trainers.items()}
        if met := curriculum.advance(measures):
            self._collector.set_parameters(curriculum.samplers(), curriculum.lesson)
            if any(criteria.require_reset for criteria in met):
                self._collector.reset()

    def _change_teams(self) -> None:
        """Let another team learn once a behaviour of this one has had its turn, or all are done."""
        teams, trainers = self._run.teams, self._trainers.values()
        rivals = [(trainer, trainer.self_play) for trainer in trainers if trainer.self_play]
        learning = [(t, own) for t, own in rivals if teams.learning in own.opponents]
        is_due = any(own.is_team_change_due(t.progress.step) for t, own in learning)
        if not (is_due or (learning and all(t.is_finished for t, _ in learning))):
            return
        for trainer, own in rivals:
            own.restart_team_count(trainer.progress.step)
        if teams.change({team for t, own in rivals if t.is_learning for team in own.opponents}):
            self._assign_teams()
            self._collector.reset()

    def _sit_out_pause(self, turn: Turn) -> None:
        """Save when the game pauses, and stop the run's clocks until it plays again."""
        now = time.monotonic()
        seconds, self._paused_at = now - (self._paused_at or now), None if turn.steps else now
        self._wait_until += seconds
        for trainer in self._trainers.values():
            trainer.early_stopping.postpone(seconds)
            if turn.is_paused:
                trainer.save_latest()

    def _show_progress(self, trainer: Trainer) -> None:
        reward = trainer.stats.recent.mean_reward
        self._run.console.show_progress(trainer.name, trainer.progress.step, reward)

    def _sum_up(self) -> None:
        timers, collector = self._run.writer.timers, self._collector
        timers.add("game", collector.game_seconds, collector.turns)
        timers.add("acting", collector.acting_seconds, collector.turns)
        for name, trainer in self._trainers.items():
            if best := trainer.best_model.best:
                file = trainer.checkpoints.folder.best_model
                logger.info("%s: the best model, %s, is %s", name, best.describe(), file)
        if collector.game_seconds:
            logger.info("Time: %s", describe_split(time_split(timers.tree())))

    def _ending(self) -> Ending:
        if self._is_finished():
            return "finished"
        if self._run.callbacks.have_stopped_run:
            return "stopped"
        return "closed" if self._collector.game.closed else "interrupted"

    def _is_finished(self) -> bool:
        if not (self._trainers and all(t.is_finished for t in self._trainers.values())):
            return False
        # A resumed run waits a while for its late behaviours, even if the others are finished.
        return not self._run.writer.starting_points.resumed or time.monotonic() > self._wait_until
