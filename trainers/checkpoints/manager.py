"""Saves and exports one behaviour.

Saving copies the weights. The run's writer thread exports and writes them while the game goes on.
"""

import logging
import time
from collections.abc import Callable
from concurrent import futures
from functools import cached_property
from typing import Any

import numpy as np
import tensorflow as tf

from brainforge.config.versions import release
from brainforge.models.json_policy.importer import ImportedModel
from brainforge.models.onnx.exporter import Exporter
from brainforge.trainers.acting.nan_guard import Diverged
from brainforge.trainers.algorithms.base import variables_of
from brainforge.trainers.checkpoints.checkpoint import Checkpoint, DamagedCheckpoint
from brainforge.trainers.checkpoints.files import write_arrays, write_atomically
from brainforge.trainers.checkpoints.run_folder import RunFolder
from brainforge.trainers.learning.best_model import TrainingScore
from brainforge.trainers.learning.networks import BehaviorNetworks

logger = logging.getLogger(__name__)


class CheckpointManager:
    def __init__(self, run: RunFolder, trainee: BehaviorNetworks) -> None:
        self._run, self._brain, self._settings = run, trainee.brain, trainee.settings
        self._model, self._actor, self._replay = trainee.model, trainee.actor, trainee.kept_replay
        self._algorithm, self._cloning = trainee.algorithm, trainee.cloning
        self.folder = run.behavior(self._brain.name)
        self.saved_at = time.monotonic()
        self._writes: list[futures.Future] = []
        self.best: Checkpoint | None = None
        """It waits here until the run saves anyway, since a better one often follows."""
        self._written_best: Checkpoint | None = None

    def saved_best(self) -> TrainingScore | None:
        """That of a resumed run's best model."""
        if not (self._run.resumes and self.folder.best.exists()):
            return None
        try:
            return TrainingScore(**Checkpoint.load(self.folder.best).state["verdict"])
        except (DamagedCheckpoint, KeyError):
            logger.warning("%s is damaged, so the best model is sought anew.", self.folder.best)
            return None

    def checkpoint(
        self, step: int, state: dict[str, Any], extra: dict[str, np.ndarray]
    ) -> Checkpoint:
        variables = (*self._algorithm.variables, *variables_of(self._cloning))
        arrays = {v.path: v.numpy() for v in variables}
        settings = self._settings.model_dump(mode="json")
        policy = self._model.file if isinstance(self._model, ImportedModel) else None
        return Checkpoint(self._brain, settings, step, arrays | extra, state, policy)

    def _check_sound(self, checkpoint: Checkpoint) -> None:
        """For one of the present weights."""
        arrays = (*checkpoint.arrays.values(), self._some_log_probs())
        if not all(np.isfinite(array).all() for array in arrays):
            raise Diverged(self._brain.name)

    def _some_log_probs(self) -> np.ndarray:
        """Finite weights can still overflow together."""
        actor = self._actor
        inputs = tf.nest.map_structure(tf.constant, self._model.example_inputs(8))
        policy = actor.distribution(actor.body.features(inputs), inputs.allowed)
        continuous, branches = self._brain.spec.action_spec
        return policy.log_prob(policy.sample(tf.zeros([8, continuous + sum(branches)]))).numpy()

    def save_latest(self, checkpoint: Checkpoint) -> None:
        self._begin_saving(checkpoint)
        self._write_later(checkpoint.save, self.folder.latest)

    def save(self, checkpoint: Checkpoint, reward: float | None) -> None:
        """A numbered checkpoint with its model, which also becomes the behaviour's model."""
        self._begin_saving(checkpoint)
        self._write_later(self._write_numbered, checkpoint, reward)
        if self._replay is not None:
            self.finish_writing()  # The buffer is too large to copy, and must not change meanwhile.
            write_arrays(self.folder.replay, self._replay.state())

    def save_best(self) -> None:
        if best := self.best:
            self._write_later(self._write_best, best)

    def finish_writing(self) -> None:
        """Waits until all that was saved is on the disk, or raises what prevented that."""
        writes, self._writes = self._writes, []
        futures.wait(writes)
        for write in writes:
            write.result()

    def check_writing(self) -> None:
        """The same, but without waiting."""
        if self._writes and self._writes[-1].done():
            self.finish_writing()

    def _begin_saving(self, checkpoint: Checkpoint) -> None:
        self._check_sound(checkpoint)
        futures.wait(self._writes)  # or checkpoints would pile up before a slow disk
        self.saved_at = time.monotonic()

    def _write_later(self, write: Callable[..., None], *arguments: Any) -> None:
        self._writes.append(self._run.writer.submit(write, *arguments))

    def _write_numbered(self, checkpoint: Checkpoint, reward: float | None) -> None:
        folder, step = self.folder, checkpoint.step
        checkpoint.save(folder.latest)  # first, so that it is never older than a numbered one
        checkpoint.save(folder.numbered(step))
        model = self._model_of(checkpoint)
        write_atomically(folder.numbered(step, ".onnx"), model)
        write_atomically(folder.model, model)
        folder.prune(self._settings.keep_checkpoints, step)
        self._run.status.note_checkpoint(folder, checkpoint, reward)

    def _write_best(self, best: Checkpoint) -> None:
        if best is not self._written_best:
            write_atomically(self.folder.best_model, self._model_of(best))
            best.save(self.folder.best)
            self._run.status.note_best(self.folder, best)
            self._written_best = best

    def _model_of(self, checkpoint: Checkpoint) -> bytes:
        weights = self._actor.weights
        return self._exporter.file([checkpoint.arrays[weight.path] for weight in weights])

    def try_export(self) -> None:
        """Better to fail now than after days of training."""
        self.export()
        if (1,) <= release(self._brain.package_version) < (2,) and self._model.settings.memory:
            logger.warning(
                "%s has memory, and package %s cannot play such a model. Its file is written for "
                "package 2.0 or later: upgrade the game's, or take 'memory' out.",
                *(self._brain.name, self._brain.package_version),
            )

    def export(self) -> bytes:
        """The model of the present weights."""
        with self._run.timers.measure("export"):
            return self._exporter.file(self._actor.get_weights())

    @cached_property
    def _exporter(self) -> Exporter:
        return Exporter(self._model, self._actor, self._brain.package_version)
