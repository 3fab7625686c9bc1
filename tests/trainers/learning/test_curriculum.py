import pytest

from brainforge.config.errors import UserError
from brainforge.config.loading import load_settings
from brainforge.trainers.data.episodes import Episodes
from brainforge.trainers.learning.curriculum import Curriculum, Measures
from support.puppet import agent
from support.scripted import latest, train
from support.specs import play_episodes

START = {"A": Measures(progress=0.0, elo=1200.0)}


def settings_with(**criteria):
    lessons = [
        {"name": "Easy", "value": 1, "completion_criteria": {"behavior": "A", **criteria}},
        {"name": "Hard", "value": {"sampler_type": "uniform", "sampler_parameters": {}}},
    ]
    return load_settings(
        None,
        {
            "behaviors": {"A": {"self_play": {}}, "B": {}},
            "environment_parameters": {"gravity": 9, "wall": {"curriculum": lessons}},
            "env_settings": {"seed": 100},
        },
    )


def add(curriculum, behavior, rewards, group_returns=()):
    agents, groups = play_episodes(rewards)
    groups = groups._replace(returns=groups.returns + (group_returns or 0))
    curriculum.add_episodes(behavior, Episodes(agents, groups))


def make_curriculum(**criteria):
    return Curriculum(settings_with(**criteria))


def test_a_lesson_needs_its_episodes_and_the_mean_of_only_the_latest():
    curriculum = make_curriculum(
        threshold=2, min_lesson_length=2, signal_smoothing=False, require_reset=True
    )
    changes = []
    for reward in (9, -9, 2, 2, 3, 9, 9):
        add(curriculum, "B", [99])
        add(curriculum, "A", [reward])
        changes.append([met.require_reset for met in curriculum.advance(START)])
    assert changes == [[], [], [], [], [True], [], []]
    sampler = curriculum.samplers()["wall"]
    assert (sampler.sampler_type, sampler.seed) == ("uniform", 102)


def test_smoothing_takes_three_quarters_of_each_new_mean():
    curriculum = make_curriculum(threshold=7)
    add(curriculum, "A", [8])
    assert [len(curriculum.advance(START)) for _ in range(2)] == [0, 1]  # 6, then 7.5


@pytest.mark.parametrize(
    ("measure", "threshold", "reached"),
    [("progress", 0.5, Measures(0.6, 1200)), ("elo", 1300, Measures(0, 1301))],
)
def test_progress_and_rating_are_measures(measure, threshold, reached):
    curriculum = make_curriculum(measure=measure, threshold=threshold)
    assert [len(curriculum.advance(now)) for now in ({}, START, {"A": reached})] == [0, 0, 1]


def test_smoothing_does_not_flatter_negative_rewards():
    curriculum = make_curriculum(threshold=-100)
    add(curriculum, "A", [-130])
    assert not curriculum.advance(START)


def test_group_reward_is_a_measure_apart_from_the_agents_own():
    curriculum = make_curriculum(measure="group_reward", threshold=1)
    add(curriculum, "A", [50], [0])
    assert not curriculum.advance(START)
    add(curriculum, "A", [0], [2])
    assert curriculum.advance(START)


@pytest.mark.parametrize(
    ("criteria", "message"),
    [
        ({"behavior": "C"}, "'C' is not under 'behaviors'"),
        ({"behavior": "B", "measure": "elo"}, "no self_play"),
    ],
)
def test_a_lesson_that_could_never_end_is_refused(criteria, message):
    with pytest.raises(UserError, match=message):
        settings_with(**criteria)


def test_episodes_that_began_in_an_easy_lesson_do_not_pass_the_next(tmp_path):
    def script(game):
        """Eight agents begin in the first lesson, which pays 1, and end one after another."""
        game.ask({"Ball": [agent(i) for i in range(8)]})
        for i in range(8):
            game.ask({"Ball": [agent(i, reward=1.0, done=True)]})

    criteria = {"behavior": "Ball", "threshold": 0.5, "min_lesson_length": 2}
    lessons = [{"name": name, "value": 1, "completion_criteria": criteria} for name in "AB"]
    curriculum = {"curriculum": [*lessons, {"name": "C", "value": 1}]}
    assert train(tmp_path, script, parameters={"wall": curriculum}).code == 0
    assert latest(tmp_path).state["lessons"] == {"wall": 1}
