"""What an episode, a group's episode and a match are, and what they add up to."""

import numpy as np
import pytest

from brainforge.trainers.data.episodes import EpisodeTracker
from brainforge.trainers.data.returns import ReturnTotals
from brainforge.unity_envs.pool import Turn
from brainforge.unity_envs.steps import PLAYER_SHIFT
from support.specs import in_group, make_brain, make_steps

BRAIN = make_brain()


def steps(ids, own=0.0, done=False, group=0, shared=0.0, interrupted=False):
    return in_group(make_steps(BRAIN, ids, [], own, done, interrupted), group, shared)


def play_turn(tracker, *entries, **lost):
    """Returns the episodes of the first entry."""
    episodes = [tracker.add(entry) for entry in entries]
    tracker.end_turn(Turn(list(entries), **lost))
    return episodes[0] if episodes else None


def test_an_episode_holds_every_reward_from_its_first_decision_to_its_end():
    tracker = EpisodeTracker()
    tracker.add(steps([7, 8], own=[5, 0]))
    tracker.add(steps([7], own=1))
    agents, groups = tracker.add(steps([8, 7], own=[-4, 2], done=True))
    assert (agents.rewards.tolist(), agents.lengths.tolist()) == ([-4, 5 + 1 + 2], [1, 2])
    assert (groups.mean_rewards.tolist(), groups.results.tolist()) == ([-4, 8], [-1, 1])
    tracker.add(steps([7]))
    assert tracker.add(steps([7], own=3, done=True)).agents.rewards.tolist() == [3]


def test_an_agent_that_ends_before_deciding_or_sent_nan_has_no_episode():
    tracker = EpisodeTracker()
    tracker.add(steps([1, 2]), invalid=np.array([True, False]))
    episodes = tracker.add(steps([1, 2, 3], own=[10, 20, 30], done=True))
    assert episodes.agents.rewards.tolist() == episodes.groups.mean_rewards.tolist() == [20]


def test_a_group_has_one_episode_and_one_result_however_its_members_leave():
    tracker = EpisodeTracker()
    tracker.add(steps([1, 2, 3], group=7))
    early = tracker.add(steps([1], own=-3, done=True, shared=1))
    assert (len(early.agents.rewards), len(early.groups.ids)) == (1, 0)
    tracker.add(steps([2, 3, 4], group=7, shared=[1, 1, 0]))  # 4 takes the place of 1.
    groups = tracker.add(steps([4, 3, 2], own=[1, 0, 0], done=True, shared=3)).groups
    # The members earn (-3 + 1 + 0 + 0) / 4. Only 2 and 3 saw the group's whole 1 + 3.
    summary = groups.ids, groups.mean_rewards, groups.returns, groups.lengths, groups.results
    assert np.ravel(summary).tolist() == [7, -0.5, 4, 2, 1]
    assert tracker.open_groups(BRAIN.key) == []


def test_a_group_s_return_outlives_all_of_its_first_members():
    tracker = EpisodeTracker()
    tracker.add(steps([1], group=7))
    tracker.add(steps([1], group=7, shared=2))
    tracker.add(steps([1, 2], group=7, shared=[1, 0]))
    tracker.add(steps([1], done=True))
    groups = tracker.add(steps([2], done=True, shared=4)).groups
    assert (groups.returns.tolist(), groups.lengths.tolist()) == ([2 + 1 + 4], [3])


@pytest.mark.parametrize(("own", "shared"), [(1, -0.001), (-0.1, 1), (-1, 1), ([0, 1], -0.001)])
def test_a_penalty_beside_the_prize_does_not_lose_a_match(own, shared):
    tracker = EpisodeTracker()
    tracker.add(steps([1, 2], group=7))
    ended = tracker.add(steps([1, 2], own=own, done=True, shared=shared))
    assert ended.groups.results.tolist() == [1]


def test_an_interrupted_match_has_no_winner():
    tracker = EpisodeTracker()
    tracker.add(steps([1]))
    groups = tracker.add(steps([1], own=1, done=True, interrupted=True)).groups
    assert (groups.results.tolist(), groups.interrupted.tolist()) == ([0], [True])


def test_a_group_whose_members_never_end_together_is_cut_at_the_longest_length():
    tracker, cut = EpisodeTracker(max_length=6), []
    for turn in range(7):
        if turn:
            assert not len(tracker.add(steps([turn % 2], own=1, done=True)).groups.ids)
        cut.append(tracker.add(steps([0, 1], group=7)))
    assert cut[:-1] == [None] * 6
    assert (cut[-1].groups.lengths.tolist(), cut[-1].groups.was_cut.tolist()) == ([6], [True])


@pytest.mark.parametrize("lost", [{"abandoned": [1]}, {"vanished": [(1 << PLAYER_SHIFT) + 2]}])
def test_nothing_is_kept_of_a_lost_group(lost):
    tracker, first = EpisodeTracker(), 1 << PLAYER_SHIFT
    play_turn(tracker, steps([0]), steps([first + 1, first + 2], group=7))
    play_turn(tracker, steps([first + 1], own=100, done=True))
    assert tracker.end_turn(Turn(**lost)).tolist() == [first + 2]
    assert tracker.open_groups(BRAIN.key) == [~0]
    play_turn(tracker, steps([first + 2], group=7))
    assert play_turn(tracker, steps([first + 2], done=True)).groups.mean_rewards.tolist() == [0]


def test_an_episode_belongs_to_the_lesson_that_its_player_had_when_it_began():
    tracker, lessons = EpisodeTracker(), []
    play_turn(tracker, steps([1]))
    tracker.lesson = 1
    for _ in range(3):
        episodes = play_turn(tracker, steps([1], done=True), steps([1]))
        lessons += episodes.agents.lessons.tolist()
    # The second began before the player had been sent the new lesson.
    assert lessons == [0, 0, 1]
    assert [len(episodes.of_lesson(n).groups.ids) for n in (1, 2)] == [1, 0]


def test_totals_give_the_score_of_any_stretch_of_episodes():
    first = ReturnTotals().plus(np.array([1.0, 2.0, 3.0]), np.array([10.0]))
    second = first.plus(np.array([6.0]), np.array([20.0]))
    assert second.score_since(ReturnTotals()) == (1 + 2 + 3 + 6) / 4 + (10 + 20) / 2
    assert second.score_since(first) == 6 + 20
