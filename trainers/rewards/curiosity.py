"""Curiosity (Pathak et al. 2017) rewards surprise in what the agent's actions can affect."""

from collections.abc import Sequence

import tensorflow as tf

from brainforge.config.sections.reward_signals import CuriositySettings
from brainforge.models.learning_model import LearningModel
from brainforge.trainers.optimization.losses import Figures, mean_over_steps
from brainforge.trainers.rewards.base import LearnedSignal, Pairs

HIDDEN_UNITS = 256
FORWARD_WEIGHT, INVERSE_WEIGHT = 2.0, 8.0


def forward_error(predicted: tf.Tensor, encoded: tf.Tensor) -> tf.Tensor:
    """Return ½ ‖predicted - encoded‖² (eq. 5). Shapes: [B, n] -> [B]."""
    return 0.5 * tf.reduce_sum(tf.square(predicted - encoded), axis=1)


def inverse_error(guess: tf.Tensor, action: tf.Tensor, branches: Sequence[int]) -> tf.Tensor:
    """Return the squared error of the continuous actions, plus each branch's cross-entropy.

    Shapes: guess (values, then logits) and action (values, then one-hot) [B, width] -> [B].
    """
    sizes = [action.shape[1] - sum(branches), *branches]
    (values, *logits), (taken, *one_hots) = tf.split(guess, sizes, 1), tf.split(action, sizes, 1)
    error = tf.reduce_sum(tf.square(values - taken), axis=1)
    for branch, one_hot in zip(logits, one_hots, strict=True):
        error -= tf.reduce_sum(tf.nn.log_softmax(branch) * one_hot, axis=1)
    return error


class Curiosity(LearnedSignal):
    """Rewards the error of a forward model, in an encoding that an inverse model shapes."""

    is_endless = True

    def __init__(self, model: LearningModel, settings: CuriositySettings) -> None:
        self._max_reward = 1 / abs(settings.strength) if settings.strength else 0.0
        self._branches = model.spec.action_spec.discrete_branches
        self._encoder = model.body("encoder")
        units, width = model.feature_width(self._encoder), model.action_width
        self._forward = model.perceptron("forward", units + width, [HIDDEN_UNITS], units)
        self._inverse = model.perceptron("inverse", 2 * units, [HIDDEN_UNITS], width)
        self.networks = [self._encoder, self._forward, self._inverse]

    def reward(self, pairs: Pairs) -> tf.Tensor:
        return tf.minimum(self._errors(pairs)[0], self._max_reward)

    def loss(self, pairs: Pairs, is_step: tf.Tensor, drawn: tuple) -> tuple[tf.Tensor, Figures]:
        forward, inverse = (mean_over_steps(error, is_step) for error in self._errors(pairs))
        return FORWARD_WEIGHT * forward + INVERSE_WEIGHT * inverse, {
            "Losses/Curiosity Forward Loss": forward,
            "Losses/Curiosity Inverse Loss": inverse,
        }

    def _errors(self, pairs: Pairs) -> tuple[tf.Tensor, tf.Tensor]:
        before, after = self._encoder.features(pairs.before), self._encoder.features(pairs.after)
        predicted = self._forward(tf.concat([before, pairs.action], axis=1))
        guess = self._inverse(tf.concat([before, after], axis=1))
        return forward_error(predicted, after), inverse_error(guess, pairs.action, self._branches)
