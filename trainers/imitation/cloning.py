"""Behavioural cloning trains any algorithm's actor to repeat the recorded actions.

cloning = Cloning(model, algorithm.actor, settings, demonstrations, seed)
figures = algorithm.update(experience, moment) | cloning.update(step, len(experience.steps))
"""

import logging
from typing import Any, NamedTuple

import numpy as np
import optree
import tensorflow as tf

from brainforge.config.sections.behavior import BehaviorSettings
from brainforge.config.sections.hyperparameters import OffPolicySettings
from brainforge.models.columns import Choices, Inputs
from brainforge.models.distributions import ActionDistribution
from brainforge.models.learning_model import LearningModel
from brainforge.models.networks import Actor, split_branches
from brainforge.trainers.data.demonstrations import Demonstrations
from brainforge.trainers.data.experience import NO_ROW, invert_links, take
from brainforge.trainers.data.sequences import split_sequences, step_links, time_major
from brainforge.trainers.optimization.losses import Figures, mean_over_steps
from brainforge.trainers.optimization.optimizer import Optimizer
from brainforge.trainers.runtime.gradient_steps import GradientSteps
from brainforge.trainers.runtime.xla import compiled

logger = logging.getLogger(__name__)

LOSS = "Losses/Pretraining Loss"
_DEFAULT_EPOCHS = 3  # as in ML-Agents, whatever the trainer's own num_epoch
_MINIBATCHES_AT_ONCE = 64


class CloningBatch(NamedTuple):
    """S recorded sequences of T steps, time-major. Without memory, T is 1."""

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
    """Return the mean squared error of a sample in the game's scale, plus the mean cross-entropy.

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
    """Trains an actor on recorded episodes, which it cuts into numbered `sequences`."""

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

        links = step_links(demonstrations.next_row)
        self._earlier, self._later = invert_links(links), links
        self._rows = split_sequences(demonstrations.steps, links, self._length)
        self.sequences = np.arange(len(self._rows))
        lstm = actor.body.lstm
        self._states = np.zeros((len(self._rows), lstm.size if lstm else 0), np.float32)

        batch_size = settings.batch_size or trainer.batch_size
        self._width = int(np.clip(batch_size // self._length, 1, len(self._rows)))
        self._optimizer = Optimizer("cloning", [actor], trainer.max_grad_norm)
        self.variables = self._optimizer.variables
        self._steps = GradientSteps(self._step, _MINIBATCHES_AT_ONCE)
        self._forward = compiled(self.losses)

    def update(self, step: int, new_steps: int) -> Figures:
        """Clone after an update of the algorithm, which learned from `new_steps` at `step`."""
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
        """Draw minibatches [count, S] of sequences for `epochs`, or more to reach `fewest`."""
        width = self._width
        count = len(sequences) // width
        if cap := self._settings.samples_per_update:
            count = min(count, cap // (width * self._length))
        count = max(1, count)
        total = max(epochs * count, fewest)
        size = min(count * width, len(sequences))
        drawn = (
            self._random.choice(sequences, size, replace=False) for _ in range(0, total, count)
        )
        return np.concatenate([np.resize(epoch, (count, width)) for epoch in drawn])[:total]

    def learn(self, minibatches: np.ndarray, learning_rate: float, is_noisy: bool) -> float:
        """Take a step for each minibatch, and return the mean loss. Noise narrows the deviation."""
        figures = self._steps(lambda some: self.gather(some, is_noisy), minibatches, learning_rate)
        if self._states.size:
            self.evaluate(np.unique(minibatches))
        return figures[LOSS]

    def evaluate(self, sequences: np.ndarray) -> float:
        """Return the mean loss without noise, and hand each sequence's memory on to the next."""
        total = 0.0
        for at in range(0, len(sequences), self._width):
            some = sequences[at : at + self._width]
            batch = self.gather(np.resize(some, self._width), is_noisy=False)
            losses, states = self._forward(optree.tree_map(tf.constant, batch))
            per_step = (losses.numpy() * batch.is_step).reshape(self._length, -1)
            total += float(per_step[:, : len(some)].sum())
            if states is not None:
                last = self._rows[some, -1]
                goes_on = np.flatnonzero((last != NO_ROW) & (self._later[last] != NO_ROW))
                self._states[some[goes_on] + 1] = states.numpy()[goes_on]
        return total / np.count_nonzero(self._rows[sequences] != NO_ROW)

    def gather(self, sequences: np.ndarray, is_noisy: bool) -> CloningBatch:
        """Return the columns [..., T * S] of the sequences [..., S]."""
        rows = time_major(self._rows[sequences])
        choices, earlier = take(self._choices, rows), self._earlier[rows]
        return CloningBatch(
            inputs=take(self.demonstrations.inputs, rows),
            choices=choices,
            is_step=(rows != NO_ROW).astype(np.float32),
            noise=self._random.standard_normal(choices.continuous.shape, np.float32) * is_noisy,
            state=self._states[sequences],
            previous=take(self._choices, earlier),
            has_previous=(earlier != NO_ROW).astype(np.float32),
        )

    def _step(self, batch: CloningBatch, learning_rate: tf.Tensor) -> Figures:
        with tf.GradientTape() as tape:
            loss = mean_over_steps(self.losses(batch)[0], batch.is_step)
        self._optimizer.minimize(loss, tape, learning_rate)
        return {LOSS: loss}

    def losses(self, batch: CloningBatch) -> tuple[tf.Tensor, tf.Tensor | None]:
        """Return the loss of each row, and the LSTM's state after each sequence."""
        actor, body, inputs = self._actor, self._actor.body, batch.inputs
        if body.lstm:
            # The recorded action is in the game's scale already, so only its choices are encoded.
            continuous = batch.previous.continuous
            choices = actor.describe(batch.previous)[:, continuous.shape[1] :]
            action = tf.concat([continuous, choices], axis=1) * batch.has_previous[:, tf.newaxis]
            memory = body.next_memory(tf.tile(batch.state, [self._length, 1]), action)
            inputs = inputs._replace(memories={body.name: memory})
        policy, _, state = actor.forward(inputs, self._length)
        return cloning_loss(actor, policy, inputs.allowed, batch.choices, batch.noise), state


def _reachable(demonstrations: Demonstrations, actor: Actor) -> Choices:
    """Return the recorded choices, clipped to what the actor can send."""
    recorded = demonstrations.choices.continuous
    limit = float(actor.for_game(tf.constant(np.inf)))
    if (largest := np.abs(recorded).max(initial=0)) > 1.001 * limit:
        logger.warning(
            f"Recorded actions reach ±{largest:.3g}, but the policy's are limited to ±{limit:g}, "
            "so they are clipped. Keep Heuristic() in range, and scale in OnActionReceived()."
        )
    return demonstrations.choices._replace(continuous=recorded.clip(-limit, limit))
