"""Behavioural cloning: supervised steps towards the recorded actions, for any algorithm's actor.

cloning = Cloning(model, algorithm.actor, settings, demonstrations, seed)
figures = algorithm.update(experience, moment) | cloning.update(step, len(experience.steps))
"""

import logging
from typing import Any, NamedTuple

import numpy as np
import optree
import tensorflow as tf

from brainforge.config.settings import BehaviorSettings, OffPolicySettings
from brainforge.models.columns import Choices, Inputs
from brainforge.models.distributions import ActionDistribution
from brainforge.models.learning_model import LearningModel
from brainforge.models.networks import Actor, split_branches
from brainforge.trainers.data.demonstrations import Demonstrations
from brainforge.trainers.data.experience import NO_ROW, cut_links, follow_links, invert_links, take
from brainforge.trainers.optimization.losses import Figures, mean_over_steps
from brainforge.trainers.optimization.optimizer import Optimizer
from brainforge.trainers.runtime.gradient_steps import GradientSteps

logger = logging.getLogger(__name__)

LOSS = "Losses/Pretraining Loss"
_DEFAULT_EPOCHS = 3  # as in ML-Agents, whatever the trainer's own num_epoch
_MINIBATCHES_AT_ONCE = 64


class Batch(NamedTuple):
    """S sequences of T steps, time-major. Without memory, T is 1."""

    inputs: Inputs  # [T * S, ...], with no memories
    choices: Choices
    is_step: Any  # 0 for the padding after a short sequence
    noise: Any  # [T * S, continuous actions]
    state: Any  # [S, memory_size], at the start of each sequence
    previous: Choices
    has_previous: Any


def cloning_loss(
    actor: Actor, policy: ActionDistribution, allowed: Any, recorded: Choices, noise: Any
) -> tf.Tensor:
    """The mean squared error of a sample in the game's scale, plus the mean cross-entropy.

    The sample is not clipped, so one that is out of range is pulled back. A recorded choice that
    its mask forbids counts for nothing. Shapes: [B, ...] -> [B].
    """
    parts = []
    if policy.gaussian:
        action = actor.head.unclipped(policy.gaussian.sample(noise))
        parts.append(tf.reduce_mean(tf.square(action - recorded.continuous), axis=1))
    masks = split_branches(tf.cast(allowed, tf.float32), actor.branch_sizes)
    for index, (branch, mask) in enumerate(zip(policy.branches, masks, strict=True)):
        chosen = branch.one_hot(recorded.discrete[:, index : index + 1]) * mask
        parts.append(-tf.reduce_sum(branch.log_probs * chosen, axis=1) / len(masks))
    return tf.add_n(parts)


