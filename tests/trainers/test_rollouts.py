import numpy as np

from brainforge.trainers.algorithms.rollouts import generalized_advantages, shuffled_minibatches
from brainforge.trainers.experience import NO_ROW, cut_links, sum_along_links


def test_advantages_on_paper():
    rewards, values = np.float32([[1], [9], [2]]), np.float32([[2], [0], [4]])
    next_values = np.float32([[4], [0], [8]])
    links = np.array([2, NO_ROW, NO_ROW])
    # δ = 1 + 4 / 2 - 2 = 1, then 2 + 8 / 2 - 4 = 2. A = 1 + 2 / 4. Row 1 is another agent's.
    advantages = generalized_advantages(rewards, values, next_values, links, np.float32([0.5]), 0.5)
    assert advantages.tolist() == [[1.5], [9], [2]]


def test_doubling_agrees_with_a_plain_backward_loop():
    random = np.random.default_rng(0)
    values, agents = random.normal(size=500), random.integers(4, size=500)
    links, expected, later = np.full(500, NO_ROW), values.copy(), {}
    for row in reversed(range(500)):
        if agents[row] in later:
            links[row] = later[agents[row]]
            expected[row] += 0.9 * expected[links[row]]
        later[agents[row]] = row
    np.testing.assert_allclose(sum_along_links(values, 0.9, links), expected)


def test_chains_are_cut_at_the_given_length():
    assert cut_links(np.array([1, 2, 3, 4, NO_ROW]), 2).tolist() == [1, NO_ROW, 3, NO_ROW, NO_ROW]


def test_each_epoch_shuffles_and_drops_its_remainder():
    steps, links = np.arange(10), np.full(10, NO_ROW)
    rows = shuffled_minibatches(steps, links, 1, 4, 3, np.random.default_rng(0))
    assert rows.shape == (6, 4)
    assert [len(set(epoch)) for epoch in rows.reshape(3, 8)] == [8, 8, 8]
    assert not np.array_equal(rows[:2], rows[2:4])


def test_sequences_keep_to_one_episode_and_are_padded():
    links = np.array([2, 3, 4, NO_ROW, 5, NO_ROW])  # the episodes 0 2 4 5 and 1 3
    (rows,) = shuffled_minibatches(np.arange(6), links, 3, 10, 1, np.random.default_rng(0))
    assert sorted(rows.reshape(3, 3).T.tolist()) == [[0, 2, 4], [1, 3, -1], [5, -1, -1]]
