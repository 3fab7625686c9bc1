"""Trains one behaviour: updates, summaries and checkpoints, each when it falls due."""

import logging
import textwrap
import time
import zlib

import numpy as np
import yaml

from brainforge.config.errors import UserError
from brainforge.config.settings import RunSettings
from brainforge.models.learning_model import LearningModel
from brainforge.models.onnx_check import checked_onnx
from brainforge.trainers.algorithms import ALGORITHMS
from brainforge.trainers.algorithms.base import Algorithm, Moment
from brainforge.trainers.checkpoint import Checkpoint
from brainforge.trainers.collector import Seat
from brainforge.trainers.console import Console
from brainforge.trainers.features import check_behavior
from brainforge.trainers.files import write_atomically
from brainforge.trainers.policy import Policy
from brainforge.trainers.recorder import Recorder
from brainforge.trainers.run_folder import RunFolder
from brainforge.trainers.stats import REWARD, Board, Stats
from brainforge.unity_envs.steps import Brain

logger = logging.getLogger(__name__)

SAVE_SECONDS = 180.0
"""The longest that the latest checkpoint lags, whatever checkpoint_interval says."""


class Trainer:
    def __init__(self, brain: Brain, run: RunSettings, folder: RunFolder, console: Console) -> None:
        self.brain, self.settings = brain, run.for_behavior(brain.name)
        check_behavior(brain.name, self.settings)
        if run.behaviors and brain.name not in run.behaviors:
            logger.info("%s is not listed, so it gets the default settings.", brain.name)
        self._run_folder, self._folder = folder, folder.behavior(brain.name)
        self._console = console
        self._inference = run.checkpoint_settings.inference
        entropy = [run.env_settings.seed, zlib.crc32(brain.name.encode())]
        seeds = np.random.SeedSequence(entropy).generate_state(3).tolist()

        self.model = LearningModel(brain.spec, self.settings.network_settings, seeds[0])
        self.algorithm: Algorithm = ALGORITHMS[self.settings.trainer_type](
            self.model, self.settings, seeds[1]
        )
        self.stats = Stats()
        self._recorded_steps = self._load()
        self._recorder = Recorder(self.algorithm.block_steps)
        policy = Policy(
            self.model, self.algorithm.actor, seeds[2] + self.step, self.algorithm.exploration
        )
        self.seat = Seat(policy, self._recorder, self.stats)

        self._board: Board | None = None
        self._step_before = self.step
        self._saved_at = time.monotonic()
        self.is_learning = not self._inference and self.step <= self.settings.max_steps
        if self.is_learning:
            self._export()  # Better to fail now than after days of training.

    @property
    def step(self) -> int:
        return self._recorded_steps + self._recorder.pending_steps

    @property
    def is_finished(self) -> bool:
        return not (self.is_learning or self._inference)

    def begin(self) -> None:
        """The first thing to touch the behaviour's folder."""
        name, max_steps = self.brain.name, self.settings.max_steps
        if self.is_learning:
            text = yaml.safe_dump(self.settings.model_dump(mode="json"), sort_keys=False)
            self._board = Board(self._folder.path, self.step, textwrap.indent(text, "    "))
            self._save_latest()
        elif self.is_finished:
            write_atomically(self._folder.model, self._export())  # A kill may have prevented it.
            logger.info(
                "%s has had its %d steps. To train on, raise max_steps or give --max-steps.",
                *(name, max_steps),
            )
        self._console.add_behavior(name, self.step, None if self._inference else max_steps)

    def advance(self) -> None:
        """Does what the last turn has made due."""
        step, before, settings = self.step, self._step_before, self.settings
        self._step_before = step
        if self._recorder.pending_steps > self.algorithm.block_steps:
            experience, self._recorded_steps = self._recorder.take_block(), step
            if self.is_learning:
                moment = Moment(step, step / settings.max_steps)
                with self._run_folder.timers.measure("update"):
                    figures = self.algorithm.update(experience, moment)
                for tag, figure in figures.items():
                    self.stats.add(tag, figure)
        if step // settings.summary_freq > before // settings.summary_freq:
            self._summarize(step - step % settings.summary_freq)
        if not self.is_learning:
            return
        if step > settings.max_steps:
            self.stop_learning()
        elif step // settings.checkpoint_interval > before // settings.checkpoint_interval:
            self.save()
        elif time.monotonic() - self._saved_at > SAVE_SECONDS:
            self._save_latest()

    def show_progress(self) -> None:
        self._console.show_progress(self.brain.name, self.step, self.stats.recent_reward)

    def stop_learning(self) -> None:
        """Saves and exports. The behaviour can go on acting while others learn."""
        if self.is_learning:
            self.is_learning = False
            self.save()
            logger.info("%s: the model is %s", self.brain.name, self._folder.model)
        if self._board:
            self._board.close()
            self._board = None

    def save(self) -> None:
        folder, step = self._folder, self.step
        # The latest goes first, so that it is never older than a numbered one.
        self._save_latest().save(folder.numbered(step))
        model = self._export()
        write_atomically(folder.numbered(step, ".onnx"), model)
        write_atomically(folder.model, model)
        folder.prune(self.settings.keep_checkpoints, step)
        self._run_folder.status.note_checkpoint(folder, step, self.stats.recent_reward)

    def _save_latest(self) -> Checkpoint:
        checkpoint = self._checkpoint()
        checkpoint.save(self._folder.latest)
        self._saved_at = time.monotonic()
        return checkpoint

    def _summarize(self, step: int) -> None:
        for name, lesson in self._run_folder.lessons.items():
            self.stats.add(f"Environment/Lesson Number/{name}", lesson)
        figures, samples = self.stats.summarize()
        self._run_folder.timers.note_summary(self.brain.name, figures)
        if self._board:
            self._board.write(step, figures, samples)
        self._console.summarize(self.brain.name, step, samples.get(REWARD), self.is_learning)

    def _export(self) -> bytes:
        with self._run_folder.timers.measure("export"):
            return checked_onnx(self.model, self.algorithm.actor, self.brain.package_version)

    def _checkpoint(self) -> Checkpoint:
        arrays = {variable.path: variable.numpy() for variable in self.algorithm.variables}
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise UserError(
                f"The weights of {self.brain.name!r} have overflowed, and are not saved. Lower "
                "learning_rate or the scale of the rewards, then go on with --resume."
            )
        return Checkpoint(self.brain, self.settings.model_dump(mode="json"), self.step, arrays)

    def _load(self) -> int:
        """Restores the checkpoint that the settings point to, if any, and returns the step."""
        name, run = self.brain.name, self._run_folder
        if resumed := self._folder.load_newest() if run.resumes else None:
            checkpoint, source = resumed
        elif start := run.starting_point(name, self.settings.init_path):
            checkpoint, source = Checkpoint.load(start), start
        else:
            if self._inference:
                logger.warning(
                    "%s has no checkpoint to load, so it plays untrained. Name a run that has one "
                    "with --resume --run-id, or with --initialize-from.",
                    name,
                )
            elif run.resumes:
                logger.warning("%s is new to this run, so it starts afresh.", name)
            return 0
        checkpoint.check_fits(self.brain, self.settings.model_dump(mode="json"), source)
        checkpoint.restore(self.algorithm.variables, source)
        step = checkpoint.step if resumed else 0
        logger.info("%s: starting at step %d from %s", name, step, source)
        return step
