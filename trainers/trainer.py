"""Trains one behaviour: updates, summaries and checkpoints, each when it falls due."""

import logging
import textwrap
import time
from contextlib import ExitStack
from threading import Event
from typing import NamedTuple

import numpy as np
import yaml

from brainforge.config.settings import RunSettings
from brainforge.trainers.acting.collector import PolicySlot
from brainforge.trainers.acting.network_policy import Policy
from brainforge.trainers.algorithms.base import Moment
from brainforge.trainers.callbacks import BehaviorResult, Callbacks, EndedEpisodes, Saved, Summary
from brainforge.trainers.checkpoints.checkpoint import Checkpoint
from brainforge.trainers.checkpoints.files import write_atomically
from brainforge.trainers.checkpoints.manager import CheckpointManager
from brainforge.trainers.learning.initialization import restore_weights
from brainforge.trainers.checkpoints.run_folder import RunFolder
from brainforge.trainers.data.rollout_buffer import Episodes, RolloutBuffer
from brainforge.trainers.learning.best_model import BestModelTracker
from brainforge.trainers.learning.curriculum import Curriculum, Standing
from brainforge.trainers.learning.learner import CLUSTER_LAG, THREAD_LAG, Learner
from brainforge.trainers.learning.networks import BehaviorNetworks
from brainforge.trainers.learning.self_play import SelfPlay
from brainforge.trainers.learning.teams import Teams
from brainforge.trainers.metrics.console import Console
from brainforge.trainers.metrics.stats import Board, Stats
from brainforge.trainers.metrics.tags import ELO, LESSON, REWARD, TOO_OLD
from brainforge.unity_envs.steps import Brain

logger = logging.getLogger(__name__)

SAVE_SECONDS = 180.0
"""The longest that the latest checkpoint lags, whatever checkpoint_interval says."""


class Run(NamedTuple):
    """What all behaviours share."""

    settings: RunSettings
    folder: RunFolder
    console: Console
    curriculum: Curriculum
    teams: Teams
    callbacks: Callbacks = Callbacks((), Event())


