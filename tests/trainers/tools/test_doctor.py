import json
from dataclasses import replace
from threading import Event

import numpy as np
import pytest

from brainforge.config.loading import load_settings
from brainforge.config.settings import RunSettings
from brainforge.trainers.tools.doctor.diagnosis import examine
from brainforge.trainers.tools.doctor.text import describe_diagnosis
from brainforge.unity_envs.pool import Turn
from support.cli import call
from support.specs import make_brain, make_steps, sensor

BRAIN = make_brain([sensor(2, name="Eyes\x1b")])


class ScriptedPool:
    """One agent, whose episodes last `length` steps."""

    closed, players = False, 1

    def __init__(self, observe=lambda t: [t % 3, t % 2], reward=lambda t: 0.5, length=4):
        self._observe, self._reward, self._length = observe, reward, length
        self.actions = []

    def wait(self):
        t = len(self.actions)
        steps = make_steps(BRAIN, [1], [np.float32([self._observe(t)])], self._reward(t))
        steps.allowed[0] = [False, True, True, False, True]
        return Turn([replace(steps, done=True), steps] if t and t % self._length == 0 else [steps])

    def reply(self, actions):
        self.actions.append(actions[BRAIN])


def examined(pool):
    result = examine(pool, RunSettings(env_settings={"seed": 1}), 20, Event())
    json.dumps(result, allow_nan=False)
    assert "\x1b" not in describe_diagnosis(result | {"config": "tuned.yaml"})
    return result["behaviors"]["Test"]


def doctor(folder, *flags):
    return call(folder, "doctor", "--base-port", 0, "--seed", 1, *flags)


def test_a_healthy_game_is_measured_exactly_and_its_masks_are_obeyed():
    pool = ScriptedPool()
    seen = examined(pool)
    assert seen["findings"] == []
    assert (seen["agents"], seen["steps"], seen["episodes"]) == (1, 20, 4)
    assert seen["episode_length"] == {"mean": 4, "std": 0, "min": 4, "max": 4}
    assert seen["episode_reward"]["mean"] == 2.5  # 0.5 with the first decision, and 4 steps of 0.5
    assert (seen["sensors"][0]["min"], seen["sensors"][0]["max"]) == (0, 2)
    assert {tuple(actions.discrete[0]) for actions in pool.actions} == {(1, 1), (2, 1)}


@pytest.mark.parametrize(
    ("fault", "kind", "words"),
    [
        ({"observe": lambda t: [t % 2, np.nan if t == 7 else t]}, "nan_observation", "at index 1"),
        ({"observe": lambda t: [np.inf, np.nan]}, "nan_observation", "at indices 0, 1"),
        ({"observe": lambda t: [1, 2]}, "constant_observation", "never changed"),
        ({"observe": lambda t: [t, 2]}, "constant_values", "at index 1"),
        ({"observe": lambda t: [t, -1e6 * (t % 2)]}, "huge_observation", "1e+06"),
        ({"reward": lambda t: 0}, "no_reward", "in 100 random steps"),
        ({"reward": lambda t: np.nan}, "nan_reward", "19 rewards"),
        ({"reward": lambda t: 5000}, "huge_reward", "5000"),
        ({"length": 1000}, "endless_episodes", "Max Step"),
    ],
)
def test_each_fault_is_flagged_alone(fault, kind, words):
    (finding,) = examined(ScriptedPool(**fault))["findings"]
    assert finding["kind"] == kind
    assert words in finding["message"]


def test_it_plays_on_for_a_late_ending_and_adds_curiosity_for_no_reward():
    seen = examined(ScriptedPool(length=50))
    assert (seen["findings"], seen["steps"]) == ([], 51)
    assert "curiosity" not in seen["settings"]["reward_signals"]
    assert "curiosity" in examined(ScriptedPool(reward=lambda t: 0))["settings"]["reward_signals"]


def test_the_yaml_loads_and_never_replaces_a_file_unasked(tmp_path):
    mine = tmp_path / "tuned.yaml"
    mine.write_text("mine")
    refused = doctor(tmp_path, "--scene", "escape", "-o", mine)
    assert refused.code == 1
    assert "--force" in refused.err
    assert "Wrote tuned-2.yaml" in doctor(tmp_path, "--scene", "escape", "--steps", 20).out
    assert mine.read_text() == "mine"
    assert load_settings(tmp_path / "tuned-2.yaml").behaviors["Escape"].trainer_type == "poca"

    assert doctor(tmp_path, "--scene", "duel", "--steps", 20, "-o", mine, "--force").code == 0
    assert load_settings(mine).behaviors["Duel"].self_play


@pytest.mark.parametrize(
    ("game", "agents"),
    [(["--gym", "CartPole-v1"], 2), (["--scene", "ball", "--env-args", "--agents", 3], 6)],
)
def test_it_counts_the_agents_of_all_copies_once(tmp_path, game, agents):
    outcome = doctor(tmp_path, "--json", "--num-envs", 2, *game)
    (seen,) = json.loads(outcome.out)["behaviors"].values()
    assert seen["agents"] == agents


@pytest.mark.reference
def test_it_finds_the_late_behaviour_of_unitys_runtime(reference_player, tmp_path):
    game = ["--env", reference_player, "--env-args", "--scene", "errand", "--strict"]
    outcome = doctor(tmp_path, "--json", *game)
    assert (outcome.code, outcome.err) == (0, "")
    courier, latecomer = json.loads(outcome.out)["behaviors"].values()
    assert (courier["agents"], latecomer["agents"]) == (6, 2)
    assert courier["actions"] == {"continuous": 0, "branches": [3, 5], "masked": True}
    assert courier["episode_reward"]["mean"] == pytest.approx(-0.41, abs=0.25)
    assert courier["findings"] == latecomer["findings"] == []
