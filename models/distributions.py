"""Distributions over actions, in log space. `B` is the batch, `n` the size of one part."""

import math
from typing import NamedTuple

import tensorflow as tf

from brainforge.models.columns import Choices

_LOG_SQRT_TAU = 0.5 * math.log(math.tau)
_FORBIDDEN_LOGIT = -1e8  # Finite, so that 0 * log(0) is 0 and a mask of zeros does no harm.


class Gaussian(NamedTuple):
    """Independent normal distributions. Every result is [B, n]."""

    mean: tf.Tensor
    log_deviation: tf.Tensor  # [B, n], or [1, n] where it is the same in all states

    def sample(self, noise: tf.Tensor) -> tf.Tensor:
        return self.mean + tf.exp(self.log_deviation) * noise

    def log_prob(self, value: tf.Tensor) -> tf.Tensor:
        distance = (value - self.mean) * tf.exp(-self.log_deviation)
        return -0.5 * tf.square(distance) - self.log_deviation - _LOG_SQRT_TAU

    def entropy(self) -> tf.Tensor:
        return tf.zeros_like(self.mean) + self.log_deviation + 0.5 + _LOG_SQRT_TAU

    def kl(self, other: "Gaussian") -> tf.Tensor:
        """Return KL(self ‖ other)."""
        log_ratio = self.log_deviation - other.log_deviation
        distance = (self.mean - other.mean) * tf.exp(-other.log_deviation)
        return 0.5 * (tf.exp(2.0 * log_ratio) + tf.square(distance) - 1.0) - log_ratio


class Categorical(NamedTuple):
    """The distribution over one discrete branch. Indices and results are [B, 1]."""

    log_probs: tf.Tensor  # [B, n]

    @staticmethod
    def masked(logits: tf.Tensor, allowed: tf.Tensor) -> "Categorical":
        logits = logits * allowed + _FORBIDDEN_LOGIT * (1.0 - allowed)
        return Categorical(tf.nn.log_softmax(logits))

    def sample(self, gumbel_noise: tf.Tensor) -> tf.Tensor:
        return tf.expand_dims(tf.argmax(self.log_probs + gumbel_noise, 1, tf.int32), 1)

    def one_hot(self, index: tf.Tensor) -> tf.Tensor:
        return tf.one_hot(index[:, 0], self.log_probs.shape[1])

    def log_prob(self, index: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(self.log_probs * self.one_hot(index), axis=1, keepdims=True)

    def entropy(self) -> tf.Tensor:
        return -tf.reduce_sum(tf.exp(self.log_probs) * self.log_probs, axis=1, keepdims=True)

    def kl(self, other: "Categorical") -> tf.Tensor:
        """Return KL(self ‖ other). Both must have the same mask."""
        log_ratio = self.log_probs - other.log_probs
        return tf.reduce_sum(tf.exp(self.log_probs) * log_ratio, axis=1, keepdims=True)


class ActionDistribution(NamedTuple):
    """A behaviour's continuous actions, if it has any, and its branches, all independent."""

    gaussian: Gaussian | None
    branches: tuple[Categorical, ...]

    def sample(self, noise: tf.Tensor) -> Choices:
        """Sample from normal noise for each continuous action, then Gumbel noise for each choice.

        Zeros give the most likely actions.
        """
        sizes = [branch.log_probs.shape[1] for branch in self.branches]
        normal, *gumbels = tf.split(noise, [noise.shape[1] - sum(sizes), *sizes], axis=1)
        indices = [b.sample(gumbel) for b, gumbel in zip(self.branches, gumbels, strict=True)]
        discrete = tf.concat(indices, axis=1) if indices else tf.cast(noise[:, :0], tf.int32)
        return Choices(self.gaussian.sample(normal) if self.gaussian else normal, discrete)

    def log_prob(self, choices: Choices) -> tf.Tensor:
        """Return each part's log-probability, not their sum: [B, continuous size + branches]."""
        parts = [self.gaussian.log_prob(choices.continuous)] if self.gaussian else []
        parts += [b.log_prob(choices.discrete[:, i : i + 1]) for i, b in enumerate(self.branches)]
        return tf.concat(parts, axis=1)

    def entropy(self) -> tf.Tensor:
        """Return the mean over continuous actions plus the sum over branches, as ML-Agents: [B]."""
        parts = [tf.reduce_mean(self.gaussian.entropy(), axis=1)] if self.gaussian else []
        return tf.add_n(parts + [branch.entropy()[:, 0] for branch in self.branches])

    def kl(self, other: "ActionDistribution") -> tf.Tensor:
        """Return KL(self ‖ other) of the whole action, which is the sum over its parts: [B]."""
        parts = [self.gaussian.kl(other.gaussian)] if self.gaussian and other.gaussian else []
        parts += map(Categorical.kl, self.branches, other.branches)
        return tf.reduce_sum(tf.concat(parts, axis=1), axis=1)
