"""Each of Unity's own configurations trains through an update and exports."""

from pathlib import Path

import numpy as np
import pytest
import yaml

from brainforge.config.loading import load_settings
from brainforge.config.sections.hyperparameters import OffPolicySettings
from brainforge.trainers.checkpoints.checkpoint import Checkpoint
from brainforge.unity_envs.scenes.scene import Behavior, Sensor
from support.cli import call
from support.recordings import Entry, write_demo
from support.stand_in import random_observations, write_build

pytestmark = pytest.mark.reference

CONFIGS = Path(__file__).parents[3] / "shared" / "samples" / "configs" / "official"
NAMES = sorted(path.relative_to(CONFIGS).as_posix() for path in CONFIGS.rglob("*.yaml"))
VECTOR, CAMERA = Sensor("Vector", (6,)), Sensor("Camera", (20, 20, 3), png=True)
SENSORS = {
    "Visual": (CAMERA,),
    "GridWorld": (CAMERA, Sensor("Goal", (2,), goal=True)),
    "FoodCollector": (Sensor("Grid", (20, 20, 5)),),
    "Match3": (Sensor("Board", (8, 9, 4)),),
    "Sorter": (Sensor("Tiles", (3, 4)), VECTOR),
}
AGENTS = 32
CONTINUOUS = ("3DBall", "Crawler", "Walker", "Worm", "FoodCollector")


def behavior_for(name, behaviors):
    first, *rivals = behaviors
    settings = behaviors[first]
    is_continuous = any(word in name for word in CONTINUOUS)
    return Behavior(
        first,
        next((sensors for word, sensors in SENSORS.items() if word in name), (VECTOR,)),
        continuous_size=2 * is_continuous,
        branch_sizes=() if is_continuous and "Food" not in name else (3, 2),
        rivals=tuple(rivals or [first] * bool(settings.self_play)),
        group_size=2 * (settings.trainer_type == "poca"),
    )


def steps_to_an_update(settings):
    hyperparameters = settings.hyperparameters
    if isinstance(hyperparameters, OffPolicySettings):
        return hyperparameters.buffer_init_steps + hyperparameters.batch_size + 1200
    return max(hyperparameters.buffer_size, AGENTS * 64) + 200  # time for whole sequences


def test_the_configs_are_found(shared):
    assert len(NAMES) > 40


@pytest.mark.parametrize("name", NAMES)
def test_it_trains_and_exports(name, reference_player, tmp_path):
    settings = load_settings(CONFIGS / name)
    # An old file serves every game of its release; one of them stands for the rest.
    behaviors = dict(list(settings.behaviors.items())[: 1 if "legacy" in name else None])
    behavior, random = behavior_for(name, behaviors), np.random.default_rng(0)
    columns = random_observations(behavior.sensors, 300, random)
    actions = [0.5] * behavior.continuous_size, [1] * len(behavior.branch_sizes)
    entries = [Entry(list(seen), *actions) for seen in zip(*columns, strict=True)]
    demo = write_demo(
        tmp_path / "expert.demo", entries, (behavior.continuous_size, behavior.branch_sizes)
    )

    # Only the recordings' paths change, and the lengths of the run and of each team's turn.
    config = settings.resolved()
    for key, checked in behaviors.items():
        own = config["behaviors"][key]
        own["max_steps"] = steps_to_an_update(checked)
        for imitation in [own["behavioral_cloning"], own["reward_signals"].get("gail")]:
            if imitation:
                imitation["demo_path"] = str(demo)
        if own["self_play"]:
            own["self_play"]["team_change"] = own["max_steps"]
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    build = write_build(tmp_path, behavior, agents=AGENTS * len(behavior.teams))
    outcome = call(tmp_path, "train", "config.yaml", "--env", build, "--base-port", 0, "--seed", 1)

    assert outcome.code == 0, outcome.err
    for trained in behaviors:
        arrays = Checkpoint.load(tmp_path / "results/ppo" / trained / "checkpoint.npz").arrays
        updates = [count for key, count in arrays.items() if key.endswith("/iteration")]
        assert min(updates) > 0
        assert (tmp_path / "results/ppo" / f"{trained}.onnx").stat().st_size
