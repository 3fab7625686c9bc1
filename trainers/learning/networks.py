"""Builds one behaviour's networks, with the algorithm and the cloning that train them."""

import logging
import zlib
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from brainforge.config.settings import RewardSignalSettings, RunSettings
from brainforge.trainers.algorithms import make_algorithm
from brainforge.trainers.checkpoints.rebuild import make_model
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
    """Its weights are random until `initialize` loads others."""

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

    def state(self) -> dict[str, Any]:
        return {v.path: v.numpy() for v in variables_of(self.algorithm, self.cloning)}