class Trainer:
    def __init__(self, brain: Brain, run: Run) -> None:
        self.name, self._run = brain.name, run
        self.trainee = trainee = BehaviorNetworks(brain, run.settings, run.folder)
        self.settings = settings = trainee.settings
        self._inference, algorithm, seeds = trainee.only_plays, trainee.algorithm, trainee.seeds
        self.stats, self._recorder = Stats(), RolloutBuffer(algorithm.block_steps)
        self._archive = CheckpointManager(run.folder, trainee)
        resumed = restore_weights(trainee, run.folder)
        self._recorded_steps = resumed.step if resumed else 0
        self._episodes = resumed.state.get("episodes", 0) if resumed else 0
        best = None if self._inference else self._archive.saved_best()
        self.judge = BestModelTracker(settings, self._recorder, run.curriculum, self.step, best)

        is_on_cluster = bool(run.settings.env_settings.ray_address)
        lag = CLUSTER_LAG if is_on_cluster else THREAD_LAG if settings.threaded else 0
        exploration = None if self._inference else algorithm.exploration
        seed = seeds.policy + self.step  # or a resumed run would draw the same noise again
        policy = Policy(trainee.model, trainee.actor, seed, exploration, has_own_weights=lag > 0)
        self._seat = PolicySlot(policy, self._recorder, self.stats)
        self._updater = Learner(
            algorithm, trainee.cloning, self._seat, settings, run.folder.timers, lag
        )
        rivalry = settings.self_play
        self.self_play = rivalry and SelfPlay(rivalry, policy, seeds.self_play)
        if self.self_play and resumed and (record := resumed.state.get("self_play")):
            self.self_play.restore(record, resumed.arrays)
        self._board: Board | None = None
        self._played: dict[str, np.ndarray] = {}  # weights older than the present ones, with lag
        self._step_before = self.step
        self.is_learning = not (self._inference or self._spent_budget())
        if self.is_learning:
            self._archive.try_export()

    @property
    def step(self) -> int:
        return self._recorded_steps + self._recorder.pending_steps

    @property
    def standing(self) -> Standing:
        by_episodes = self._episodes / (self.settings.max_episodes or np.inf)
        progress = max(self.step / self.settings.max_steps, by_episodes)
        return Standing(progress, self.self_play.record.elo if self.self_play else None)

    @property
    def is_finished(self) -> bool:
        return not (self.is_learning or self._inference)

    @property
    def result(self) -> BehaviorResult:
        model = None if self._inference else self._archive.folder.model
        best = self.judge.best
        kept = (best.reward, best.step, self._archive.folder.best_model) if best else ()
        return BehaviorResult(self.step, self.stats.recent_reward, model, *kept)

    def seat(self, team: int) -> PolicySlot:
        if self.self_play and team != self._run.teams.learning:
            return self.self_play.opponents[team].seat
        return self._seat

    def begin(self) -> None:
        """The first thing to touch the behaviour's folder."""
        folder = self._archive.folder
        if self.is_learning:
            text = yaml.safe_dump(self.settings.model_dump(mode="json"), sort_keys=False)
            self._board = Board(folder.path, self.step, textwrap.indent(text, "    "))
            self._archive.save_latest(self._checkpoint())
            self._archive.finish_writing()
        elif self.is_finished:
            write_atomically(folder.model, self._archive.export())  # A kill may have prevented it.
            unit = self._spent_budget()
            logger.info(
                "%s has had its %d %s. To train on, raise max_%s.",
                *(self.name, getattr(self.settings, f"max_{unit}"), unit, unit),
            )
        goal = None if self._inference else self.settings.max_steps
        self._run.console.add_behavior(self.name, self.step, goal)

    def score(self, team: int, episodes: Episodes) -> None:
        """Takes note of the episodes that one of the behaviour's teams has just ended."""
        teams = self._run.teams
        if self.self_play and team != teams.learning:
            teams.note(episodes, learning=False)
            return
        self._episodes += len(episodes.rewards)
        self.stats.add_episodes(episodes)
        self.judge.note(episodes)
        returns = episodes.rewards.tolist(), episodes.group_returns.tolist()
        self._run.curriculum.note_episodes(self.name, *returns)
        if self.self_play:
            teams.score(self.self_play, episodes, self.stats)
        if len(episodes.rewards):
            by_agent = episodes.rewards, episodes.group_rewards, episodes.lengths
            ended = EndedEpisodes(self.name, self.step, *by_agent, episodes.group_returns)
            self._run.callbacks.on_episodes(ended)

    def advance(self) -> None:
        """Does what the last turn has made due."""
        step, before, settings = self.step, self._step_before, self.settings
        self._step_before = step
        if self._updater.is_due():
            self._update()
        if self.self_play:
            self.self_play.advance(step)
        if step // settings.summary_freq > before // settings.summary_freq:
            self._summarize(step - step % settings.summary_freq)
        if not self.is_learning:
            return
        self._archive.check_writing()
        if reason := self.judge.reason_to_stop:
            logger.info("%s stops at step %d: %s.", self.name, step, reason)
        if reason or self._spent_budget():
            self.stop_learning()
        elif step // settings.checkpoint_interval > before // settings.checkpoint_interval:
            self._save()
        elif time.monotonic() - self._archive.saved_at > SAVE_SECONDS:
            self._archive.save_latest(self._checkpoint())
            self._archive.save_best()

    def show_progress(self) -> None:
        self._run.console.show_progress(self.name, self.step, self.stats.recent_reward)

    def stop_learning(self) -> None:
        """Saves and exports. The behaviour can go on acting while others learn."""
        was_learning, self.is_learning = self.is_learning, False
        with ExitStack() as then:  # From the last up, and each even if an earlier one has failed.
            then.callback(self._archive.finish_writing)
            then.callback(self._archive.save_best)  # It matters most if the latest has diverged.
            if was_learning:
                then.callback(self._save, is_last=True)
            self._updater.finish()
        if was_learning:
            logger.info("%s: the model is %s", self.name, self._archive.folder.model)
        self._board = None

    def _save(self, is_last: bool = False) -> None:
        folder, step, reward = self._archive.folder, self.step, self.stats.recent_reward
        self._archive.save(self._checkpoint(), reward)
        if is_last:
            self._keep_if_best(is_last)
        self._archive.save_best()
        if self._run.callbacks.are_listening:
            self._archive.finish_writing()
        files = folder.numbered(step), folder.numbered(step, ".onnx")
        self._run.callbacks.on_checkpoint(Saved(self.name, step, reward, *files))

    def _keep_if_best(self, is_last: bool = False) -> None:
        if verdict := self.judge.new_best(self.step, self.standing.elo, is_last):
            self._archive.best = self._checkpoint(verdict=verdict._asdict())
            self._archive.best.arrays |= self._played

    def _spent_budget(self) -> str | None:
        if self.step > self.settings.max_steps:
            return "steps"
        return "episodes" if self._episodes >= (self.settings.max_episodes or np.inf) else None

    def _update(self) -> None:
        self._updater.finish()
        moment = Moment(self.step, self.standing.progress)
        experience, self._recorded_steps = self._recorder.take_block(), moment.step
        if self.is_learning:
            self._played = self._updater.weights_that_played(experience)
            self._keep_if_best()  # first, since these are the weights that played
        if self.is_learning and not self.judge.reason_to_stop:
            self._updater.start(experience, moment)

    def _summarize(self, step: int) -> None:
        for name, lesson in self._run.folder.lessons.items():
            self.stats.add(LESSON + name, lesson)
        if self.self_play:
            self.stats.add(ELO, self.self_play.record.elo)
        figures, samples = self.stats.summarize()
        if figures.get(TOO_OLD, 0) > 0.5:
            logger.warning(
                "%s: most steps are too old to learn from, since so many agents fill a buffer "
                "before new weights reach them. Raise buffer_size, or use fewer players.",
                self.name,
            )
        self._run.folder.timers.note_summary(self.name, figures)
        if self._board:
            self._board.write(step, figures, samples)
        self._run.console.summarize(self.name, step, samples, self.is_learning, self.standing.elo)
        self._run.callbacks.on_summary(Summary(self.name, step, figures.get(REWARD), figures))

    def _checkpoint(self, **more: object) -> Checkpoint:
        self._updater.finish()
        record, snapshots = self.self_play.state() if self.self_play else (None, {})
        state = {
            "episodes": self._episodes,
            "lessons": dict(self._run.folder.lessons),
            "learning_team": self._run.teams.learning,
            "self_play": record,
            "fitted": self._run.folder.fits.get(self.name),
            **more,
        }
        return self._archive.checkpoint(self.step, state, snapshots)
