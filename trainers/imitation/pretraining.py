"""Fits actors to recordings for as long as their held-out loss falls, and saves them as a run."""

import logging
import math
from threading import Event

import numpy as np

from brainforge.config.errors import UserError
from brainforge.config.settings import RunSettings
from brainforge.models.inputs import Normalizer, ObservationPreprocessor
from brainforge.models.layers.heads import ClippedHead
from brainforge.trainers.algorithms import begin_warmup
from brainforge.trainers.checkpoints.run_folder import RunFolder
from brainforge.trainers.data.demonstrations import Demonstrations
from brainforge.trainers.imitation.cloning import Cloning
from brainforge.trainers.learning.curriculum import Curriculum
from brainforge.trainers.learning.networks import BehaviorNetworks
from brainforge.trainers.learning.teams import Teams
from brainforge.trainers.metrics.console import Console
from brainforge.trainers.trainer import Run, Trainer
from brainforge.unity_envs.steps import Brain

logger = logging.getLogger(__name__)

DEVIATION = 0.1
"""What is left for exploration, in the game's scale."""
NORMALIZER_SAMPLES = 1e6
"""What the recordings count for, so that training on hardly shifts the actor's inputs."""

_ROUND_MINIBATCHES = 100  # at the least; a round is an epoch, if that is longer
_PATIENT_ROUNDS = 10


def fit_all(brains: list[Brain], settings: RunSettings, folder: RunFolder, stop: Event) -> None:
    run = Run(settings, folder, Console(), Curriculum(settings, folder.lessons), Teams(None))
    for trainer in [Trainer(brain, run) for brain in brains]:
        if stop.is_set():
            return
        trainee = trainer.trainee
        assert trainee.cloning
        _fit_normalizers(trainee.model.senses, trainee.cloning.demonstrations)
        _fit(trainee, trainee.cloning, stop)
        _narrow(trainee.actor.head)
        begin_warmup(trainee.algorithm)
        folder.begin()
        trainer.begin()
        trainer.stop_learning()


def _fit(trainee: BehaviorNetworks, cloning: Cloning, stop: Event) -> None:
    """Leaves the actor with the weights of the round that did best on the held-out tenth."""
    name, actor = trainee.brain.name, trainee.actor
    training, held_out = split(cloning.sequences)
    if not len(training):
        raise UserError(
            f"The recordings of {name!r} are too short to hold a part out. Record more."
        )
    logger.info("%s: cloning %d recorded steps.", name, len(cloning.demonstrations.steps))
    best = mark = untrained = cloning.evaluate(held_out)
    weights, updates, idle_rounds = actor.get_weights(), 0, 0
    while idle_rounds < _PATIENT_ROUNDS and not stop.is_set():
        minibatches = cloning.draw(training, epochs=1, fewest=_ROUND_MINIBATCHES)
        loss = cloning.learn(minibatches, cloning.learning_rate, is_noisy=False)
        held_out_loss = cloning.evaluate(held_out)
        updates, idle_rounds = updates + len(minibatches), idle_rounds + 1
        logger.info(
            "%s. Updates: %d. Loss: %.5f. Held-out Loss: %.5f.", name, updates, loss, held_out_loss
        )
        if held_out_loss < best:
            best, weights = held_out_loss, actor.get_weights()
        # A cross-entropy can fall for ever, so a gain must be 1% and also matter in itself.
        if held_out_loss < 0.99 * mark - 1e-4:
            mark, idle_rounds = held_out_loss, 0
    actor.set_weights(weights)
    logger.info("%s: the held-out loss went from %.5f to %.5f at best.", name, untrained, best)
    if best == untrained:
        logger.warning(
            "%s has learnt nothing that holds for unseen steps, so it keeps its first weights. "
            "Record more, set normalize: true, or lower learning_rate.",
            name,
        )


def split(sequences: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Holds out three unbroken stretches, since a step's neighbours give its action away."""
    held_out = np.concatenate(np.array_split(sequences, 30)[::10])
    return np.setdiff1d(sequences, held_out), held_out


def _fit_normalizers(senses: ObservationPreprocessor, demonstrations: Demonstrations) -> None:
    """One that has seen samples, in the run that this one starts from, stays as it is."""
    for scaler, column in zip(senses.scalers, demonstrations.inputs.observations, strict=True):
        if isinstance(scaler, Normalizer) and not scaler.moments.numpy().any():
            samples = column[demonstrations.steps]
            mean, variance = samples.mean(axis=0, dtype="f8"), samples.var(axis=0, dtype="f8")
            variance[variance < 1e-12] = 1.0  # or its first change in the game would be vast
            scaler.assume(mean, np.sqrt(variance), NORMALIZER_SAMPLES)
            scaler.update(mean[np.newaxis])  # which puts its own floor under the deviation


def _narrow(head: object) -> None:
    """The fit has no noise, and so has left the deviation as wide as a new policy's."""
    if not isinstance(head, ClippedHead):
        return
    narrow = np.float32(math.log(DEVIATION / head.scale))
    if head.spread is not None:
        kernel, bias = head.spread.get_weights()
        head.spread.set_weights([np.zeros_like(kernel), np.minimum(bias, narrow)])
    elif head.log_deviation.trainable:
        head.log_deviation.assign(np.minimum(head.log_deviation.numpy(), narrow))
