"""The player's hand-made bytes agree with the generated protobuf classes."""

import io

import numpy as np
import pytest
from PIL import Image

from brainforge.unity_envs.scenes.codec import SceneCodec
from brainforge.unity_envs.scenes.scene import Behavior, Entries, Sensor
from brainforge.unity_envs.wire.proto import exchange_pb2 as wire

HYBRID = Behavior(
    "Hybrid",
    (Sensor("Long", (50,)), Sensor("Things", (3, 2)), Sensor("Aim", (1,), goal=True)),
    continuous_size=2,
    branch_sizes=(2, 3),
    masked=True,
)


def parse(behavior, agents, groups):
    message = wire.Message.FromString(SceneCodec(behavior, agents).request(groups))
    assert message.header.status == 200
    return message.request.step.agents[f"{behavior.name}?team=0"].entries


def decode_actions(encoded, behavior, agents):
    return SceneCodec(behavior, agents).actions({"Hybrid?team=0": encoded}, np.arange(agents))


def floats(observation):
    return np.frombuffer(observation.floats.data, "<f4")


def test_every_column_of_a_decision_parses_back():
    agents = 300  # Ids above 127 need a second byte.
    random = np.random.default_rng(0)
    seen = [random.random((agents, *sensor.shape), np.float32) for sensor in HYBRID.sensors]
    rewards, forbidden = random.random(agents, np.float32), random.random((agents, 5)) < 0.5

    entries = parse(
        HYBRID, agents, [Entries(np.arange(agents), seen, rewards, forbidden=forbidden)]
    )

    assert [entry.id for entry in entries] == list(range(agents))
    assert [entry.reward for entry in entries] == rewards.tolist()
    assert [list(entry.forbidden) for entry in entries] == forbidden.tolist()
    assert not any(entry.done or entry.interrupted for entry in entries)
    for index, column in enumerate(seen):
        sent = [floats(entry.observations[index]) for entry in entries]
        np.testing.assert_array_equal(sent, column.reshape(agents, -1))
    assert [
        (each.name, each.shape, each.dimension_properties, each.type)
        for each in entries[-1].observations
    ] == [("Long", [50], [1], 0), ("Things", [3, 2], [4, 1], 0), ("Aim", [1], [1], 1)]


def test_terminals_keep_their_ids_and_say_whether_they_were_interrupted():
    seen = [np.zeros((2, *sensor.shape)) for sensor in HYBRID.sensors]
    terminals = Entries(np.array([3, 7]), seen, np.ones(2), True, np.array([False, True]))
    entries = parse(HYBRID, 8, [terminals])
    assert [(each.id, each.done, each.interrupted) for each in entries] == [
        (3, True, False),
        (7, True, True),
    ]


def test_images_keep_their_pixels_and_their_place_among_the_sensors():
    sensors = (
        Sensor("Colour", (4, 6, 3), png=True),
        Sensor("Raw", (4, 6, 3)),
        Sensor("Shade", (4, 6, 1), png=True),
    )
    pixels = np.random.default_rng(0).integers(256, size=(2, 4, 6, 3), dtype=np.uint8)
    decisions = Entries(np.arange(2), [pixels, pixels / 256, pixels[..., :1]], np.zeros(2))

    colour, raw, shade = parse(Behavior("Eyes", sensors), 2, [decisions])[1].observations

    assert (colour.shape, colour.dimension_properties) == ([3, 4, 6], [1, 2, 2])
    assert (colour.compressed, raw.compressed) == (True, False)
    assert (colour.channel_mapping, shade.channel_mapping) == ([0, 1, 2], [0, 0, 0])
    np.testing.assert_array_equal(Image.open(io.BytesIO(colour.pngs)), pixels[1])
    np.testing.assert_array_equal(Image.open(io.BytesIO(shade.pngs)), pixels[1][..., [0, 0, 0]])
    np.testing.assert_array_equal(floats(raw), pixels[1].ravel() / 256)


def test_each_team_gets_its_own_agents_with_their_pictures():
    behavior = Behavior("Cat", (Sensor("Eye", (1, 1, 1), png=True),), rivals=("Mouse", "Cat"))
    ids = np.array([0, 1, 5])  # Of two agents in each team.
    decisions = Entries(ids, [ids.astype(np.uint8).reshape(3, 1, 1, 1)], np.zeros(3))
    encoder = SceneCodec(behavior, 6)

    request = wire.Message.FromString(encoder.request([decisions]) + encoder.announcement()).request

    def shade(agent):
        return Image.open(io.BytesIO(agent.observations[0].pngs)).getpixel((0, 0))[0]

    assert {
        team.name: [(agent.id, shade(agent)) for agent in request.step.agents[team.name].entries]
        for team in request.hello.behaviors
    } == {"Cat?team=0": [(0, 0), (1, 1)], "Mouse?team=1": [], "Cat?team=2": [(5, 5)]}


def test_the_teams_actions_are_joined_in_the_order_of_the_ids():
    def encode(*values):
        actions = [wire.Action(continuous=[value]) for value in values]
        return wire.Actions(entries=actions).SerializeToString()

    decoder = SceneCodec(Behavior("A", (), continuous_size=1, rivals=("B", "C")), 6)
    actions = decoder.actions({"C?team=2": encode(7, 8), "A?team=0": encode(6)}, np.arange(1, 6))
    assert actions.continuous.ravel().tolist() == [6, 0, 0, 7, 8]


def test_actions_are_read_whatever_their_encoding():
    usual = wire.Action(combined=[0.5, -1, 1, 200], continuous=[0.5, -1], discrete=[1, 200])
    # Unpacked and interleaved, with a padded varint: discrete 0, 2.0, discrete 2, 0.25.
    unusual = bytes.fromhex("388000 3500000040 3802 350000803e")
    encoded = wire.Actions(entries=[usual]).SerializeToString() + b"\x0a\x0f" + unusual

    actions = decode_actions(encoded, HYBRID, agents=2)

    assert actions.continuous.tolist() == [[0.5, -1], [2, 0.25]]
    assert actions.discrete.tolist() == [[1, 200], [0, 2]]


def test_no_actions_mean_zeros():
    actions = decode_actions(b"", HYBRID, agents=1)
    assert (actions.continuous.tolist(), actions.discrete.tolist()) == ([[0, 0]], [[0, 0]])


def test_too_few_actions_are_an_error():
    one = wire.Actions(entries=[wire.Action(continuous=[0, 0], discrete=[0, 0])])
    with pytest.raises(ValueError, match=r"sent 2 continuous .* needs 4"):
        decode_actions(one.SerializeToString(), HYBRID, agents=2)
