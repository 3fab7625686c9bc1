"""The benchmark times the right steps, on a task that pays only for skill."""

from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

from brainforge.unity_envs.scenes.academy import Academy
from brainforge.unity_envs.scenes.scene import Actions


@pytest.fixture(autouse=True)
def benchmarks_on_path(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")


def test_a_plan_changes_only_the_length_and_the_stated_overrides(tmp_path):
    (tmp_path / "ppo").mkdir()
    (tmp_path / "ppo/3DBall.yaml").write_text(
        "behaviors: {B: {time_horizon: 9, hyperparameters: {beta: 0.5, buffer_size: 1}}}"
    )
    plan = import_module("workloads").make_plan("crowd", tmp_path)
    assert plan.document["behaviors"]["B"] == {
        "time_horizon": 9,
        "hyperparameters": {"beta": 0.5, "batch_size": 1024, "buffer_size": 20480},
        "max_steps": 20.75 * 20480,
    }
    assert len(plan.timed_steps) == 10 * 20480


def test_speed_counts_only_the_timed_steps():
    # 5,000 agents. Steps 10,000 to 20,000 are exchanges 3 and 4, which take from 20 s to 24 s.
    seconds = np.array([7, 20, 21, 24, 99])
    rewards = np.arange(5).repeat(5000).reshape(5, 5000)
    result = import_module("measure").summarize(seconds, rewards, range(10_000, 20_000), 0)
    assert (result.steps_per_second, result.seconds_to_first_step) == (2500, 7)
    assert (result.first_reward, result.final_reward) == (0, 3)


def test_an_untrained_policy_earns_nothing():
    workloads = import_module("workloads")
    workload = workloads.Workload("", 5000, workloads.vectors(8), 2, 2, branch_sizes=(7,))
    scene = import_module("mimic").Mimic(Academy(), workload, "B", [])
    random = np.random.default_rng(0)
    actions = Actions(random.normal(0, 1 / 3, (5000, 2)), random.integers(7, size=(5000, 1)))
    assert scene.act(actions)[0].mean() == pytest.approx(0, abs=0.03)
