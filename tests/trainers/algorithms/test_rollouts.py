import numpy as np

from brainforge.trainers.algorithms.advantages import generalized_advantages
from brainforge.trainers.data.experience import NO_ROW, sum_along_links
from brainforge.trainers.data.sequences import cut_links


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
