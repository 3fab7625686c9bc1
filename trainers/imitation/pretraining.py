"""Fits an actor to recordings alone, for as long as its held-out loss falls."""

import logging
import math
from threading import Event

import numpy as np

from brainforge.config.errors import UserError
from brainforge.models.inputs import Normalizer, ObservationPreprocessor
from brainforge.models.layers.heads import ClippedHead
from brainforge.models.learning_model import LearningModel
from brainforge.models.networks import Actor
from brainforge.trainers.data.demonstrations import Demonstrations
from brainforge.trainers.imitation.cloning import Cloning

logger = logging.getLogger(__name__)

DEVIATION = 0.1
"""The deviation that is left for exploration, in the game's scale."""
NORMALIZER_SAMPLES = 1e6
"""The recordings count for this many samples, so that later training hardly shifts the inputs."""

_ROUND_MINIBATCHES = 100  # A round is an epoch, but at least this long.
_PATIENT_ROUNDS = 10


def pretrain(name: str, model: LearningModel, actor: Actor, cloning: Cloning, stop: Event) -> None:
    """Fit the normalisers and the actor to the recordings, and leave little exploration noise."""
    _fit_normalizers(model.senses, cloning.demonstrations)
    _fit_actor(name, actor, cloning, stop)
    _narrow_deviation(actor.head)


def _fit_actor(name: str, actor: Actor, cloning: Cloning, stop: Event) -> None:
    """Leave the actor with the weights of the round that did best on the held-out tenth."""
    training, held_out = split(cloning.sequences)
    if not len(training):
        raise UserError(
            f"The recordings of {name!r} are too short to hold a part out. Record more."
        )
    logger.info("%s: cloning %d recorded steps.", name, len(cloning.demonstrations.steps))
    best = last_gain = untrained = cloning.evaluate(held_out)
    weights, updates, idle_rounds = actor.get_weights(), 0, 0
    while idle_rounds < _PATIENT_ROUNDS and not stop.is_set():
        minibatches = cloning.draw(training, epochs=1, fewest=_ROUND_MINIBATCHES)
        loss = cloning.learn(minibatches, cloning.learning_rate, is_noisy=False)
        held_out_loss = cloning.evaluate(held_out)
        updates, idle_rounds = updates + len(minibatches), idle_rounds + 1
        losses = f"Loss: {loss:.5f}. Held-out Loss: {held_out_loss:.5f}"
        logger.info("%s. Updates: %d. %s.", name, updates, losses)
        if held_out_loss < best:
            best, weights = held_out_loss, actor.get_weights()
        # A cross-entropy can fall for ever, so a gain must be 1% and also matter in itself.
        if held_out_loss < 0.99 * last_gain - 1e-4:
            last_gain, idle_rounds = held_out_loss, 0
    actor.set_weights(weights)
    logger.info("%s: the held-out loss went from %.5f to %.5f at best.", name, untrained, best)
    if best == untrained:
        logger.warning(
            "%s has learnt nothing that holds for unseen steps, so it keeps its first weights. "
            "Record more, set normalize: true, or lower learning_rate.",
            name,
        )


def split(sequences: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Hold out three unbroken stretches, since a step's neighbours give its action away."""
    held_out = np.concatenate(np.array_split(sequences, 30)[::10])
    return np.setdiff1d(sequences, held_out), held_out


def _fit_normalizers(senses: ObservationPreprocessor, demonstrations: Demonstrations) -> None:
    """Fit the normalisers, except those that were loaded from another run."""
    for scaler, column in zip(senses.scalers, demonstrations.inputs.observations, strict=True):
        if isinstance(scaler, Normalizer) and scaler.is_blank:
            samples = column[demonstrations.steps]
            mean, variance = samples.mean(axis=0, dtype="f8"), samples.var(axis=0, dtype="f8")
            variance[variance < 1e-12] = 1.0  # Otherwise its first change would look huge.
            scaler.assume(mean, np.sqrt(variance), NORMALIZER_SAMPLES)
            scaler.update(mean[np.newaxis])  # This puts its own floor under the deviation.


def _narrow_deviation(head: object) -> None:
    """Lower the deviation, which a fit without noise has left as wide as a new policy's."""
    if not isinstance(head, ClippedHead):
        return
    narrow = np.float32(math.log(DEVIATION / head.scale))
    if head.spread is not None:
        kernel, bias = head.spread.get_weights()
        head.spread.set_weights([np.zeros_like(kernel), np.minimum(bias, narrow)])
    elif head.log_deviation.trainable:
        head.log_deviation.assign(np.minimum(head.log_deviation.numpy(), narrow))
