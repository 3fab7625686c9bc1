"""The benchmark of learning credits no lucky summary, and tells the preset nothing it need not."""

import numpy as np
import pytest

from benchmarks.commands.learning import for_preset
from benchmarks.commands.published import CONFIGS, PUBLISHED
from benchmarks.learning.curves import LearningCurve, steps_to_reach
from brainforge.config.loading import load_settings


def test_a_score_is_reached_once_the_seeds_mean_keeps_it():
    steps = np.array([10, 20, 30, 40])
    seeds = [LearningCurve(steps, steps, np.array(s), 1) for s in ([2, 0, 2, 2], [0, 0, 0, 2])]
    # The means are 1, 0, 1 and 2. From the first on they average 1, and from the third 1.5.
    reached = [steps_to_reach(target, seeds) for target in (1, 1.5, 3)]
    assert reached == [10, 40, np.inf]
    lucky = LearningCurve(steps, steps, np.array([1, 0, 1, 1]), 1)
    assert steps_to_reach(1, [lucky]) == 30


def test_the_preset_gets_only_the_budget_and_the_memory():
    memory = {"memory": {"memory_size": 4}}
    full = {"max_steps": 400, "time_horizon": 9, "network_settings": {"hidden_units": 8} | memory}
    assert for_preset({"behaviors": {"B": full}}) == {
        "preset": "tuned",
        "behaviors": {"B": {"max_steps": 400, "network_settings": memory}},
    }


@pytest.mark.parametrize("task", PUBLISHED)
def test_each_config_trains_the_task_in_its_name(task):
    settings = load_settings(CONFIGS / f"{task}.yaml")
    assert f"{settings.default_settings.trainer_type}-{settings.env_settings.gym}" == task
