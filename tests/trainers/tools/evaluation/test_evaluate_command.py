"""`brainforge evaluate` in the built-in scenes."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import onnx
import pytest
import yaml

from support.cli import call

PLAYER = "--base-port", 0, "--seed", 1


def write_wrestler(path, pull):
    """A model for `duel` that pushes towards the ring's centre or, with a pull below 0, away."""
    weights = ", ".join(map(str, [-pull, 0, 0, -pull, *[0] * 14]))
    text = f"""
        <ir_version: 4, opset_import: ["": 9]>
        wrestler (float[batch, 9] obs_0) => (
            float[batch, 2] continuous_actions, float[1] version_number, float[1] memory_size,
            float[1] continuous_action_output_shape
        ) <
            float[9, 2] weights = {{{weights}}}, float[1] version_number = {{3}},
            float[1] memory_size = {{0}}, float[1] continuous_action_output_shape = {{2}}
        > {{ continuous_actions = MatMul(obs_0, weights) }}
    """
    onnx.save(onnx.parser.parse_model(text), path)


def evaluate(folder, *arguments):
    outcome = call(folder, "evaluate", *arguments, *PLAYER, "--json")
    assert outcome.code == 0, outcome.err
    return json.loads(outcome.out)


def test_a_table_is_printed_without_tensorflow(samples, tmp_path):
    script = "import sys, brainforge.cli as c; c.main(); assert 'tensorflow' not in sys.modules"
    command = [sys.executable, "-c", script, "evaluate", samples / "3DBall.onnx", "--scene", "ball"]
    done = subprocess.run([*command, *map(str, PLAYER)], capture_output=True, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert done.stdout.split()[:4] == [b"Ball", b"Mean", b"reward", b"Episodes"]
    assert not list(tmp_path.iterdir())


def test_a_seed_repeats_a_score_whatever_else_is_played(samples, official, tmp_path):
    model, other = samples / "3DBall.onnx", official / "Ball.onnx"
    alone = evaluate(tmp_path, model, "--scene", "ball", "--episodes", 17)["behaviors"]["Ball"]
    both = evaluate(tmp_path, other, model, "--scene", "ball", "--episodes", 17)
    first, second = both["rankings"]["Ball"]
    assert alone["episodes"] == 17
    assert alone in (first, second)
    assert first == both["behaviors"]["Ball"]
    assert first["mean_reward"] > second["mean_reward"]


def test_a_model_that_is_named_twice_has_its_episodes_counted_once(official, tmp_path):
    (tmp_path / "run" / "Ball").mkdir(parents=True)
    (tmp_path / "run" / "configuration.yaml").write_text("{}")
    shutil.copy(official / "Ball.onnx", tmp_path / "run")
    result = evaluate(tmp_path, "run", "run/Ball.onnx", "--scene", "ball", "--episodes", 5)
    assert [score["episodes"] for score in result["rankings"]["Ball"]] == [5]


def test_two_models_meet_on_both_sides(tmp_path):
    write_wrestler(tmp_path / "steady.onnx", 1.0)
    write_wrestler(tmp_path / "rash.onnx", -1.0)
    arguments = "steady.onnx", "--against", "rash.onnx", "--scene", "duel", "--episodes", 41
    score = evaluate(tmp_path, *arguments)["behaviors"]["Duel"]
    assert (score["wins"], score["draws"], score["losses"], score["mean_reward"]) == (41, 0, 0, 1)


def test_the_checkpoints_of_rivals_are_ranked_by_play_against_each_other(tmp_path):
    (tmp_path / "run" / "Duel").mkdir(parents=True)
    for step, pull in ((100, -1.0), (200, 1.0), (300, -0.1)):
        write_wrestler(tmp_path / "run" / "Duel" / f"Duel-{step}.onnx", pull)
    arguments = "run", "--checkpoints", "--scene", "duel", "--episodes", 20
    ranking = evaluate(tmp_path, *arguments)["rankings"]["Duel"]
    assert [score["model"][-8:-5] for score in ranking] == ["200", "300", "100"]
    assert ranking[0]["rating"] > 1300 > 1100 > ranking[-1]["rating"]


@pytest.mark.parametrize("place", ["Shipped.onnx", "Ball/Ball-500.onnx"])
def test_a_run_whose_model_was_renamed_or_removed_still_plays(place, official, tmp_path):
    (tmp_path / "run" / "Ball").mkdir(parents=True)
    shutil.copy(official / "Ball.onnx", tmp_path / "run" / place)
    score = evaluate(tmp_path, "run", "--scene", "ball", "--episodes", 2)["behaviors"]["Ball"]
    assert Path(score["model"]) == Path("run", place)


def test_a_run_plays_in_the_lesson_that_it_had_reached(official, tmp_path):
    run = tmp_path / "results" / "ppo"
    (run / "Ball").mkdir(parents=True)
    (run / "run_logs").mkdir()
    shutil.copy(official / "Ball.onnx", run)
    criteria = {"measure": "progress", "behavior": "Ball", "threshold": 0.5}
    lessons = [{"name": f"g{x}", "value": x, "completion_criteria": criteria} for x in (5, 0, 90)]
    written = {
        "environment_parameters": {"gravity": {"curriculum": lessons}},
        "env_settings": {"env_path": "never/started"},
    }
    (run / "configuration.yaml").write_text(yaml.safe_dump(written))
    (run / "run_logs" / "training_status.json").write_text('{"gravity": {"lesson_num": 1}}')

    def reward(target, gravity=None):
        given = {} if gravity is None else {"gravity": gravity}
        (tmp_path / "game.yaml").write_text(yaml.safe_dump({"environment_parameters": given}))
        arguments = "--scene", "ball", "--episodes", 12, "--config", "game.yaml"
        return evaluate(tmp_path, target, *arguments)["behaviors"]["Ball"]["mean_reward"]

    assert reward("ppo") == reward(official / "Ball.onnx", gravity=0) > reward("ppo", gravity=90)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("absent.onnx --scene ball", "no model at absent.onnx"),
        (". --scene ball", "holds no model"),
        ("Ball.onnx --scene ball --episodes 0", "1 or more"),
        ("Ball.onnx --scene maze", "cannot play 'Maze': it gives 2 continuous actions"),
        ("Recall.onnx --scene recall", "Recall.onnx cannot play 'Recall'"),
        ("Ball.onnx --scene ball --episodes 2 --against Ball.onnx", "no other team"),
    ],
)
def test_bad_input_is_refused_with_its_cause(arguments, cause, official):
    outcome = call(official, "evaluate", *arguments.split(), *PLAYER)
    assert (outcome.code, outcome.out) == (1, "")
    assert cause in outcome.err
