from types import SimpleNamespace

import numpy as np

from brainforge.trainers.data.experience import NO_ROW
from brainforge.trainers.data.sequences import (
    packed_sequences,
    restarts,
    shuffled_minibatches,
    step_links,
)
from support.learners import Harness
from support.specs import make_behavior, shake


def sequences(*episodes, length):
    """Each episode is its number of steps, and whether it ended before the block did."""
    next_row, done = [], []
    for steps, has_ended in episodes:
        next_row += [*range(len(next_row) + 1, len(next_row) + steps + 1), NO_ROW]
        done += [False] * steps + [has_ended]
    next_row = np.array(next_row)
    block = SimpleNamespace(
        next_row=next_row, done=np.array(done), steps=np.flatnonzero(next_row != NO_ROW)
    )
    return packed_sequences(block, step_links(next_row), length).tolist()


def test_sequences_keep_to_one_episode_and_are_padded():
    assert sequences((4, True), (2, True), length=3) == [[0, 1, 2], [3, -1, -1], [5, 6, -1]]


def test_what_the_block_cut_short_fills_the_padding():
    assert sequences((1, True), (4, False), length=3) == [[0, 5, -1], [2, 3, 4]]
    assert sequences((2, True), (2, False), (1, False), length=3) == [[0, 1, 3], [4, 6, -1]]
    assert sequences((1, False), (2, False), length=3) == [[0, 2, 3]]


def test_memory_restarts_wherever_a_row_does_not_follow():
    next_row = np.array([1, 2, NO_ROW, 4, 5, NO_ROW, 7, NO_ROW])
    rows = np.array([[0, 6, 1, 3, 4, 4]])  # time-major: 0 1 4 and 6 3 4
    assert restarts(rows, next_row, 3).tolist() == [[True, True, False, True, True, False]]


def test_each_epoch_shuffles_and_drops_its_remainder():
    rows = shuffled_minibatches(np.arange(10)[:, np.newaxis], 4, 3, np.random.default_rng(0))
    assert rows.shape == (6, 4)
    assert [len(set(epoch)) for epoch in rows.reshape(3, 8)] == [8, 8, 8]
    assert not np.array_equal(rows[:2], rows[2:4])


def test_minibatches_are_time_major():
    (rows,) = shuffled_minibatches(np.arange(6).reshape(2, 3), 7, 1, np.random.default_rng(0))
    assert sorted(rows.reshape(3, 2).T.tolist()) == [[0, 1, 2], [3, 4, 5]]


def test_an_update_replays_each_step_with_the_memory_that_it_was_played_with():
    # The actor cannot move, so its log-probabilities differ only if a memory has gone astray.
    memory = {"memory_size": 8, "sequence_length": 8}
    learner = Harness(make_behavior(network={"memory": memory}, learning_rate=1e-12, num_epoch=1))
    shake(learner.algorithm.actor, scale=2)
    block = learner.play(episodes=4, length=3)
    # Every other agent's episodes are as if the block had cut them short.
    done = block.done & (block.agents % 2 == 0)
    figures = learner.learn(block._replace(done=done, terminal=done))
    assert figures["Policy/Approximate KL"] < 1e-9
    assert learner.weights()["adam/iteration"] == 4  # 8 sequences, which hold the 8 others
