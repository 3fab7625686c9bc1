"""Training, `evaluate` and `report` agree with what random games say that they paid out."""

import json
from collections import Counter
from statistics import fmean

import pytest

from support.cli import call, read_board
from support.ledger_game import LedgerGame
from support.scripted import play, train

TURNS, SUMMARY_FREQ, LESSON_LENGTH, EPISODES = 160, 50, 7, 12
SELF_PLAY = {"swap_steps": 40, "save_steps": 60, "team_change": 10**6}
SEEDS = [seed if seed < 3 else pytest.param(seed, marks=pytest.mark.slow) for seed in range(12)]


def curriculum():
    """Each lesson ends once enough episodes of Alpha have both begun and ended in it."""
    criteria = {"behavior": "Alpha", "measure": "reward", "threshold": -1000}
    criteria |= {"min_lesson_length": LESSON_LENGTH, "signal_smoothing": False}
    lessons = [{"name": f"L{n}", "value": n, "completion_criteria": criteria} for n in range(3)]
    return {"level": {"curriculum": [*lessons, {"name": "Last", "value": 3}]}}


def summaries(ledger, behavior, teams):
    """Yield the step of each summary, and the agents' and the groups' episodes that it covers."""
    steps = Counter(turn for b, team, turn in ledger.steps if b == behavior and team in teams)
    total = first = 0
    for turn in range(TURNS):
        before, total = total, total + steps[turn]
        if total // SUMMARY_FREQ > before // SUMMARY_FREQ:
            agents, groups = (
                [
                    e
                    for e in kind
                    if e[0] == behavior and e.team in teams and first <= e.turn <= turn
                ]
                for kind in (ledger.agents, ledger.groups)
            )
            yield total - total % SUMMARY_FREQ, agents, groups
            first = turn + 1


def mean_reward(entries):
    return fmean(entry.reward for entry in entries)


def check_curves(game, folder, behavior, teams, has_self_play):
    board = read_board(folder / "results" / "ppo" / behavior)
    expected = {}
    for step, agents, groups in summaries(game.ledger, behavior, teams):
        if agents:
            expected["Environment/Cumulative Reward", step] = mean_reward(agents)
            expected["Environment/Episode Length", step] = fmean(a.length - 1 for a in agents)
        if groups and game.group_sizes[behavior]:
            expected["Environment/Group Cumulative Reward", step] = mean_reward(groups)
        for tag, result in (("Wins", 1), ("Draws", 0), ("Losses", -1)):
            if agents and has_self_play:
                expected[f"Self-play/{tag}", step] = sum(g.result == result for g in groups)
    tags = {tag for tag, _ in expected}
    logged = {(tag, point.step): point.value for tag in tags for point in board.Scalars(tag)}
    assert len(expected) > 3 and logged == pytest.approx(expected, abs=1e-5)


def check_lessons(ledger, teams):
    expected = {}
    for lesson in range(3):
        own = [a for a in ledger.agents if (a.behavior, a.lesson) == ("Alpha", lesson)]
        turns = sorted(a.turn for a in own if a.team in teams)
        if len(turns) >= LESSON_LENGTH and turns[LESSON_LENGTH - 1] < TURNS - 1:
            expected[lesson + 1] = turns[LESSON_LENGTH - 1] + 1  # The reply has already gone.
    assert expected and ledger.lessons == expected


def check_report(game, folder, teams):
    [run] = json.loads(call(folder, "report", "ppo", "--json").out)["runs"].values()
    for behavior, size in game.group_sizes.items():
        parts = list(summaries(game.ledger, behavior, teams))
        agents, groups = ([part[kind] for part in parts if part[kind]][-1] for kind in (1, 2))
        row = run["behaviors"][behavior]
        final = mean_reward(agents) + (mean_reward(groups) if size else 0)
        assert row["final_reward"] == pytest.approx(final, abs=1e-5)
        assert row["steps"] == sum(b == behavior and t in teams for b, t, _ in game.ledger.steps)


def check_evaluation(game, folder):
    outcome = play(folder, game.script(), "evaluate", "ppo", "--episodes", EPISODES, "--json")
    scores = json.loads(outcome.out)["behaviors"]
    for behavior, size in game.group_sizes.items():
        share = EPISODES // sum(name == behavior for name, _ in game.places)
        agents, groups = (
            [entry for entry in kind if entry.behavior == behavior and entry.number < share]
            for kind in (game.ledger.agents, game.ledger.groups)
        )
        expected = {
            "episodes": EPISODES,
            "mean_reward": mean_reward(agents),
            "mean_group_reward": mean_reward(groups) if size else None,
            "mean_length": fmean(group.length for group in groups),
        }
        assert {key: scores[behavior][key] for key in expected} == pytest.approx(expected)


@pytest.mark.parametrize("seed", SEEDS)
def test_every_score_agrees_with_the_ledger(seed, tmp_path):
    game, has_self_play = LedgerGame(seed), seed % 2 == 1
    outcome = train(
        tmp_path,
        game.script(TURNS),
        parameters=curriculum(),
        summary_freq=SUMMARY_FREQ,
        self_play=SELF_PLAY if has_self_play else None,
    )
    assert outcome.code == 0, outcome.err
    teams = {0} if has_self_play else {0, 1}  # Only the team that learns is counted.
    for behavior in game.group_sizes:
        check_curves(game, tmp_path, behavior, teams, has_self_play)
    check_lessons(game.ledger, teams)
    check_report(game, tmp_path, teams)
    check_evaluation(game, tmp_path)
