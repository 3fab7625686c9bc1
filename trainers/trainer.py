"""Says what falls due for one behaviour after each turn: an update, a summary or a checkpoint."""

import logging
import time
from contextlib import ExitStack
from dataclasses import dataclass

from brainforge.trainers.acting.collector import PolicySlot
from brainforge.trainers.algorithms.base import Moment
from brainforge.trainers.callbacks import BehaviorResult, Callbacks, EndedEpisodes, Saved, Summary
from brainforge.trainers.checkpoints.manager import CheckpointManager
from brainforge.trainers.checkpoints.run_folder import CONFIGURATION
from brainforge.trainers.data.episodes import Episodes
from brainforge.trainers.data.outliers import return_limits, without_outliers
from brainforge.trainers.learning.best_model import BestModelTracker
from brainforge.trainers.learning.curriculum import Curriculum
from brainforge.trainers.learning.early_stopping import EarlyStopping
from brainforge.trainers.learning.learner import Learner
from brainforge.trainers.learning.networks import BehaviorNetworks
from brainforge.trainers.learning.progress import Progress
from brainforge.trainers.learning.self_play import SelfPlay
from brainforge.trainers.metrics.stats import Stats
from brainforge.trainers.metrics.summaries import SummaryWriter
from brainforge.trainers.metrics.tags import REWARD

logger = logging.getLogger(__name__)

SAVE_SECONDS = 180.0
"""The latest checkpoint is never older than this, whatever checkpoint_interval says."""


