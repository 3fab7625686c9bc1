import itertools

import numpy as np
import pytest

from brainforge.models.columns import Choices, Inputs
from brainforge.trainers.data.replay_buffer import ReplayBuffer
from brainforge.trainers.data.rollout_buffer import Decisions, RolloutBuffer
from brainforge.unity_envs.steps import PLAYER_SHIFT
from support.specs import make_brain, make_steps, sensor

BRAIN = make_brain([sensor(1)])


def record(buffer, seen, dtype=np.float32, **options):
    """`seen` maps agent ids to observations. An agent's action is ten times what it sees."""
    column = np.array([[value] for value in seen.values()], dtype)
    steps = make_steps(BRAIN, list(seen), [column], **options)
    action = 10 * column.astype(np.float32)
    choices = Choices(action, np.zeros((len(seen), 0), np.int32))
    buffer.add(steps, Decisions(Inputs((column,), steps.allowed, {}), choices, action), 0)


def transitions(block):
    """Observation, action, reward, next observation and whether that is terminal."""
    seen = block.inputs.observations[0][:, 0]
    return sorted(
        (seen[i], block.choices.continuous[i, 0], block.rewards[i], seen[j], block.terminal[j])
        for i, j in zip(block.steps, block.next_row[block.steps], strict=True)
    )


def test_rewards_go_to_the_action_before_them_for_agents_in_any_order():
    buffer = RolloutBuffer(2)
    record(buffer, {7: 1, 8: 2}, rewards=[99, 99])  # earned by no action
    record(buffer, {8: 3}, rewards=[0.5])
    record(buffer, {9: 4, 8: 5, 7: 6}, rewards=[99, 1.5, 2.5])
    assert buffer.pending_steps == 3
    assert transitions(buffer.take_block()) == [
        (1, 10, 2.5, 6, False),
        (2, 20, 0.5, 3, False),
        (3, 30, 1.5, 5, False),
    ]


@pytest.mark.parametrize("interrupted", [False, True])
def test_an_episode_ends_at_its_own_last_observation(interrupted):
    buffer = RolloutBuffer(10)
    record(buffer, {7: 1})
    record(buffer, {7: 2}, rewards=1)
    record(buffer, {7: 3}, rewards=2, done=True, interrupted=interrupted)
    record(buffer, {7: 4})
    assert transitions(buffer.take_block())[1:] == [(2, 20, 2, 3, not interrupted)]


def test_no_step_is_lost_or_repeated_between_blocks():
    buffer = RolloutBuffer(10)
    record(buffer, {7: 1, 8: 2})
    record(buffer, {7: 3}, rewards=1)
    first = buffer.take_block()
    record(buffer, {7: 4, 8: 5}, rewards=[2, 4], done=True)
    assert transitions(first) == [(1, 10, 1, 3, False)]
    assert transitions(buffer.take_block()) == [(2, 20, 4, 5, True), (3, 30, 2, 4, True)]
    assert buffer.taken_steps == 3


def test_an_agent_that_ends_before_deciding_has_no_step():
    buffer = RolloutBuffer(10)
    record(buffer, {7: 1}, rewards=5, done=True)
    assert transitions(buffer.take_block()) == []


def test_a_lost_players_episodes_are_cut_and_the_others_go_on():
    buffer, other = RolloutBuffer(10), 1 << PLAYER_SHIFT
    record(buffer, {0: 1, other: 2})
    record(buffer, {0: 3, other: 4})
    buffer.forget(np.array([other]))
    assert transitions(buffer.take_block()) == [(1, 10, 0, 3, False), (2, 20, 0, 4, False)]
    record(buffer, {0: 5})
    assert buffer.take_block().inputs.observations[0].ravel().tolist() == [3, 5]


def test_bytes_stay_bytes_until_floats_arrive():
    buffer = RolloutBuffer(10)
    record(buffer, {7: 51}, np.uint8)
    assert buffer.take_block().inputs.observations[0].dtype == np.uint8
    record(buffer, {7: 0.5})
    record(buffer, {7: 255}, np.uint8)
    np.testing.assert_allclose(buffer.take_block().inputs.observations[0], [[0.2], [0.5], [1]])


def test_blocks_from_several_buffers_join_as_if_one_had_seen_it_all():
    random = np.random.default_rng(0)
    whole, joined, sources = (
        RolloutBuffer(10),
        RolloutBuffer(10),
        [RolloutBuffer(10), RolloutBuffer(10)],
    )
    replays, seen = {whole: ReplayBuffer(1000, 1), joined: ReplayBuffer(1000, 1)}, itertools.count()

    rounds = [0, 1]

    def ship(source):
        joined.extend(source.take_block(), source.carried_from)

    for _ in range(6):
        for _ in range(40):
            number = random.integers(2)
            ids = (rounds[number] << PLAYER_SHIFT) + random.permutation(4)[: random.integers(1, 4)]
            entries = {id_: next(seen) for id_ in ids.tolist()}
            options = {"rewards": random.integers(9, size=len(ids)), "done": random.random() < 0.2}
            options["interrupted"] = options["done"] and random.random() < 0.5
            is_lost = random.random() < 0.05
            for buffer in (whole, sources[number]):
                record(buffer, entries, **options)
                if is_lost:
                    buffer.forget((rounds[number] << PLAYER_SHIFT) + np.arange(4))
            rounds[number] += 2 * is_lost
            if random.random() < 0.3:
                ship(sources[number])
        for source in sources:
            ship(source)
        counts = [
            (r.pending_steps, r.agents, r.unfinished_steps, r.steps_in_short_pieces(3))
            for r in (whole, joined)
        ]
        assert counts[0] == counts[1]
        blocks = {buffer: buffer.take_block() for buffer in replays}
        assert transitions(blocks[joined]) == transitions(blocks[whole]) != []
        for buffer, block in blocks.items():
            replays[buffer].add(block)
    assert len(replays[joined]) == len(replays[whole])
