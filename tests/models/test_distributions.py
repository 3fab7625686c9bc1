import math

import numpy as np
import tensorflow as tf

from brainforge.models.columns import Choices
from brainforge.models.distributions import ActionDistribution, Categorical, Gaussian
from support.gradients import assert_gradient_matches

LOG_SQRT_TAU = 0.5 * math.log(math.tau)


def categorical(*probabilities):
    return Categorical(tf.math.log([probabilities]))


def test_each_part_of_a_hybrid_action_has_its_own_log_probability():
    gaussian = Gaussian(tf.constant([[1.0, 0.0]]), tf.math.log([[2.0, 1.0]]))
    distribution = ActionDistribution(gaussian, (categorical(0.25, 0.75), categorical(0.5, 0.5)))
    choices = Choices(tf.constant([[5.0, 0.0]]), tf.constant([[1, 0]]))
    # 5 is two deviations from 1: -2² / 2 - ln 2 - ln √τ.
    expected = [-2 - math.log(2) - LOG_SQRT_TAU, -LOG_SQRT_TAU, math.log(0.75), math.log(0.5)]
    np.testing.assert_allclose(distribution.log_prob(choices), [expected], rtol=1e-6)


def test_entropy_is_the_mean_over_continuous_actions_plus_the_sum_over_branches():
    gaussian = Gaussian(tf.zeros([1, 2]), tf.constant([[0.0, 1.0]]))
    distribution = ActionDistribution(gaussian, (categorical(0.5, 0.5), categorical(0.5, 0.5)))
    expected = (0 + 1) / 2 + 0.5 + LOG_SQRT_TAU + 2 * math.log(2)
    np.testing.assert_allclose(distribution.entropy(), [expected], rtol=1e-6)


def test_a_forbidden_choice_has_no_probability_however_large_its_logit():
    branch = Categorical.masked(tf.constant([[900.0, 0.0, 0.0]]), tf.constant([[0.0, 1.0, 1.0]]))
    np.testing.assert_allclose(tf.exp(branch.log_probs), [[0, 0.5, 0.5]])
    np.testing.assert_allclose(branch.entropy(), [[math.log(2)]], rtol=1e-6)


def test_extreme_logits_and_empty_masks_stay_finite():
    branch = Categorical.masked(tf.constant([[500.0, -500.0]] * 2), tf.constant([[1.0, 1], [0, 0]]))
    np.testing.assert_allclose(branch.log_prob(tf.constant([[1], [1]])), [[-1000], [-math.log(2)]])


def test_samples_follow_the_distribution():
    random = np.random.default_rng(0)
    noise = np.hstack([random.normal(size=(20_000, 1)), random.gumbel(size=(20_000, 3))])
    gaussian = Gaussian(tf.constant([[1.0]]), tf.math.log([[2.0]]))
    distribution = ActionDistribution(gaussian, (categorical(0.1, 0.2, 0.7),))
    continuous, discrete = distribution.sample(tf.constant(noise, tf.float32))
    np.testing.assert_allclose([np.mean(continuous), np.std(continuous)], [1, 2], atol=0.05)
    np.testing.assert_allclose(np.bincount(discrete[:, 0]) / 20_000, [0.1, 0.2, 0.7], atol=0.01)


def test_kl_on_paper_and_by_finite_differences():
    old = ActionDistribution(Gaussian(tf.zeros([1, 1]), tf.zeros([1, 1])), (categorical(0.5, 0.5),))
    wide = Gaussian(tf.constant([[2.0]]), tf.math.log([[2.0]]))
    # ln 2 + (1 + 2²) / (2 * 2²) - 1/2, and (ln 2 + ln 2/3) / 2.
    expected = math.log(2) + 5 / 8 - 0.5 + math.log(4 / 3) / 2
    new = ActionDistribution(wide, (categorical(0.25, 0.75),))
    np.testing.assert_allclose(old.kl(new), [expected], rtol=1e-6)
    assert_gradient_matches(
        lambda *parts: Gaussian(*parts[:2]).kl(Gaussian(*parts[2:])), [[0]], [[1]], [[2]], [[0.5]]
    )
