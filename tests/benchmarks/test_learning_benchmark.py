"""The benchmark of learning credits no lucky summary, and tells the preset nothing it need not."""

from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

from brainforge.config.loading import load_settings

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


@pytest.fixture
def runs(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    return import_module("learning_runs")


def test_a_score_is_reached_once_the_seeds_mean_keeps_it(runs):
    steps = np.array([10, 20, 30, 40])
    seeds = [runs.Curve(steps, steps, np.array(s), 1) for s in ([2, 0, 2, 2], [0, 0, 0, 2])]
    # The means are 1, 0, 1 and 2. From the first on they average 1, and from the third 1.5.
    reached = [runs.steps_to_reach(target, seeds) for target in (1, 1.5, 3)]
    assert reached == [10, 40, np.inf]
    lucky = runs.Curve(steps, steps, np.array([1, 0, 1, 1]), 1)
    assert runs.steps_to_reach(1, [lucky]) == 30


def test_the_preset_gets_only_the_budget_and_the_memory(runs, tmp_path):
    config = tmp_path / "scene.yaml"
    config.write_text(
        "behaviors: {B: {max_steps: 400, time_horizon: 9, "
        "network_settings: {hidden_units: 8, memory: {memory_size: 4}}}}"
    )
    given = {"max_steps": 400, "network_settings": {"memory": {"memory_size": 4}}}
    assert runs.Entrant("tuned", None, is_tuned=True).document(config) == {
        "preset": "tuned",
        "behaviors": {"B": given | {"summary_freq": 10}},
    }


@pytest.mark.parametrize(
    "config", sorted(BENCHMARKS.glob("learning_configs/*")), ids=lambda path: path.stem
)
def test_each_config_trains_the_task_in_its_name(config):
    settings = load_settings(config)
    assert f"{settings.default_settings.trainer_type}-{settings.env_settings.gym}" == config.stem