@dataclass(kw_only=True)
class Trainer:
    """Calls each part when it is due. The parts own their state, and `build_trainer` makes them."""

    networks: BehaviorNetworks
    slot: PolicySlot
    stats: Stats
    progress: Progress
    learner: Learner
    self_play: SelfPlay | None
    best_model: BestModelTracker
    early_stopping: EarlyStopping
    checkpoints: CheckpointManager
    summaries: SummaryWriter
    curriculum: Curriculum
    callbacks: Callbacks

    def __post_init__(self) -> None:
        self.name, self.settings = self.networks.brain.name, self.networks.settings
        self.is_inference = self.networks.only_plays
        self.is_learning = not (self.is_inference or self.progress.spent_budget)
        self._previous_step = self.progress.step
        self._return_limits = return_limits()

    @property
    def is_finished(self) -> bool:
        return not (self.is_learning or self.is_inference)

    @property
    def elo(self) -> float | None:
        return self.self_play.rating.value if self.self_play else None

    @property
    def result(self) -> BehaviorResult:
        best, folder = self.best_model.best, self.checkpoints.folder
        return BehaviorResult(
            step=self.progress.step,
            mean_reward=self.stats.recent.mean_reward,
            model=None if self.is_inference else folder.model,
            best_reward=best.reward if best else None,
            best_step=best.step if best else None,
            best_model=folder.best_model if best else None,
        )

    def begin(self) -> None:
        """Write the behaviour's first files. Nothing touches its folder before this."""
        step, folder = self.progress.step, self.checkpoints.folder
        if self.is_learning:
            self.summaries.open(folder.path, step, self.settings)
            self._set_outdated_best_aside()
            self.checkpoints.save_latest(step)
            self.checkpoints.wait()
        elif self.is_inference:
            if not (folder.path.parent / CONFIGURATION).exists():  # A trained run keeps its curves.
                self.summaries.open(folder.path, step, self.settings)
        elif not self.settings.max_steps:
            logger.info("%s only plays, because its max_steps is 0.", self.name)
            self.checkpoints.restore_model()
        else:
            self.checkpoints.restore_model()  # A kill may have prevented it.
            unit = self.progress.spent_budget
            budget = f"{getattr(self.settings, f'max_{unit}')} {unit}"
            logger.info(f"{self.name} has trained for {budget}. To train on, raise max_{unit}.")

    def add_episodes(self, episodes: Episodes) -> None:
        """Pass on the episodes that the learning team has finished."""
        agents, groups = episodes
        if not len(agents.rewards):
            return
        self.progress.episodes += len(agents.rewards)
        self.stats.add_episodes(episodes)
        # A freak reward is in the curves, but must not end a lesson or decide the best model.
        usual = without_outliers(episodes, *self._return_limits)
        self.curriculum.add_episodes(self.name, usual)
        if self.is_learning:
            self.best_model.add_episodes(usual)
        ended = EndedEpisodes(
            behavior=self.name,
            step=self.progress.step,
            rewards=agents.rewards,
            group_rewards=agents.group_rewards,
            lengths=agents.lengths,
            group_returns=groups.returns,
        )
        self.callbacks.send(ended)

    def advance(self) -> None:
        """Do what the last turn has made due."""
        step, previous, settings = self.progress.step, self._previous_step, self.settings
        self._previous_step = step
        self.learner.poll()
        if self.learner.is_due:
            self._update()
        if self.self_play:
            self.self_play.advance(step)
        if step // settings.summary_freq > previous // settings.summary_freq:
            self._summarize(step - step % settings.summary_freq)
        if not self.is_learning:
            return
        self.checkpoints.raise_write_errors()
        if reason := self.early_stopping.reason:
            logger.info("%s stops at step %d: %s.", self.name, step, reason)
        if reason or self.progress.spent_budget:
            self.stop_learning()
        elif step // settings.checkpoint_interval > previous // settings.checkpoint_interval:
            self._save()
        elif time.monotonic() - self.checkpoints.saved_at > SAVE_SECONDS:
            self.save_latest()

    def save_latest(self) -> None:
        """Save all that --resume needs, and the models, without a numbered checkpoint."""
        if self.is_learning:
            self.learner.finish()
            self.checkpoints.save_latest(self.progress.step)
            self._save_models()

    def stop_learning(self) -> None:
        """Save and export. The behaviour can go on acting while others learn."""
        was_learning, self.is_learning = self.is_learning, False
        with ExitStack() as then:  # These run from the last up, each even if an earlier one fails.
            then.callback(self.checkpoints.wait)
            then.callback(self.checkpoints.save_best)  # It matters most if the last has diverged.
            if was_learning:
                then.callback(self._save, is_last=True)
            self.learner.finish()
        if was_learning:
            self._announce_model()
        self.summaries.close()

    def _announce_model(self) -> None:
        best, latest = self.best_model.best, self.best_model.latest
        if best and latest and self.best_model.has_fallen:
            logger.info(
                f"{self.name}: the last weights, {latest.describe()}, are clearly worse than the "
                "best. So the model holds the best weights."
            )
        elif not (self.learner.updates or self.networks.resumed):
            steps = f"{self.networks.algorithm.block_steps:,} steps"
            logger.info("%s ended before its first update, which takes %s.", self.name, steps)
        logger.info("%s: the model is %s", self.name, self.checkpoints.folder.model)

    def _update(self) -> None:
        block = self.learner.take_block()
        if self.is_learning:
            self._score_weights()  # This comes first, because these are the weights that played.
        if self.is_learning and not self.early_stopping.reason:
            self.learner.start(block, Moment(self.progress.step, self.progress.share))

    def _score_weights(self, is_last: bool = False) -> None:
        if not (score := self.best_model.update(self.progress.step, self.elo, is_last)):
            return
        self._set_outdated_best_aside()
        if self.curriculum.is_in_last_lessons:
            self.early_stopping.add_score(score)
        if score is self.best_model.best:
            state = {"verdict": score._asdict(), **self.learner.played_weights}
            self.checkpoints.keep_as_best(score.step, state)

    def _set_outdated_best_aside(self) -> None:
        if outdated := self.best_model.outdated:
            self.best_model.outdated, file = None, self.checkpoints.set_best_aside(outdated.step)
            message = "%s: the game has changed, so a new best model is sought. The old one is %s"
            logger.info(message, self.name, file)

    def _summarize(self, step: int) -> None:
        figures = self.summaries.write(step, self.curriculum.lessons, self.elo, self.is_learning)
        self.callbacks.send(Summary(self.name, step, figures.get(REWARD), figures))

    def _save(self, is_last: bool = False) -> None:
        self.learner.finish()
        step, reward = self.progress.step, self.stats.recent.mean_reward
        if is_last:  # This comes first, so that the checkpoint holds the score.
            self.checkpoints.check_weights()
            self._score_weights(is_last)
        self.checkpoints.save(step, reward)
        self._save_models()
        if self.callbacks.are_listening:
            self.checkpoints.wait()
        file = self.checkpoints.folder.numbered(step)
        self.callbacks.send(Saved(self.name, step, reward, file, file.with_suffix(".onnx")))

    def _save_models(self) -> None:
        self.checkpoints.save_best()
        if (best := self.best_model.best) and self.best_model.has_fallen:
            self.checkpoints.save_model(best.step, best.reward, from_best=True)
        else:
            self.checkpoints.save_model(self.progress.step, self.stats.recent.mean_reward)
