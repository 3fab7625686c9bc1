"""Builds one behaviour's networks and their algorithm, and gives them the weights to start from."""

import logging
import zipfile
import zlib
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from brainforge.config.json_policy.policy_file import is_policy_path
from brainforge.config.sections.reward_signals import RewardSignalSettings
from brainforge.config.settings import RunSettings
from brainforge.models.json_policy.importer import make_model
from brainforge.models.onnx.importer import import_onnx
from brainforge.models.target import copy_name
from brainforge.trainers.algorithms import begin_warmup, make_algorithm
from brainforge.trainers.checkpoints.checkpoint import Checkpoint
from brainforge.trainers.checkpoints.run_folder import BehaviorFolder, is_model_path
from brainforge.trainers.checkpoints.starting_points import StartingPoints
from brainforge.trainers.data.demonstrations import load_demonstrations
from brainforge.trainers.imitation.cloning import Cloning
from brainforge.trainers.optimization.optimizer import variables_of
from brainforge.unity_envs.steps import Brain

logger = logging.getLogger(__name__)


class Seeds(NamedTuple):
    """A seed for each part of a behaviour, so that no part's draws shift another's."""

    model: int
    algorithm: int
    self_play: int
    policy: int
    cloning: int

    @classmethod
    def of(cls, behavior: str, run_seed: int) -> Self:
        sequence = np.random.SeedSequence([run_seed, zlib.crc32(behavior.encode())])
        return cls(*sequence.generate_state(len(cls._fields)).tolist())


class BehaviorNetworks:
    """Holds the networks, with the weights that the settings point to, or else random ones."""

    def __init__(self, brain: Brain, run: RunSettings, starting_points: StartingPoints) -> None:
        settings = run.for_behavior(brain.name)
        if run.behaviors and brain.name not in run.behaviors:
            logger.info("%s is not listed, so it gets the default settings.", brain.name)
        self.only_plays = run.checkpoint_settings.inference
        if self.only_plays:  # All teams play the policy itself, and no recording is needed.
            playing = {"reward_signals": {"extrinsic": RewardSignalSettings()}, "self_play": None}
            settings = settings.model_copy(update=playing)
        self.brain, self.settings = brain, settings
        self.seeds = seeds = Seeds.of(brain.name, run.env_settings.seed)

        imported = starting_points.json_policy_for(brain.name, settings.init_path)
        self.model = make_model(brain.spec, settings.network_settings, seeds.model, imported)
        load_demos = partial(
            load_demonstrations,
            spec=brain.spec,
            package_version=brain.package_version,
            image_order=run.env_settings.raw_image_order,
        )
        self.algorithm = make_algorithm(self.model, settings, seeds.algorithm, load_demos)
        self.actor = self.algorithm.actor
        self.cloning = None
        if settings.behavioral_cloning and not self.only_plays:
            recorded = load_demos(settings.behavioral_cloning.demo_path)
            self.cloning = Cloning(self.model, self.actor, settings, recorded, seeds.cloning)
        saves_replay = getattr(settings.hyperparameters, "save_replay_buffer", False)
        self.saved_replay = self.algorithm.replay if saves_replay else None
        """The replay buffer, if it is saved beside the checkpoints."""
        self.resumed = self._initialize(starting_points)
        """The checkpoint that the run resumes, if it does."""

    def state(self) -> dict[str, Any]:
        return {v.path: v.numpy() for v in variables_of(self.algorithm, self.cloning)}

    def _initialize(self, starting_points: StartingPoints) -> Checkpoint | None:
        name = self.brain.name
        if resumed := starting_points.resumed.pop(name, None):
            self._resume(*resumed)
            return resumed[0]
        if start := starting_points.file_for(name, self.settings.init_path):
            self._start_from(start)
        elif self.only_plays:
            logger.warning(
                "%s has no checkpoint to load, so it plays untrained. Name a run that has one "
                "with --resume --run-id, or with --initialize-from.",
                name,
            )
        elif starting_points.is_resuming:
            logger.warning("%s is new to this run, so it starts afresh.", name)
        return None

    def _resume(self, checkpoint: Checkpoint, source: Path) -> None:
        """Restore every variable, or only the actor's if the run does not learn."""
        whole, replay = not self.only_plays, self.saved_replay
        settings = self.settings.model_dump(mode="json")
        checkpoint.check_fits(self.brain, settings, source, whole)
        if whole and checkpoint.changed_signals(settings):
            self._take_what_fits(checkpoint, source)
        else:
            _assign(checkpoint, (self.algorithm if whole else self.actor).variables, source)
        # Cloning may have been added since.
        checkpoint.restore(list(filter(checkpoint.holds, variables_of(self.cloning))), source)
        logger.info("%s: starting at step %d from %s", self.brain.name, checkpoint.step, source)
        if whole and replay is not None:
            buffer = BehaviorFolder(source.parents[1], self.brain.name).replay
            try:
                with np.load(buffer, allow_pickle=False) as arrays:
                    replay.restore(arrays, self.model.example_inputs(1))
            except (zipfile.BadZipFile, EOFError, KeyError, OSError, ValueError):
                logger.warning("%s is missing or damaged, so the buffer fills anew.", buffer)

    def _start_from(self, source: Path) -> None:
        name, algorithm = self.brain.name, self.algorithm
        if is_policy_path(source):  # The actor was built from it.
            logger.info("%s: starting from %s, which decides the actor's layers", name, source)
            begin_warmup(algorithm)
        elif is_model_path(source):
            import_onnx(source, self.model, self.actor)
            logger.info("%s: starting from the actor in %s, with a new critic", name, source)
            if algorithm.replay is not None:
                logger.warning("%s may get worse until its new critics have caught up.", name)
            begin_warmup(algorithm)
        else:
            logger.info("%s: starting at step 0 from %s", name, source)
            self._take_what_fits(Checkpoint.load(source), source)

    def _take_what_fits(self, checkpoint: Checkpoint, source: Path) -> None:
        """Load a checkpoint's actor, which must fit, and as much of the rest as does."""
        name, variables = self.brain.name, self.algorithm.variables
        settings = self.settings.model_dump(mode="json")
        checkpoint.check_fits(self.brain, settings, source, whole=False)
        _assign(checkpoint, self.actor.variables, source)
        changed = checkpoint.changed_signals(settings)
        signals = tuple(f"{signal}{end}" for signal in changed for end in (".", "/", "_adam/"))
        fitting = [v for v in variables if checkpoint.holds(v) and not v.path.startswith(signals)]
        _assign(checkpoint, fitting, source)
        lacking = (v.path for v in variables if checkpoint.lacks(v) or v.path.startswith(signals))
        if new := ", ".join(sorted({path.split("/")[0].split(".")[0] for path in lacking})):
            logger.info("%s: these are new or have changed, and start afresh: %s", name, new)


def _assign(checkpoint: Checkpoint, variables: Sequence[Any], source: Path) -> None:
    """Assign the variables. A missing target copies its network, and a fixed deviation stays."""
    as_targets = {f"target/{copy_name(path)}": array for path, array in checkpoint.arrays.items()}
    checkpoint.arrays = as_targets | checkpoint.arrays
    checkpoint.restore([v for v in variables if v.trainable or v.name != "log_deviation"], source)
