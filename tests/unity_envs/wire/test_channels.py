"""The side channels, byte for byte."""

import struct

import pytest

from brainforge.config.errors import UserError
from brainforge.config.sections.parameters import (
    ConstantSampler,
    GaussianSampler,
    MultiRangeSampler,
    UniformSampler,
)
from brainforge.unity_envs.wire.side_channels import Aggregation
from support.puppet import RESET, agent, frame, text

ENGINE = "e951342c-4f7e-11ea-b238-784f4387d1f7"
PARAMETERS = "534c891e-810f-11ea-a9d0-822485860400"
STATS = "a1d8f7b7-cec8-50f9-b78b-d3e165a78520"
BALL = {"Ball": [agent(0)]}


def parameter(name, layout, *values):
    return frame(PARAMETERS, text(name) + struct.pack(f"<{layout}", *values))


def stat(name, value, method):
    return frame(STATS, text(name) + struct.pack("<fi", value, method))


def test_engine_settings_come_with_the_first_reset_only(stage):
    engine = {"width": 640, "height": 480, "quality_level": 0, "time_scale": 2.5}
    puppet = stage.start(sections={"engine_settings": engine | {"capture_frame_rate": 30}})

    settings = [("iii", 0, 640, 480), ("ii", 1, 0), ("if", 2, 2.5), ("ii", 3, -1), ("ii", 4, 30)]
    frames = [frame(ENGINE, struct.pack(f"<{layout}", *values)) for layout, *values in settings]
    assert puppet.first_rl_input.side_channel == b"".join(frames)
    assert frames[0].startswith(bytes.fromhex("2c3451e9 7e4f ea11 b238 784f4387d1f7"))
    puppet.play(BALL)
    assert puppet.rl_input().side_channel == b""


def test_each_kind_of_parameter_comes_with_the_first_reset(stage):
    stage.open().set_parameters(
        {
            "fixed": ConstantSampler(value=9.5),
            "even": UniformSampler(min_value=1, max_value=2, seed=3),
            "bell": GaussianSampler(mean=4, st_dev=5, seed=6),
            "gaps": MultiRangeSampler(intervals=[(1, 2), (7, 9)], seed=8),
        }
    )
    assert (
        parameter("fixed", "if", 0, 9.5)
        + parameter("even", "iiiff", 1, 3, 0, 1, 2)
        + parameter("bell", "iiiff", 1, 6, 1, 4, 5)
        + parameter("gaps", "iiii4f", 1, 8, 2, 4, 1, 2, 7, 9)
    ) in stage.next_puppet().shake_hands().first_rl_input.side_channel


def test_a_later_change_travels_with_the_next_reply_even_a_reset(stage):
    puppet = stage.start()
    stage.pool.set_parameters({"wind": ConstantSampler(value=2)})
    stage.pool.reset()
    puppet.play(BALL)
    assert puppet.rl_input() == (RESET, {}, parameter("wind", "if", 0, 2))


def test_a_replacement_gets_the_latest_value_of_every_parameter(stage):
    puppet = stage.start()
    stage.pool.set_parameters({"wind": ConstantSampler(value=1), "mass": ConstantSampler(value=2)})
    stage.pool.set_parameters({"wind": ConstantSampler(value=3)})
    puppet.play(BALL)
    puppet.exit(1)
    stage.next_event()

    sent = stage.next_puppet().shake_hands().first_rl_input.side_channel

    assert parameter("wind", "if", 0, 3) + parameter("mass", "if", 0, 2) in sent
    assert parameter("wind", "if", 0, 1) not in sent


def test_stats_arrive_but_latest_values_only_from_the_first_player(stage):
    stage.open(num_envs=2)
    first, second = [puppet.shake_hands() for puppet in stage.all_puppets()]
    frames = stat("Mean", 1, 0) + stat("Latest", 2, 1) + stat("Sum", 3, 2) + stat("Spread", 4, 3)
    expected = [
        ("Mean", 1, Aggregation.AVERAGE),
        ("Latest", 2, Aggregation.MOST_RECENT),
        ("Sum", 3, Aggregation.SUM),
        ("Spread", 4, Aggregation.HISTOGRAM),
    ]
    assert first.play(BALL, frames).stats == expected
    assert second.play(BALL, frames).stats == [expected[0], *expected[2:]]
    assert first.play(BALL, stat("Sum", 5, 2)).stats == [("Sum", 5, Aggregation.SUM)]


def test_a_channel_of_the_game_is_skipped_with_one_warning(stage, log):
    puppet, own = stage.start(), "621f0a70-4f87-11ea-a6bf-784f4387d1f7"
    for _ in range(2):
        assert len(puppet.play(BALL, frame(own, b"hello") + stat("Mean", 1, 0)).stats) == 1
    assert log.text.count(own) == 1


@pytest.mark.parametrize(
    "frames",
    [stat("Mean", 1, 0)[:-1], b"short", stat("Mean", 1, 9), frame(STATS, b"\1\0\0\0\xff")],
    ids=["payload cut", "header cut", "unknown method", "not ASCII"],
)
def test_an_unreadable_frame_is_explained(stage, frames):
    with pytest.raises(UserError, match="side-channel message that cannot be read"):
        stage.start().step(BALL, frames)
