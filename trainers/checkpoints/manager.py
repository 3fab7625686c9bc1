"""Gathers one behaviour's state into checkpoints, and writes them with their ONNX models.

Saving only copies the weights. The run's writer thread exports and writes while the game goes on.
"""

import logging
import time
from collections.abc import Callable, Sequence
from concurrent import futures
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import tensorflow as tf

from brainforge.config.sections.behavior import BehaviorSettings
from brainforge.config.versions import release
from brainforge.models.learning_model import LearningModel
from brainforge.models.networks import Actor
from brainforge.models.onnx.exporter import Exporter
from brainforge.trainers.acting.nan_guard import Diverged
from brainforge.trainers.checkpoints.checkpoint import Checkpoint
from brainforge.trainers.checkpoints.files import replacing, write_atomically
from brainforge.trainers.checkpoints.writer import RunWriter
from brainforge.trainers.data.replay_buffer import ReplayBuffer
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

    def save_latest(self, step: int) -> None:
        """Write only the checkpoint that --resume loads."""
        self._write_later(self._gather_for_saving(step).save, self.folder.latest)

    def save(self, step: int, reward: float | None) -> None:
        """Write a numbered checkpoint and its model, which also becomes the behaviour's model."""
        self._write_later(self._write_numbered, self._gather_for_saving(step), reward)
        if (replay := self._networks.saved_replay) is not None and len(replay):
            self.wait()  # The buffer is too large to copy, so it is written from this thread.
            with replacing(self.folder.replay) as file:
                np.savez(file, allow_pickle=False, **replay.state())

    def keep_as_best(self, step: int, state: dict[str, Any]) -> None:
        """Hold a checkpoint in memory until `save_best`, since a better one often follows."""
        self._best = self._gather(step, state)

    def save_best(self) -> None:
        if self._best:
            self._write_later(self._write_best, self._best)

    def wait(self) -> None:
        """Wait until all that was saved is on the disk, or raise what prevented that."""
        writes, self._writes = self._writes, []
        futures.wait(writes)
        for write in writes:
            write.result()

    def raise_write_errors(self) -> None:
        if self._writes and self._writes[-1].done():
            self.wait()

    def check_export(self) -> None:
        """Export once before training, because it is better to fail now than after days."""
        with self._writer.timers.measure("export"):
            self._exporter.file()
        brain = self._networks.brain
        if (1,) <= release(brain.package_version) < (2,) and self._networks.model.settings.memory:
            logger.warning(
                f"{brain.name} has memory, and package {brain.package_version} cannot play such a "
                "model. Its file is written for package 2.0 or later: upgrade the game's, or take "
                "'memory' out."
            )

    def write_model(self) -> None:
        """Write the current weights as the behaviour's model, with no checkpoint."""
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
        checkpoint = self._gather(step, {})
        # Finite weights can still overflow together, so the actor is tried too.
        arrays = (*checkpoint.arrays.values(), self._example_log_probs())
        if not all(np.isfinite(array).all() for array in arrays):
            raise Diverged(checkpoint.brain.name)
        futures.wait(self._writes)  # Otherwise checkpoints would pile up before a slow disk.
        self.saved_at = time.monotonic()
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
        model = self._export(checkpoint)
        write_atomically(folder.numbered(step, ".onnx"), model)
        write_atomically(folder.model, model)
        folder.prune(self._networks.settings.keep_checkpoints, step)
        self._writer.status.add_checkpoint(folder, checkpoint, reward)

    def _write_best(self, best: Checkpoint) -> None:
        if best is not self._written_best:
            write_atomically(self.folder.best_model, self._export(best))
            best.save(self.folder.best)
            self._writer.status.set_best(self.folder, best)
            self._written_best = best

    def _export(self, checkpoint: Checkpoint) -> bytes:
        weights = self._networks.actor.weights
        return self._exporter.file([checkpoint.arrays[weight.path] for weight in weights])

    @cached_property
    def _exporter(self) -> Exporter:
        networks = self._networks
        return Exporter(networks.model, networks.actor, networks.brain.package_version)
