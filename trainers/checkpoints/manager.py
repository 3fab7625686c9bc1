"""Gathers one behaviour's state into checkpoints, and writes them with their ONNX models.

Saving only copies the weights. The run's writer thread exports and writes while the game goes on.
"""

import logging
import time
from collections.abc import Callable, Sequence
from concurrent import futures
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import tensorflow as tf

from brainforge.config.sections.behavior import BehaviorSettings
from brainforge.models.learning_model import LearningModel
from brainforge.models.networks import Actor
from brainforge.models.onnx.exporter import Exporter, PackageTooEarly, with_description
from brainforge.trainers.acting.nan_guard import Diverged
from brainforge.trainers.checkpoints.checkpoint import Checkpoint
from brainforge.trainers.checkpoints.files import catch_up, move, replacing, write_atomically
from brainforge.trainers.checkpoints.writer import RunWriter
from brainforge.trainers.data.replay_buffer import ReplayBuffer
from brainforge.trainers.runtime.devices import on_cpu
from brainforge.unity_envs.steps import Brain

logger = logging.getLogger(__name__)

_BLANK_STATE = {"episodes": 0, "learning_team": None, "self_play": None, "fitted": None}


class Networks(Protocol):
    brain: Brain
    settings: BehaviorSettings
    model: LearningModel
    actor: Actor
    saved_replay: ReplayBuffer | None

    def state(self) -> dict[str, Any]: ...


