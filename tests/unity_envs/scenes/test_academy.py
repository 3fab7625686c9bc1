"""Environment parameters in, statistics out."""

import struct

import numpy as np
import pytest

from brainforge.unity_envs.scenes.academy import SUM, Academy
from brainforge.unity_envs.scenes.tasks.ball import Ball
from brainforge.unity_envs.steps import Actions

PARAMETERS = bytes.fromhex("1e894c53 0f81 ea11 a9d0822485860400")
STATS = bytes.fromhex("b7f7d8a1 c8ce f950 b78bd3e165a78520")


def gravity_frame(layout, *values, channel=PARAMETERS):
    payload = b"\x07\0\0\0gravity" + struct.pack(layout, *values)
    return channel + struct.pack("<i", len(payload)) + payload


def draws(frames):
    academy = Academy()
    academy.receive(frames)
    return academy.parameter("gravity", default=-1, count=4000)


def test_a_constant_replaces_the_default_and_other_channels_are_passed_over():
    foreign = gravity_frame("<if", 0, 5.0, channel=bytes(16))
    assert set(draws(foreign)) == {-1}
    assert set(draws(foreign + gravity_frame("<if", 0, 2.5) + foreign)) == {2.5}


def test_a_uniform_sampler_fills_its_range_and_follows_its_seed():
    first, again, other = (draws(gravity_frame("<iiiff", 1, seed, 0, 2, 4)) for seed in (7, 7, -7))
    assert (first.min(), first.max()) == pytest.approx((2, 4), abs=0.01)
    assert first.tolist() == again.tolist() != other.tolist()


def test_a_gaussian_sampler_has_its_mean_and_deviation():
    values = draws(gravity_frame("<iiiff", 1, 7, 1, 10, 2))
    assert (values.mean(), values.std()) == pytest.approx((10, 2), abs=0.1)


def test_intervals_are_picked_in_proportion_to_their_length():
    values = draws(gravity_frame("<iiii4f", 1, 7, 2, 4, 0, 1, 5, 8))
    shares = np.histogram(values, [0, 1, 5, 8])[0] / len(values)
    assert shares == pytest.approx([0.25, 0, 0.75], abs=0.02)


def test_a_statistic_is_sent_once():
    academy = Academy()
    academy.report("gravity", 1.5, SUM)
    assert academy.take_outgoing() == gravity_frame("<fi", 1.5, 2, channel=STATS)
    assert academy.take_outgoing() == b""


def test_without_gravity_only_the_wind_moves_the_ball():
    academy = Academy()
    academy.receive(gravity_frame("<if", 0, 0.0))
    ball = Ball(academy)
    ball.reset()
    expected = ball.velocity + 0.1 * ball.wind
    ball.step(Actions(np.ones((12, 2)), np.zeros((12, 0))))
    np.testing.assert_allclose(ball.velocity, expected)
