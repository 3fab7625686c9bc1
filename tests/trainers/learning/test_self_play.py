from types import SimpleNamespace

import pytest

from brainforge.config.sections.behavior import SelfPlaySettings
from brainforge.trainers.acting.network_policy import NetworkPolicy
from brainforge.trainers.data.episodes import EpisodeTracker
from brainforge.trainers.learning import teams as teams_module
from brainforge.trainers.learning.self_play import SelfPlay, rating_change
from brainforge.trainers.learning.teams import Teams
from brainforge.trainers.metrics.stats import Stats
from support.puppet import agent
from support.scripted import latest, train
from support.specs import CONTINUOUS, in_group, make_brain, make_model, make_steps, play_episodes

BRAIN = make_brain(actions=CONTINUOUS)


def make_self_play(**settings):
    model = make_model(actions=CONTINUOUS, deterministic=True, normalize=True)
    actor = model.actor()
    return SelfPlay(SelfPlaySettings(**settings), NetworkPolicy(model, actor, 0), seed=0), actor


def mark(actor, number):
    """At a zero observation the actor now sends `number` / 30."""
    actor.head.mean.bias.assign([number / 10] * 2)


def mark_of(opponent):
    sent = opponent.policy.act(make_steps(BRAIN, [0])).actions.continuous
    return round(30 * sent[0, 0].item())


def ended(*last_rewards, interrupted=False, pairing=0):
    groups = play_episodes(last_rewards, interrupted).groups
    return groups._replace(pairings=groups.pairings + pairing)


def saved(state):
    return SimpleNamespace(state=state, arrays=state)


def test_elo_on_paper():
    # 400 points ahead, a win is expected 10 times in 11.
    assert rating_change(1600, 1200, 1) == pytest.approx(1 / 11)
    assert rating_change(1200, 1200, 0) == -0.5


@pytest.mark.parametrize(("ratio", "expected"), [(0, {3, 4}), (1, {5})])
def test_opponents_are_the_windows_snapshots_or_the_latest_policy(ratio, expected):
    self_play, actor = make_self_play(
        save_steps=10, window=2, play_against_latest_model_ratio=ratio
    )
    self_play.join(1)
    for number in range(1, 5):
        mark(actor, number)
        self_play.advance(11 * number)
    mark(actor, 5)
    self_play.advance(50)  # too soon for another snapshot
    met = set()
    for _ in range(12):
        self_play.swap()
        met.add(mark_of(self_play.opponents[1]))
    assert met == expected


def test_an_opponent_keeps_its_weights_and_normalizer_until_its_own_steps_bring_a_swap():
    self_play, actor = make_self_play(swap_steps=4, play_against_latest_model_ratio=1)
    self_play.join(1)
    opponent, marks = self_play.opponents[1], []
    mark(actor, 7)
    actor.body.encoder.senses.scalers[0].mean.assign([3.0] * 3)
    assert mark_of(opponent) == 0
    actor.body.encoder.senses.scalers[0].mean.assign([0.0] * 3)
    for turn in range(4):
        steps = make_steps(BRAIN, [1, 2])
        opponent.buffer.add(steps, opponent.policy.act(steps).decisions, turn)
        self_play.advance(0)
        marks.append(mark_of(opponent))
    assert marks == [0, 0, 0, 7]


def test_the_pool_and_its_ratings_survive_a_checkpoint():
    self_play, actor = make_self_play(save_steps=1)
    self_play.join(1)
    mark(actor, 3)
    self_play.rating.value += 100
    self_play.advance(5)
    resumed, _ = make_self_play(window=1, initial_elo=7, play_against_latest_model_ratio=0)
    resumed.restore(saved(self_play.state()))
    resumed.join(1)
    kept = {"elo": 1300, "ratings": [1300], "saved_at": 5, "team_changed_at": 0}
    assert resumed.state()["self_play"] == kept
    assert mark_of(resumed.opponents[1]) == 3