class CheckpointManager:
    """Saves the networks together with the `states` of the other parts.

    Each state is a dictionary. Its arrays become members of the file, and the rest its header.
    """

    def __init__(
        self, writer: RunWriter, networks: Networks, states: Sequence[Callable[[], dict[str, Any]]]
    ) -> None:
        self.folder = writer.folder.behavior(networks.brain.name)
        self.saved_at = time.monotonic()
        self._writer, self._networks, self._states = writer, networks, [networks.state, *states]
        self._writes: list[futures.Future] = []
        self._best: Checkpoint | None = None
        self._written_best: Checkpoint | None = None
        self._latest: Checkpoint | None = None
        self._last_export: tuple[Checkpoint | None, bytes] = None, b""

    def save_latest(self, step: int) -> None:
        """Write only the checkpoint that --resume loads."""
        self._write_later(self._gather_for_saving(step).save, self.folder.latest)

    def save(self, step: int, reward: float | None) -> None:
        """Write a numbered checkpoint and its model."""
        self._write_later(self._write_numbered, self._gather_for_saving(step), reward)
        if (replay := self._networks.saved_replay) is not None and len(replay):
            self.wait()  # The buffer is too large to copy, so it is written from this thread.
            with replacing(self.folder.replay, can_wait=True) as file:
                np.savez(file, allow_pickle=False, **replay.state())

    def keep_as_best(self, step: int, state: dict[str, Any]) -> None:
        """Hold a checkpoint in memory until `save_best`, since a better one often follows."""
        self._best = self._gather(step, state)

    def save_best(self) -> None:
        if self._best:
            self._write_later(self._write_best, self._best)

    def save_model(self, step: int, reward: float | None, from_best: bool = False) -> None:
        """Write the model that people ship: that of the last save, or else the best one."""
        self._write_later(self._write_model, None if from_best else self._latest, step, reward)

    def set_best_aside(self, step: int) -> Path:
        """Keep the best model of an earlier game under a name of its own, and return that."""
        for file in filter(Path.exists, (self.folder.best, self.folder.best_model)):
            self._write_later(move, file, file.with_stem(f"{file.stem}-{step}"))
        self._write_later(self._writer.status.set_best, self.folder, None)
        return self.folder.best_model.with_stem(f"{self.folder.best.stem}-{step}")

    def wait(self) -> None:
        """Wait until all that was saved is on the disk, or raise what prevented that."""
        writes, self._writes = self._writes, []
        futures.wait(writes)
        for write in writes:
            write.result()

    def raise_write_errors(self) -> None:
        if self._writes and self._writes[-1].done():
            self.wait()

    def check_weights(self) -> None:
        """Raise `Diverged` for NaN. Finite weights can overflow together, so the actor is tried."""
        arrays = (*self._networks.state().values(), self._example_log_probs())
        if not all(np.isfinite(array).all() for array in arrays):
            raise Diverged(self._networks.brain.name)

    def check_export(self) -> None:
        """Export once before training, because it is better to fail now than after days."""
        with self._writer.timers.measure("export"):
            self._exporter.file()

    def restore_model(self) -> None:
        """Write the current weights as the model, unless the run has left one."""
        if not self.folder.model.exists():
            write_atomically(self.folder.model, self._exporter.file())

    def _gather(self, step: int, overrides: dict[str, Any]) -> Checkpoint:
        merged: dict[str, Any] = dict(_BLANK_STATE)
        for state in self._states:
            merged |= state()
        merged |= overrides
        arrays: Any = {k: v for k, v in merged.items() if isinstance(v, np.ndarray | np.generic)}
        return Checkpoint(
            brain=self._networks.brain,
            settings=self._networks.settings.model_dump(mode="json"),
            step=step,
            arrays=arrays,
            state={key: value for key, value in merged.items() if key not in arrays},
            policy=self._networks.model.file,
        )

    def _gather_for_saving(self, step: int) -> Checkpoint:
        self.check_weights()
        checkpoint = self._gather(step, {})
        futures.wait(self._writes)  # Otherwise checkpoints would pile up before a slow disk.
        self.saved_at, self._latest = time.monotonic(), checkpoint
        return checkpoint

    def _example_log_probs(self) -> np.ndarray:
        model = self._networks.model
        inputs = tf.nest.map_structure(tf.constant, model.example_inputs(8))
        policy = self._networks.actor.forward(inputs).distribution
        return policy.log_prob(policy.sample(tf.zeros([8, model.action_width]))).numpy()

    def _write_later(self, write: Callable[..., None], *arguments: Any) -> None:
        self._writes.append(self._writer.submit(write, *arguments))

    def _write_numbered(self, checkpoint: Checkpoint, reward: float | None) -> None:
        folder, step = self.folder, checkpoint.step
        checkpoint.save(folder.latest)  # It goes first, so it is never older than a numbered one.
        checkpoint.save(folder.numbered(step))
        write_atomically(folder.numbered(step, ".onnx"), self._export(checkpoint), can_wait=True)
        folder.prune(self._networks.settings.keep_checkpoints, step)
        self._writer.status.add_checkpoint(folder, checkpoint, reward)

    def _write_model(self, latest: Checkpoint | None, step: int, reward: float | None) -> None:
        folder = self.folder
        catch_up(self._writer.folder.path)
        checkpoint = latest or self._best or Checkpoint.load(folder.best)
        model = self._export(checkpoint)
        if not latest:  # The file leaves the run, so it says why it is older than the run's end.
            model = with_description(model, f"The best weights of the run, from step {step}.")
        write_atomically(folder.model, model, can_wait=True)
        source = folder.numbered(step) if folder.numbered(step).exists() else folder.latest
        self._writer.status.set_model(folder, step, reward, source if latest else folder.best)

    def _write_best(self, best: Checkpoint) -> None:
        if best is not self._written_best:
            write_atomically(self.folder.best_model, self._export(best), can_wait=True)
            best.save(self.folder.best)
            self._writer.status.set_best(self.folder, best)
            self._written_best = best

    @on_cpu()  # Each thread has its own default device.
    def _export(self, checkpoint: Checkpoint) -> bytes:
        if checkpoint is not self._last_export[0]:
            weights = [checkpoint.arrays[weight.path] for weight in self._networks.actor.weights]
            self._last_export = checkpoint, self._exporter.file(weights)
        return self._last_export[1]

    @cached_property
    def _exporter(self) -> Exporter:
        networks = self._networks
        try:
            return Exporter(networks.model, networks.actor, networks.brain.package_version)
        except PackageTooEarly as error:
            if not self._writer.starting_points.is_resuming:
                raise
            logger.warning("%s This run goes on, and writes its models for 2.0.1.", error)
            return Exporter(networks.model, networks.actor, "2.0.1")
