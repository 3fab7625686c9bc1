"""Builds the parts of one behaviour's trainer, and restores them if the run resumes."""

from functools import partial
from typing import Any, NamedTuple

from brainforge.trainers.acting.collector import PolicySlot
from brainforge.trainers.acting.network_policy import NetworkPolicy
from brainforge.trainers.callbacks import Callbacks
from brainforge.trainers.checkpoints.manager import CheckpointManager
from brainforge.trainers.checkpoints.saved_settings import game_fingerprint
from brainforge.trainers.checkpoints.writer import RunWriter
from brainforge.trainers.data.rollout_buffer import RolloutBuffer
from brainforge.trainers.learning.best_model import BestModelTracker
from brainforge.trainers.learning.curriculum import Curriculum
from brainforge.trainers.learning.early_stopping import EarlyStopping
from brainforge.trainers.learning.learner import CLUSTER_LAG, THREAD_LAG, Learner
from brainforge.trainers.learning.networks import BehaviorNetworks
from brainforge.trainers.learning.progress import Progress
from brainforge.trainers.learning.self_play import SelfPlay
from brainforge.trainers.learning.teams import Teams
from brainforge.trainers.metrics.stats import Stats
from brainforge.trainers.metrics.summaries import Console, SummaryWriter
from brainforge.trainers.trainer import Trainer
from brainforge.trainers.tuning.preset import TunedPreset
from brainforge.unity_envs.steps import Brain


class RunContext(NamedTuple):
    """The parts that all behaviours of a run share."""

    preset: TunedPreset  # It has the run's settings, with what has been fitted so far.
    writer: RunWriter
    console: Console
    curriculum: Curriculum
    teams: Teams
    callbacks: Callbacks


def build_trainer(brain: Brain, run: RunContext) -> Trainer:
    networks = BehaviorNetworks(brain, run.preset.settings, run.writer.starting_points)
    settings, algorithm, seeds = networks.settings, networks.algorithm, networks.seeds
    buffer, stats, timers = RolloutBuffer(algorithm.block_steps), Stats(), run.writer.timers
    progress = Progress(settings, buffer)
    if resumed := networks.resumed:
        progress.restore(resumed)

    is_on_cluster = bool(run.preset.settings.env_settings.ray_address)
    lag = CLUSTER_LAG if is_on_cluster else THREAD_LAG if settings.threaded else 0
    policy = NetworkPolicy(
        networks.model,
        networks.actor,
        seed=seeds.policy + progress.step,  # A resumed run must not draw the same noise again.
        exploration=None if networks.only_plays else algorithm.exploration,
        has_own_weights=lag > 0,
        hyperparameters=settings.hyperparameters,
    )
    self_play = None
    if settings.self_play:
        self_play = SelfPlay(settings.self_play, policy, seeds.self_play)
        if resumed:
            self_play.restore(resumed)

    learner = Learner(networks, policy, buffer, stats, timers, lag)
    game = game_fingerprint(run.preset.settings, run.writer.scene)
    best_model = BestModelTracker(
        settings.judged_episodes, buffer, run.curriculum, progress.step, game
    )
    parts: Any = progress, run.curriculum, run.teams, self_play, learner.guard, best_model
    states = [*(part.state for part in parts if part), partial(run.preset.state, brain.name)]
    checkpoints = CheckpointManager(run.writer, networks, states)
    if resumed and not networks.only_plays:
        learner.guard.restore(resumed)
        has_gone_back = brain.name in run.writer.starting_points.gone_back
        best_model.restore(resumed, checkpoints.folder.best, has_gone_back)
    if not (networks.only_plays or progress.spent_budget):
        checkpoints.check_export()
    return Trainer(
        networks=networks,
        slot=PolicySlot(policy, buffer, stats),
        stats=stats,
        progress=progress,
        learner=learner,
        self_play=self_play,
        best_model=best_model,
        early_stopping=EarlyStopping(settings),
        checkpoints=checkpoints,
        summaries=SummaryWriter(brain.name, stats, timers, run.console.started),
        curriculum=run.curriculum,
        callbacks=run.callbacks,
    )
