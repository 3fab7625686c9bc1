"""The best model, a sweep, the report, `evaluate` and a curriculum agree on a group's score."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from brainforge.config.settings import BehaviorSettings, RunSettings
from brainforge.trainers.callbacks import EndedEpisodes
from brainforge.trainers.learning.best_model import BestModelTracker
from brainforge.trainers.metrics.stats import Stats
from brainforge.trainers.tools.evaluation.scores import score
from brainforge.trainers.tools.evaluation.tally import Tally
from brainforge.trainers.tools.report.curves import Curve
from brainforge.trainers.tools.report.findings import outcome
from brainforge.trainers.tools.sweep.score import Scorer
from support.learners import Harness
from support.puppet import agent
from support.scripted import train
from support.specs import DISCRETE, make_behavior, make_steps, sensor


def test_a_group_s_episode_counts_once_however_many_members_are_left():
    learner = Harness(make_behavior("poca"), DISCRETE, [sensor(1)])
    curriculum = SimpleNamespace(lessons={}, is_in_last_lessons=True)
    judge = BestModelTracker(BehaviorSettings(), learner.recorder, curriculum, 0, None)
    scorer, stats, tally = Scorer(RunSettings(), None, max), Stats(), Tally(2, 99, 0)

    turns = [  # agents, whether they end, their reward, and their group's
        *(([1, 2, 3], False, 0, 0), ([1, 2], True, 1, 0), ([3], True, 4, 8)),
        *(([1, 2, 3], False, 0, 0), ([1, 2, 3], True, 0, 2)),
    ]
    for turn, (ids, done, own, shared) in enumerate(turns):
        steps = make_steps(learner.brain, ids, [np.zeros((len(ids), 1), np.float32)], own, done)
        steps.group_ids[:], steps.group_rewards[:] = 7, shared
        decisions = learner.policy.finish(steps) if done else learner.policy.act(steps).decisions
        tally.add([steps])
        if ended := learner.recorder.add(steps, decisions, turn):
            judge.note(ended)
            stats.add_episodes(ended)
            scorer.on_episodes(EndedEpisodes("A", turn, *ended[:3], ended.group_returns))
    curves = {
        tag: Curve(*np.array([[1], [1], [mean]])) for tag, mean in stats.summarize()[0].items()
    }

    # The agents earn (1 + 1 + 4 + 0 + 0 + 0) / 6 = 1, and the groups (8 + 2) / 2 = 5.
    assert [
        judge.new_best(6, None, is_last=True).reward,
        scorer.score,
        outcome(curves)["final_reward"],
        score(Path("model"), tally.outcomes, False).total_reward,
    ] == pytest.approx([6] * 4)


def test_a_lesson_goes_by_each_group_s_return_once(tmp_path):
    def script(game):
        for early, late, shared in (([1, 2], [3], 8), ([], [1, 2, 3], 2)):
            game.ask({"Ball": [agent(i, group=(7, 0)) for i in (1, 2, 3)]})
            if early:
                game.ask({"Ball": [agent(i, done=True, group=(7, 0)) for i in early]})
            game.ask({"Ball": [agent(i, done=True, group=(7, shared)) for i in late]})

    criteria = {"measure": "group_reward", "min_lesson_length": 6, "signal_smoothing": False}
    lessons = [
        {"name": "Low", "value": 1, "completion_criteria": {"behavior": "Ball", **criteria}},
        {"name": "High", "value": 2},
    ]
    played = train(tmp_path, script, parameters={"wall": {"curriculum": lessons}})
    assert "the group_reward of Ball is 5," in played.out  # (8 + 2) / 2, and not (8 + 3 * 2) / 4
