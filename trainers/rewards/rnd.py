"""Random network distillation (Burda et al. 2019) rewards reaching what is seldom seen."""

import tensorflow as tf

from brainforge.models.learning_model import LearningModel
from brainforge.trainers.optimization.losses import Figures, mean_over_steps
from brainforge.trainers.rewards.base import LearnedSignal, Pairs


def novelty(predicted: tf.Tensor, fixed: tf.Tensor) -> tf.Tensor:
    """Return ‖predicted - fixed‖². Shapes: [B, n] -> [B]."""
    return tf.reduce_sum(tf.square(predicted - tf.stop_gradient(fixed)), axis=1)


class RND(LearnedSignal):
    """Rewards the error of a network that learns to predict a fixed random one."""

    is_endless = True

    def __init__(self, model: LearningModel) -> None:
        self._predictor, self._fixed = model.body("predictor"), model.body("fixed")
        self._fixed.trainable = False
        self.networks = [self._predictor, self._fixed]

    def reward(self, pairs: Pairs) -> tf.Tensor:
        return novelty(self._predictor.features(pairs.after), self._fixed.features(pairs.after))

    def loss(self, pairs: Pairs, is_step: tf.Tensor, drawn: tuple) -> tuple[tf.Tensor, Figures]:
        loss = mean_over_steps(self.reward(pairs), is_step)
        return loss, {"Losses/RND Loss": loss}