def test_only_whole_games_are_rated_and_the_opponent_loses_what_the_learner_gains():
    striker, goalie = (make_self_play(play_against_latest_model_ratio=0)[0] for _ in range(2))
    teams, stats = Teams(), Stats()
    teams.join(1, striker)
    teams.join(0, goalie)
    pairing = teams.update_pairing()
    for episodes in (ended(5, pairing=pairing), ended(-1, interrupted=True, pairing=pairing)):
        teams.add_matches(striker, episodes, stats)
    assert (striker.rating.value, goalie.opponents[0].rating.value) == (1200.5, 1199.5)
    teams.add_matches(striker, ended(0, -2, -2), stats)
    figures, _ = stats.take_summary()
    assert [figures[f"Self-play/{tag}"] for tag in ("Wins", "Draws", "Losses")] == [1, 1, 2]


@pytest.mark.parametrize("count", [2, 4])
def test_a_game_against_the_latest_self_changes_no_rating(count):
    self_play, teams = make_self_play(play_against_latest_model_ratio=1)[0], Teams()
    for team in range(count):
        teams.join(team, self_play)
    teams.add_matches(self_play, ended(1, 1, pairing=teams.update_pairing()), Stats())
    assert self_play.rating.value == pytest.approx(1200)


def test_a_match_counts_for_the_opponent_that_began_it():
    self_play = make_self_play(save_steps=1, play_against_latest_model_ratio=0)[0]
    teams = Teams()
    for team in (0, 1):
        teams.join(team, self_play)
    first = teams.update_pairing()
    self_play.advance(5)
    while teams.update_pairing() == first:
        self_play.swap()
    teams.add_matches(self_play, ended(1, pairing=first), Stats())
    assert self_play.state()["self_play"]["ratings"] == [1199.5, 1200]


@pytest.mark.parametrize(("resumed", "order"), [(None, [2, 5, 2]), (5, [5, 2, 5]), (9, [2, 5, 2])])
def test_teams_learn_in_turn_from_the_first_seen_or_the_one_resumed(resumed, order):
    self_play, teams = make_self_play(team_change=10)[0], Teams()
    teams.restore(saved({"learning_team": resumed}))
    for team in (2, 5):
        teams.join(team, self_play)
    learning = [teams.learning]
    for step in (10, 11, 21, 22):
        if self_play.is_team_change_due(step) and teams.change(unfinished={2, 5}):
            self_play.restart_team_count(step)
            learning.append(teams.learning)
    assert learning == order


@pytest.mark.parametrize(("theirs", "warnings"), [(0.1, 1), (-1, 0), (0, 0)])
def test_rewards_of_one_sign_for_both_teams_are_reported_once(theirs, warnings, monkeypatch):
    teams, said = Teams(), []
    monkeypatch.setattr(teams_module.logger, "warning", said.append)
    for _ in range(100):
        teams.add_matches(None, ended(1), Stats())
        teams.add_opponent_matches(ended(theirs))
    assert len(said) == warnings


def test_a_match_is_rated_once_however_many_members_are_left():
    self_play, teams, stats = make_self_play()[0], Teams(), Stats()
    tracker = EpisodeTracker()
    for survivors, reward in (([1, 2, 3], 1), ([3], -1)):
        tracker.add(in_group(make_steps(BRAIN, [1, 2, 3]), 7))
        for ids, shared in ((sorted({1, 2, 3} - {*survivors}), 0), (survivors, reward)):
            ended = tracker.add(in_group(make_steps(BRAIN, ids, [], done=True), 7, shared))
            teams.add_matches(self_play, ended.groups, stats)
    figures, _ = stats.take_summary()
    assert [figures[f"Self-play/{tag}"] for tag in ("Wins", "Draws", "Losses")] == [1, 0, 1]


def test_both_teams_learn_when_one_has_two_behaviours(tmp_path):
    brains = ("Striker?team=0", "Goalie?team=0", "Rival?team=1")

    def script(game):
        for turn in range(2000):
            ends = [[agent(i, done=True, reward=1 - i)] * (turn % 4 == 3) for i in range(3)]
            game.ask({brain: [*ends[i], agent(i)] for i, brain in enumerate(brains)})

    outcome = train(tmp_path, script, max_steps=300, self_play={"team_change": 100})
    assert outcome.code == 0
    assert all(latest(tmp_path, name).step > 300 for name in ("Striker", "Goalie", "Rival"))
