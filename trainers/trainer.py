"""Trains one behaviour: updates, summaries and checkpoints, each when it falls due."""

import logging
import textwrap
import time
import zlib
from pathlib import Path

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
from brainforge.trainers.files import write_atomically
from brainforge.trainers.policy import Policy
from brainforge.trainers.recorder import Recorder
from brainforge.trainers.run_folder import BehaviorFolder, RunFolder
from brainforge.trainers.stats import REWARD, Board, Stats
from brainforge.unity_envs.steps import Brain

logger = logging.getLogger(__name__)

SAVE_SECONDS = 180.0
"""The longest that the latest checkpoint lags, whatever checkpoint_interval says."""


class Trainer:
    def __init__(self, brain: Brain, run: RunSettings, folder: RunFolder, console: Console) -> None:
        self.brain, self.settings = brain, run.for_behavior(brain.name)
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
        if not self._inference:
            self._export()  # Better to fail now than after days of training.

    @property
    def step(self) -> int:
        return self._recorded_steps + self._recorder.pending_steps

    @property
    def is_finished(self) -> bool:
        return not (self.is_learning or self._inference)

    def begin(self) -> None:
        """The first thing to touch the run's folder."""
        if self.is_learning:
            text = yaml.safe_dump(self.settings.model_dump(mode="json"), sort_keys=False)
            self._board = Board(self._folder.path, self.step, textwrap.indent(text, "    "))
            self._checkpoint().save(self._folder.latest)
        self._console.add_behavior(self.brain.name, self.step, self.settings.max_steps)

    def advance(self) -> None:
        """Does what the last turn has made due."""
        step, before, settings = self.step, self._step_before, self.settings
        self._step_before = step
        if self._recorder.pending_steps > self.algorithm.block_steps:
            experience, self._recorded_steps = self._recorder.take_block(), step
            if self.is_learning:
                for tag, figure in self.algorithm.update(
                    experience, Moment(step, step / settings.max_steps)
                ).items():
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
            self._checkpoint().save(self._folder.latest)
            self._saved_at = time.monotonic()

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
        checkpoint, folder, step = self._checkpoint(), self._folder, self.step
        checkpoint.save(folder.latest)  # first, so that it is never older than a numbered one
        checkpoint.save(folder.numbered(step))
        model = self._export()
        write_atomically(folder.numbered(step, ".onnx"), model)
        write_atomically(folder.model, model)
        folder.prune(self.settings.keep_checkpoints)
        self._run_folder.note_checkpoint(self.brain.name, step, self.stats.recent_reward)
        self._saved_at = time.monotonic()

    def _summarize(self, step: int) -> None:
        figures, samples = self.stats.summarize()
        if self._board:
            self._board.write(step, figures, samples)
        self._console.summarize(self.brain.name, step, samples.get(REWARD), self.is_learning)

    def _export(self) -> bytes:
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
        resumed = self._folder.load_newest() if self._run_folder.resumes else None
        if not (found := resumed or self._starting_point()):
            if self._run_folder.resumes:
                logger.warning("%s is new to this run, so it starts afresh.", self.brain.name)
            return 0
        checkpoint, source = found
        checkpoint.check_fits(self.brain, self.settings.model_dump(mode="json"), source)
        checkpoint.restore(self.algorithm.variables, source)
        step = checkpoint.step if resumed else 0
        logger.info("%s: starting at step %d from %s", self.brain.name, step, source)
        return step

    def _starting_point(self) -> tuple[Checkpoint, Path] | None:
        origin = self._run_folder.origin and BehaviorFolder(
            self._run_folder.origin, self.brain.name
        )
        if self.settings.init_path:
            path = Path(self.settings.init_path).expanduser()
            if origin and path.name == self.settings.init_path:
                path = origin.path / path
            return Checkpoint.load(path), path
        if origin and not (found := origin.load_newest()):
            raise UserError(
                f"There is no checkpoint of {self.brain.name!r} in {origin.path}. Check "
                "--initialize-from, or give init_path to only the behaviours that have one."
            )
        return found if origin else None
