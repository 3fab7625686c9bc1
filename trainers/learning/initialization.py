"""Gives a behaviour the weights that it starts from: its own run's, or those of another file."""

import logging
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from brainforge.config.json_policy.policy_file import is_policy_path
from brainforge.models.onnx.importer import import_onnx
from brainforge.models.target import copy_name
from brainforge.trainers.algorithms import begin_warmup
from brainforge.trainers.checkpoints.behavior_folder import BehaviorFolder
from brainforge.trainers.checkpoints.checkpoint import Checkpoint
from brainforge.trainers.checkpoints.run_folder import is_model_path
from brainforge.trainers.checkpoints.starting_points import StartingPoints
from brainforge.trainers.learning.networks import BehaviorNetworks
from brainforge.trainers.optimization.optimizer import variables_of

logger = logging.getLogger(__name__)


def initialize(networks: BehaviorNetworks, starting_points: StartingPoints) -> Checkpoint | None:
    """Load the weights that the settings point to. Return the checkpoint if the run resumes it."""
    name = networks.brain.name
    if resumed := starting_points.take_resumed(name):
        checkpoint, source = resumed
        _resume(networks, checkpoint, source, BehaviorFolder(source.parents[1], name).replay)
        return checkpoint
    if start := starting_points.file_for(name, networks.settings.init_path):
        _start_from(networks, start)
    elif networks.only_plays:
        logger.warning(
            "%s has no checkpoint to load, so it plays untrained. Name a run that has one "
            "with --resume --run-id, or with --initialize-from.",
            name,
        )
    elif starting_points.is_resuming:
        logger.warning("%s is new to this run, so it starts afresh.", name)
    return None


def _resume(networks: BehaviorNetworks, checkpoint: Checkpoint, source: Path, buffer: Path) -> None:
    """Restore every variable, or only the actor's if the run does not learn."""
    whole, replay = not networks.only_plays, networks.saved_replay
    checkpoint.check_fits(networks.brain, networks.settings.model_dump(mode="json"), source, whole)
    _assign(checkpoint, networks.algorithm.variables if whole else networks.actor.variables, source)
    # Cloning may have been added since.
    checkpoint.restore(list(filter(checkpoint.holds, variables_of(networks.cloning))), source)
    logger.info("%s: starting at step %d from %s", networks.brain.name, checkpoint.step, source)
    if whole and replay is not None:
        try:
            with np.load(buffer, allow_pickle=False) as arrays:
                replay.restore(arrays, networks.model.example_inputs(1))
        except (zipfile.BadZipFile, EOFError, KeyError, OSError, ValueError):
            logger.warning("%s is missing or damaged, so the buffer fills anew.", buffer)


def _start_from(networks: BehaviorNetworks, source: Path) -> None:
    name, algorithm = networks.brain.name, networks.algorithm
    if is_policy_path(source):  # The actor was built from it.
        logger.info("%s: starting from %s, which decides the actor's layers", name, source)
        begin_warmup(algorithm)
    elif is_model_path(source):
        import_onnx(source, networks.model, networks.actor)
        logger.info("%s: starting from the actor in %s, with a new critic", name, source)
        if algorithm.replay is not None:
            logger.warning("%s may get worse until its new critics have caught up.", name)
        begin_warmup(algorithm)
    else:
        _take_what_fits(networks, Checkpoint.load(source), source)


def _take_what_fits(networks: BehaviorNetworks, checkpoint: Checkpoint, source: Path) -> None:
    """Load another run's actor, which must fit, and as much of the rest as does."""
    name, variables = networks.brain.name, networks.algorithm.variables
    settings = networks.settings.model_dump(mode="json")
    checkpoint.check_fits(networks.brain, settings, source, whole=False)
    _assign(checkpoint, networks.actor.variables, source)
    _assign(checkpoint, list(filter(checkpoint.holds, variables)), source)
    logger.info("%s: starting at step 0 from %s", name, source)
    if new := {v.path.split("/")[0].split(".")[0] for v in variables if not checkpoint.holds(v)}:
        parts = ", ".join(sorted(new))
        logger.info("%s: these are not all in it, and start afresh: %s", name, parts)


def _assign(checkpoint: Checkpoint, variables: Sequence[Any], source: Path) -> None:
    """Assign the variables. A missing target copies its network, and a fixed deviation stays."""
    as_targets = {f"target/{copy_name(path)}": array for path, array in checkpoint.arrays.items()}
    checkpoint.arrays = as_targets | checkpoint.arrays
    checkpoint.restore([v for v in variables if v.trainable or v.name != "log_deviation"], source)
