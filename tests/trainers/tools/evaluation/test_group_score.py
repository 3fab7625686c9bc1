"""The best model, a sweep, the report, `evaluate` and a curriculum agree on a group's score."""

from pathlib import Path

import numpy as np
import pytest

from brainforge.config.settings import RunSettings
from brainforge.trainers.callbacks import EndedEpisodes
from brainforge.trainers.data.episodes import EpisodeTracker, join_rows
from brainforge.trainers.data.rollout_buffer import RolloutBuffer
from brainforge.trainers.learning.best_model import BestModelTracker
from brainforge.trainers.learning.curriculum import Curriculum
from brainforge.trainers.metrics.stats import Stats
from brainforge.trainers.tools.evaluation.scores import score
from brainforge.trainers.tools.report.findings import outcome
from brainforge.trainers.tools.report.runs import Curve
from brainforge.trainers.tools.sweep.trial import Scorer
from support.puppet import agent
from support.scripted import train
from support.specs import in_group, make_brain, make_steps


def test_a_group_s_episode_counts_once_however_many_members_are_left():
    brain, tracker, ended = make_brain(), EpisodeTracker(), []
    best_model = BestModelTracker(100, RolloutBuffer(1), Curriculum(RunSettings()), step=0)
    scorer, stats = Scorer(RunSettings(), None, max), Stats()

    turns = [  # agents, whether they end, their reward, and their group's
        *(([1, 2, 3], False, 0, 0), ([1, 2], True, 1, 0), ([3], True, 4, 8)),
        *(([1, 2, 3], False, 0, 0), ([1, 2, 3], True, 0, 2)),
    ]
    for turn, (ids, done, own, shared) in enumerate(turns):
        if episodes := tracker.add(in_group(make_steps(brain, ids, [], own, done), 7, shared)):
            agents, groups = episodes
            ended.append(groups)
            best_model.add_episodes(episodes)
            stats.add_episodes(episodes)
            scorer.on_episodes(EndedEpisodes("A", turn, *agents[:3], groups.returns))
    curves = {
        tag: Curve(*np.array([[1], [1], [mean]])) for tag, mean in stats.take_summary()[0].items()
    }

    # The agents earn (1 + 1 + 4 + 0 + 0 + 0) / 6 = 1, and the groups (8 + 2) / 2 = 5.
    assert [
        best_model.update(6, None, is_last=True).reward,
        scorer.score,
        outcome(curves)["final_reward"],
        score(Path("model"), join_rows(ended), False).total_reward,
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
