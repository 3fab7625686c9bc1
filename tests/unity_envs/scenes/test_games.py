"""The team game needs teamwork, the duel is fair, and the labyrinth defeats chance."""

import numpy as np
import pytest

from brainforge.unity_envs.scenes.academy import Academy
from brainforge.unity_envs.scenes.tasks import MOVES
from brainforge.unity_envs.scenes.tasks.duel import Duel
from brainforge.unity_envs.scenes.tasks.escape import Escape
from brainforge.unity_envs.scenes.tasks.labyrinth import FLOOR, GOAL, START, Labyrinth, leads_to
from brainforge.unity_envs.steps import Actions


def choose(choices):
    return Actions(np.zeros((len(choices), 0)), np.asarray(choices)[:, None])


def escape_score(policy):
    """The mean return of every group's first match."""
    scene = Escape(Academy(seed=0), 3000)
    decisions = scene.reset()
    returns, playing = np.zeros(1000), np.ones(1000, bool)
    for _ in range(scene.step_limit):
        *terminals, decisions = scene.step(choose(policy(decisions.observations[0])))
        earned = np.zeros(1000)
        for entries in (decisions, *terminals):
            earned[entries.ids // 3] = entries.group_rewards
            assert not entries.rewards.any()
        returns += earned * playing
        playing &= scene.ages[::3] > 0
    assert not playing.any()
    return returns.mean()


def follow(ways):
    return (ways @ MOVES.T).argmax(axis=1)


def test_a_group_escapes_only_if_a_member_takes_the_trap():
    random = np.random.default_rng(0)
    teamwork = escape_score(lambda seen: follow(np.where(seen[:, 4:], seen[:, 2:4], seen[:, :2])))
    assert teamwork == pytest.approx(0.93, abs=0.01)
    assert escape_score(lambda seen: follow(-seen[:, :2])) == pytest.approx(-0.2, abs=0.01)
    chance = escape_score(lambda seen: random.integers(4, size=len(seen)))
    assert chance == pytest.approx(-0.07, abs=0.03)


def duel_scores(first, second):
    """Each bout's result for both teams [2, bouts]."""
    scene = Duel(Academy(seed=0), 2000)
    decisions, results = scene.reset(), []
    for _ in range(scene.step_limit):
        ours, theirs = np.split(decisions.observations[0], 2)
        pushes = np.vstack([first(ours), second(theirs)])
        *terminals, decisions = scene.step(Actions(pushes, np.zeros((2000, 0))))
        for entries in terminals:
            assert not entries.interrupted.any()
            results.append(entries.rewards.reshape(2, -1))
    return np.hstack(results)


def hold_the_centre(seen):
    return -10 * seen[:, :2] - 20 * seen[:, 2:4]


def test_the_duel_is_zero_sum_and_won_by_skill_from_either_side():
    random = np.random.default_rng(0)

    def stumble(seen):
        return random.uniform(-1, 1, (len(seen), 2))

    results = duel_scores(hold_the_centre, stumble)
    assert not results.sum(axis=0).any()
    assert results[0].mean() > 0.95
    assert duel_scores(stumble, hold_the_centre)[1].mean() > 0.95
    assert duel_scores(stumble, stumble)[0].mean() == pytest.approx(0, abs=0.07)


def test_wrestlers_push_each_other():
    scene = Duel(Academy(), 2)
    scene.reset()
    scene.position[:] = [[0, 0], [0.1, 0]]
    scene.step(Actions(np.zeros((2, 2)), np.zeros((2, 0))))
    # They overlap by 0.3 - 0.1, of which each gains half as velocity.
    np.testing.assert_allclose(scene.velocity, [[-0.1, 0], [0.1, 0]])


def test_the_shortest_way_through_the_labyrinth_pays_only_at_its_end():
    steps_left = np.full(len(FLOOR), np.inf)
    for _ in FLOOR:
        steps_left[GOAL] = 0
        steps_left = 1 + steps_left[leads_to()].min(axis=1)
    steps_left[GOAL] = 0
    best_moves = steps_left[leads_to()].argmin(axis=1)

    scene = Labyrinth(Academy(), 1)
    entries, rewards = scene.reset(), []
    while not entries.done:
        entries = scene.step(choose(best_moves[entries.observations[0].argmax(axis=1)]))[0]
        rewards += entries.rewards.tolist()
    assert rewards == [0] * 29 + [1]


def test_a_random_walk_finds_the_labyrinths_goal_less_than_once_in_a_million_episodes():
    chance = np.zeros(len(FLOOR))  # Of arriving from each place, in the steps so far.
    for _ in range(Labyrinth.step_limit):
        chance[GOAL] = 1
        chance = chance[leads_to()].mean(axis=1)
    assert 0 < chance[START] < 1e-6
