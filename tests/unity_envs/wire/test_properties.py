"""Random games, written and read back by code that shares nothing with the product's."""

import struct

import numpy as np
import pytest

from brainforge.config.errors import UserError
from brainforge.config.settings import RunSettings
from brainforge.unity_envs.steps import Actions, as_floats
from brainforge.unity_envs.wire.api4.connection import Api4Connection
from brainforge.unity_envs.wire.connection import Connection
from brainforge.unity_envs.wire.side_channels import ChannelLink, SideChannels
from support import api4_player, fields
from support.puppet import action_spec, agent, frame, pngs, raw, text

SEEDS = range(25)
STATS = "a1d8f7b7-cec8-50f9-b78b-d3e165a78520"
OFFSET = 5 << 32
NO_CHANNELS = ChannelLink({}, bytes)


def exchange(connection, output):
    return connection.read_request(fields.encode({1: {1: 200}, 2: output}), OFFSET)


def reply_of(connection, actions):
    return fields.inner(fields.decode(connection.reply(actions, False)), 3)


def floats(random, *shape):
    """Of any size, with a zero now and then, which protobuf leaves out."""
    sizes = 10.0 ** random.integers(-30, 30, shape) * (random.random(shape) > 0.2)
    return (random.normal(size=shape) * sizes).astype(np.float32)


def random_sensor(random, count):
    """What each agent sees, channels last, and how package 4.0.1 sends that."""
    shape = random.integers(1, 6, random.integers(1, 4)).tolist()
    if len(shape) < 3:
        seen = floats(random, count, *shape)
        return seen, [raw(each, shape) for each in seen]
    height, width, channels = shape
    declared = [channels, height, width]
    if random.random() < 0.5:
        seen = floats(random, count, *shape)
        return seen, [raw(each.transpose(2, 0, 1), declared) for each in seen]
    planes = random.integers(256, size=(count, height, width, 6), dtype=np.uint8)
    order = random.permutation(6)[:channels].tolist()
    mapping = [order.index(plane) if plane in order else -1 for plane in range(6)]
    seen = planes[..., order] / np.float32(255)
    return seen, [pngs(each, declared, mapping=mapping) for each in planes]


@pytest.mark.parametrize("seed", SEEDS)
def test_columns_and_actions_agree_with_each_agents_own(seed):
    random = np.random.default_rng(seed)
    count, continuous = int(random.integers(1, 20)), int(random.choice([0, 1, 7, 40]))
    branches = random.choice([1, 3, 128, 300], random.integers(int(not continuous), 4)).tolist()
    sensors = [random_sensor(random, count) for _ in range(random.integers(1, 4))]
    ids, groups = random.integers(-(2**31), 2**31, count), random.integers(3, size=count)
    rewards, shared = floats(random, 2, count)
    done, interrupted = random.random((2, count)) < 0.3
    forbidden = random.random((count, sum(branches))) < 0.3
    entries = [
        agent(
            int(ids[i]),
            *(sent[i] for _, sent in sensors),
            reward=rewards[i],
            done=bool(done[i]),
            interrupted=bool(interrupted[i]),
            forbidden=forbidden[i],
            group=(int(groups[i]), shared[i]),
        )
        for i in range(count)
    ]

    connection = Connection(RunSettings(), 0, NO_CHANNELS)
    exchange(connection, {2: {2: "1.5.0", 7: "4.0.1"}})
    exchange(connection, None)
    announcement = {5: [action_spec(continuous, branches) | {7: "Any?team=2"}]}
    step = {2: [{1: "Any?team=2", 2: {1: entries}}]}
    parsed = exchange(connection, {1: step, 2: announcement}).steps

    assert [steps.done for steps in parsed] == sorted(set(done.tolist()), reverse=True)
    for steps in parsed:
        rows = done == steps.done
        for column, (seen, _) in zip(steps.observations, sensors, strict=True):
            np.testing.assert_array_equal(as_floats(column), seen[rows])
        np.testing.assert_equal(
            (steps.ids, steps.rewards, steps.interrupted, steps.allowed, steps.group_rewards),
            [c[rows] for c in (ids % 2**32 + OFFSET, rewards, interrupted, ~forbidden, shared)],
        )
        assert steps.group_ids.tolist() == [g and g + OFFSET for g in groups[rows].tolist()]

    picks = (random.random((count, len(branches))) * branches).astype(np.int32)
    actions = Actions(floats(random, count, continuous), picks)
    rl_input = fields.inner(reply_of(connection, {parsed[0].brain: actions}), 1)
    received = fields.decode(fields.pairs(rl_input, 1, b"")["Any?team=2"])[1]
    for entry, pushes, choices in zip(map(fields.decode, received), *actions, strict=True):
        assert fields.unpack_floats(entry, 6) == pushes.tolist()
        assert fields.unpack_ints(entry, 7) == choices.tolist()
        assert fields.unpack_floats(entry, 1) == [*pushes.tolist(), *choices.tolist()]


@pytest.mark.parametrize("seed", SEEDS)
def test_api4_episodes_agree_with_following_each_agent_alone(seed):
    random = np.random.default_rng(seed)
    size, stack, is_discrete = *random.integers(1, 5, 2).tolist(), seed % 2
    brain = api4_player.brain("Any", vector=size, stack=stack, states=size * is_discrete)
    connection = Api4Connection(RunSettings(), 0)
    exchange(connection, api4_player.hello([brain]))
    exchange(connection, None)

    last_seen = {}
    for _ in range(10):
        entries, expected = [], {True: [], False: []}
        for id_ in (random.permutation(8)[: random.integers(1, 8)] - 4).tolist():
            states = random.integers(size, size=stack)
            sent = states if is_discrete else floats(random, size * stack)
            seen = (np.eye(size)[states].ravel() if is_discrete else sent).tolist()
            reward, (done, late) = floats(random, 1).item(), (random.random(2) < 0.2).tolist()
            entries.append(api4_player.entry(id_, sent, (), reward, done, late))
            key, is_known = id_ % 2**32 + OFFSET, id_ in last_seen
            if is_known and (done or late):
                expected[True].append((key, last_seen[id_], reward, late))
            expected[False].append((key, seen, reward * (is_known and not (done or late)), False))
            last_seen[id_] = seen

        found = {True: [], False: []}
        for steps in exchange(connection, api4_player.step({"Any": entries})).steps:
            columns = (steps.ids, *steps.observations, steps.rewards, steps.interrupted)
            found[steps.done] += zip(*(column.tolist() for column in columns), strict=True)
        assert found == expected


@pytest.mark.parametrize("seed", SEEDS)
def test_stats_are_found_among_other_frames_and_any_cut_is_noticed(seed):
    random = np.random.default_rng(seed)
    channels = SideChannels(RunSettings().engine_settings, NO_CHANNELS)
    data, ends, sent = b"", {0}, []
    for value in floats(random, 6).tolist():
        key, how = "k" * random.integers(3), int(random.integers(4))
        if random.random() < 0.3:
            data += frame(random.bytes(16).hex(), random.bytes(random.integers(30)))
        else:
            data += frame(STATS, text(key) + struct.pack("<fi", value, how))
            sent.append((key, value, how))
        ends.add(len(data))

    received = [(key, value, how.value) for key, value, how in channels.receive(data)]
    assert sorted(received, key=lambda stat: stat[0]) == sorted(sent, key=lambda stat: stat[0])
    for cut in set(range(len(data))) - ends:
        with pytest.raises(UserError):
            channels.receive(data[:cut])
