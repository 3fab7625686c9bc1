import numpy as np
import pytest

from brainforge.models.columns import Choices, Inputs
from brainforge.trainers.data.replay_buffer import ReplayBuffer
from brainforge.trainers.data.rollout_buffer import Decisions, RolloutBuffer
from support.specs import make_brain, make_steps, sensor

BRAIN = make_brain([sensor(1)])
EXAMPLE = Inputs((np.zeros(0),), np.zeros(0), {})


def filled(replay, turns, episode_length=10):
    """Agent a sees 1000 a + turn, does and earns that too. A block is handed over every 3 turns."""
    rollouts = RolloutBuffer(10)
    for turn in range(turns):
        seen = np.float32([[turn], [1000 + turn]])
        done = turn % (episode_length + 1) == episode_length
        steps = make_steps(BRAIN, [0, 1], [seen], seen[:, 0] - 1, done)
        choices = Choices(seen, np.zeros((2, 0), np.int32))
        rollouts.add(steps, Decisions(Inputs((seen,), steps.allowed, {}), choices, seen), turn)
        if turn % 3 == 2:
            replay.add(rollouts.take_block())
    return replay


def sequences(replay, length):
    """Each distinct sequence of observations, after checking what goes with it."""
    batch = replay.gather(replay.draw((1, 500), np.random.default_rng(0)))
    seen, is_step = (
        batch.inputs.observations[0].reshape(-1, 500),
        batch.is_step.reshape(-1, 500) > 0,
    )
    for column in (batch.choices.continuous, batch.rewards):
        assert (column.reshape(length, 500) == seen[:-1])[is_step].all()
    assert (batch.terminal.reshape(length, 500) == (seen[1:] % 1000 % 11 == 10))[is_step].all()
    return sorted({tuple(seen[: 1 + is_step[:, i].sum(), i]) for i in range(500)})


def test_the_ring_holds_the_newest_steps_each_once():
    replay = filled(ReplayBuffer(capacity=12, length=1), turns=15)
    # Turns 9 to 14 are left. Turn 10 ends an episode, and turn 14 has no outcome yet.
    expected = [(agent + t, agent + t + 1) for agent in (0, 1000) for t in (9, 11, 12, 13)]
    assert sequences(replay, 1) == expected


def test_sequences_run_across_blocks_and_stop_with_their_episode():
    found = sequences(filled(ReplayBuffer(capacity=100, length=4), turns=12), 4)
    assert found[:3] == [(0, 1, 2, 3, 4), (4, 5, 6, 7, 8), (8, 9, 10)]
    assert len(found) == 6


def test_a_ring_with_no_whole_step_gives_nothing():
    assert filled(ReplayBuffer(2, 1), turns=3).draw((1, 4), np.random.default_rng(0)) is None


@pytest.mark.parametrize(("capacity", "same_as"), [(12, 12), (50, 12), (8, 8)])
def test_a_saved_ring_loads_into_any_capacity(capacity, same_as):
    loaded = ReplayBuffer(capacity, 1)
    loaded.restore(filled(ReplayBuffer(12, 1), turns=15).state(), EXAMPLE)
    assert sequences(loaded, 1) == sequences(filled(ReplayBuffer(same_as, 1), turns=15), 1)