class Cloning:
    """Learns from `sequences`: the episodes, cut into pieces of `sequence_length`."""

    def __init__(
        self,
        model: LearningModel,
        actor: Actor,
        behavior: BehaviorSettings,
        demonstrations: Demonstrations,
        seed: int,
    ) -> None:
        assert behavior.behavioral_cloning
        self._settings = settings = behavior.behavioral_cloning
        self._trainer = trainer = behavior.hyperparameters
        self._actor, self._length = actor, model.sequence_length
        self._random = np.random.default_rng(seed)
        self.learning_rate = trainer.learning_rate * settings.strength
        model.senses.check(demonstrations.inputs.observations)
        self.demonstrations, self._choices = demonstrations, _reachable(demonstrations, actor)

        steps, next_row = demonstrations.steps, demonstrations.next_row
        links = np.where(next_row[next_row] == NO_ROW, NO_ROW, next_row)
        self._earlier, self._later = invert_links(links), links
        links = cut_links(links, self._length)
        starts = steps[invert_links(links)[steps] == NO_ROW]
        self._rows = follow_links(starts, links, self._length)  # [T, sequences]
        self.sequences = np.arange(len(starts))
        lstm = actor.body.lstm
        self._states = np.zeros((len(starts), lstm.size if lstm else 0), np.float32)

        batch_size = settings.batch_size or trainer.batch_size
        self._width = int(np.clip(batch_size // self._length, 1, len(starts)))
        self._optimizer = Optimizer("cloning", [actor], trainer.max_grad_norm)
        self.variables = self._optimizer.variables
        self._steps = GradientSteps(self._step, _MINIBATCHES_AT_ONCE)
        self._forward = tf.function(self.losses, jit_compile=True, autograph=False)

    def update(self, step: int, new_steps: int) -> Figures:
        """What follows an update of the algorithm, which was given `new_steps` at `step`."""
        settings, trainer, fewest = self._settings, self._trainer, 1
        rate = self.learning_rate * (1 - step / settings.steps if settings.steps else 1)
        if isinstance(trainer, OffPolicySettings):
            # Their update is many gradient steps, and cloning keeps pace with those.
            learning_steps = min(new_steps, step - trainer.buffer_init_steps)
            fewest = int(np.ceil(learning_steps / trainer.steps_per_update))
        if rate <= 0 or fewest <= 0:
            return {}
        minibatches = self.draw(self.sequences, settings.num_epoch or _DEFAULT_EPOCHS, fewest)
        is_noisy = bool(self._actor.head and self._actor.head.samples_in_game)
        return {LOSS: self.learn(minibatches, rate, is_noisy)}

    def draw(self, sequences: np.ndarray, epochs: int, fewest: int) -> np.ndarray:
        """[minibatches, S], from shuffled epochs, and from more of them to reach `fewest`."""
        width = self._width
        count = len(sequences) // width
        if cap := self._settings.samples_per_update:
            count = min(count, cap // (width * self._length))
        count = max(1, count)
        total = max(epochs * count, fewest)
        size = min(count * width, len(sequences))
        drawn = [
            np.resize(self._random.choice(sequences, size, replace=False), (count, width))
            for _ in range(0, total, count)
        ]
        return np.concatenate(drawn)[:total]

    def learn(self, minibatches: np.ndarray, learning_rate: float, is_noisy: bool) -> float:
        """One gradient step for each, and their mean loss. Noise also narrows the deviation."""
        figures = self._steps(lambda some: self.gather(some, is_noisy), minibatches, learning_rate)
        if self._states.size:
            self.evaluate(np.unique(minibatches))
        return figures[LOSS]

    def evaluate(self, sequences: np.ndarray) -> float:
        """The mean loss without noise. Each sequence also hands its memory on to the next."""
        total = 0.0
        for at in range(0, len(sequences), self._width):
            some = sequences[at : at + self._width]
            batch = self.gather(np.resize(some, self._width), is_noisy=False)
            losses, states = self._forward(optree.tree_map(tf.constant, batch))
            per_step = (losses.numpy() * batch.is_step).reshape(self._length, -1)
            total += float(per_step[:, : len(some)].sum())
            if states is not None:
                last = self._rows[-1, some]
                goes_on = np.flatnonzero((last != NO_ROW) & (self._later[last] != NO_ROW))
                self._states[some[goes_on] + 1] = states.numpy()[goes_on]
        return total / np.count_nonzero(self._rows[:, sequences] != NO_ROW)

    def gather(self, sequences: np.ndarray, is_noisy: bool) -> Batch:
        """For sequences [..., S], columns [..., T * S]."""
        rows = np.moveaxis(self._rows[:, sequences], 0, -2).reshape(*sequences.shape[:-1], -1)
        choices, earlier = take(self._choices, rows), self._earlier[rows]
        return Batch(
            take(self.demonstrations.inputs, rows),
            choices,
            (rows != NO_ROW).astype(np.float32),
            self._random.standard_normal(choices.continuous.shape, np.float32) * is_noisy,
            self._states[sequences],
            take(self._choices, earlier),
            (earlier != NO_ROW).astype(np.float32),
        )

    def _step(self, batch: Batch, learning_rate: tf.Tensor) -> Figures:
        with tf.GradientTape() as tape:
            loss = mean_over_steps(self.losses(batch)[0], batch.is_step)
        self._optimizer.minimize(loss, tape, learning_rate)
        return {LOSS: loss}

    def losses(self, batch: Batch) -> tuple[tf.Tensor, tf.Tensor | None]:
        """The loss of each row, and the LSTM's state after each sequence."""
        actor, body, inputs = self._actor, self._actor.body, batch.inputs
        if body.lstm:
            # The recorded action is in the game's scale already, so only its choices are encoded.
            continuous = batch.previous.continuous
            choices = actor.describe(batch.previous)[:, continuous.shape[1] :]
            action = tf.concat([continuous, choices], axis=1) * batch.has_previous[:, tf.newaxis]
            memory = body.next_memory(tf.tile(batch.state, [self._length, 1]), action)
            inputs = inputs._replace(memories={body.name: memory})
        features, state = body.features_and_state(inputs, self._length)
        policy = actor.distribution(features, inputs.allowed)
        return cloning_loss(actor, policy, inputs.allowed, batch.choices, batch.noise), state


def _reachable(demonstrations: Demonstrations, actor: Actor) -> Choices:
    """The recorded choices, clipped to what the actor can send."""
    recorded = demonstrations.choices.continuous
    limit = float(actor.for_game(tf.constant(np.inf)))
    if (largest := np.abs(recorded).max(initial=0)) > 1.001 * limit:
        logger.warning(
            "Recorded actions reach ±%.3g, but the policy's end at ±%g, so they are clipped. Have "
            "Heuristic() stay within that range, and scale in OnActionReceived().",
            *(largest, limit),
        )
    return demonstrations.choices._replace(continuous=recorded.clip(-limit, limit))
