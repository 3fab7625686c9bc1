"""Whole runs against games that send bad numbers, odd steps and odd names."""

import itertools
import json
import struct
import threading
import time
from functools import partialmethod

import numpy as np
import pytest

from brainforge.trainers.algorithms.ppo import PPO
from brainforge.trainers.checkpoints.checkpoint import Checkpoint
from brainforge.trainers.checkpoints.run_folder import BehaviorFolder
from support.cli import read_board
from support.puppet import action_spec, agent, frame, pngs, text, vector
from support.scripted import SMALL, Game, latest, train
from support.waiting import wait_until

STATS = "a1d8f7b7-cec8-50f9-b78b-d3e165a78520"


def stat(key, value):
    return frame(STATS, text(key) + struct.pack("<fi", value, 0))


def steady(turns, sent=None, name="Ball"):
    """Four agents who see the same for ever. `sent` gathers their actions."""

    def script(game):
        for _ in range(turns):
            actions = game.ask({name: [agent(i, vector(i, 1), reward=i) for i in range(4)]})
            if sent is not None:
                sent.extend(action.combined for action in actions[name])

    return script


def assert_clear_error(outcome, *phrases):
    assert outcome.code == 1
    assert "Traceback" not in outcome.err
    [error] = [line for line in outcome.err.splitlines() if line.startswith("[ERROR]")]
    for phrase in phrases:
        assert phrase in error


def assert_exported(folder, step):
    assert latest(folder).step == step
    assert (folder / "results" / "ppo" / "Ball" / f"Ball-{step}.onnx").is_file()


def test_bad_numbers_and_odd_endings_leave_no_trace(tmp_path):
    """Valid episodes see 1 to 3, and earn 1 with each of 5 entries. Invalid ones earn 100."""
    sent, ids = [], itertools.count()
    faults = [(np.nan, 100), (np.inf, 100), (3e38, 100), (2, np.nan), (2, -1e30)]

    def script(game):
        game.specs["Ball"] = action_spec(1, [3])
        for episode in range(30):
            *valid, invalid, undecided = itertools.islice(ids, 5)
            for age in range(5):
                seen, reward = faults[episode % 5] if age == episode // 6 else (2, 100)
                done = age == 4
                entries = [agent(i, vector(1 + i % 3), reward=1, done=done) for i in valid]
                entries.append(agent(invalid, vector(seen), reward=reward, done=done))
                if done:  # One ends twice, and one that never decided.
                    entries += [
                        agent(i, vector(2), reward=50, done=True) for i in (valid[0], undecided)
                    ]
                frames = stat("Odd", np.nan) + stat("Odd", 7)
                sent.extend(a.combined for a in game.ask({"Ball": entries}, frames).get("Ball", []))
            game.ask({"Ball": []})

    memory = {"memory": {"memory_size": 4, "sequence_length": 2}}
    outcome = train(tmp_path, script, network_settings=SMALL["network_settings"] | memory)

    assert outcome.code == 0
    sensor, reward, statistic = (
        [line for line in outcome.err.splitlines() if culprit in line]
        for culprit in ("the sensor 'Vector'", "the reward", "'Odd'")
    )
    assert (len(sensor), len(reward), len(statistic), outcome.err.count("\n")) == (1, 1, 1, 3)
    assert "Ball: agent 3 has NaN" in sensor[0]
    assert len(sent) == 30 * 4 * 4 and np.isfinite(sent).all()

    checkpoint = latest(tmp_path)
    assert checkpoint.state["episodes"] == 30 * 3
    # A bad entry costs the steps before and after it: one at an episode's ends, else two.
    assert checkpoint.step == 30 * 4 * 4 - 6 * (1 + 2 + 2 + 2 + 1)
    arrays = checkpoint.arrays
    assert arrays["senses.obs_0/mean"] == pytest.approx(2, abs=0.05)
    assert arrays["senses.obs_0/deviation"] < 1
    assert set(outcome.rewards("Ball").values()) == {5}
    board = read_board(tmp_path / "results" / "ppo" / "Ball")
    curves = {tag: [e.value for e in board.Scalars(tag)] for tag in board.Tags()["scalars"]}
    assert all(np.isfinite(curve).all() for curve in curves.values())
    assert set(curves["Odd"]) == {7}
    assert max(curves["Losses/Value Loss"]) < 1e5


def test_a_game_of_nothing_but_nan_stops_the_run(tmp_path):
    def script(game):
        for turn in range(1000):
            game.ask({"Ball": [agent(0, vector(np.nan, name="Radar"), done=turn % 2)]})

    assert_clear_error(train(tmp_path, script), "Most episodes of 'Ball'", "'Radar'")
    assert_exported(tmp_path, step=0)


@pytest.mark.parametrize(
    ("actions", "interval"),
    [(action_spec(2), 100), (action_spec(0, [3]), 132)],
    ids=["act", "save"],
)
def test_a_diverged_policy_reaches_neither_the_game_nor_a_file(actions, interval, tmp_path):
    """The update at step 132 leaves weights near 1e30, which are finite. Their products are not."""
    sent = []

    def script(game):
        game.specs["Ball"] = actions
        steady(100, sent)(game)

    reckless = SMALL["hyperparameters"] | {"learning_rate": 1e30}
    outcome = train(tmp_path, script, hyperparameters=reckless, checkpoint_interval=interval)
    assert_clear_error(outcome, "'Ball' have diverged", "learning_rate")
    assert len(sent) == 136 and np.isfinite(sent).all()
    assert latest(tmp_path).step == (100 if interval == 100 else 0)


def test_a_sensor_that_changes_size_is_named_and_the_model_is_saved(tmp_path):
    def script(game):
        steady(5)(game)
        game.ask({"Ball": [agent(0, vector(1, 2, 3))]})

    assert_clear_error(train(tmp_path, script), "'Vector' has the shape [2], but sent 3 numbers")
    assert_exported(tmp_path, step=16)


def test_a_fault_of_our_own_saves_and_is_told_briefly(tmp_path, monkeypatch):
    monkeypatch.setattr(PPO, "update", None)  # A function from here would be the user's code.
    outcome = train(tmp_path, steady(100))
    assert_clear_error(outcome, "brainforge failed (TypeError", "what was saved", "--debug")
    assert outcome.err.count("\n") == 1
    assert_exported(tmp_path, step=132)
    assert "in _update" in train(tmp_path, steady(100), "--resume", "--debug").err


def test_a_run_is_saved_though_its_last_update_fails_in_its_thread(tmp_path, monkeypatch):
    monkeypatch.setattr(PPO, "update", lambda *_: [][0])
    outcome = train(tmp_path, steady(100), threaded=True, max_steps=130)
    assert_clear_error(outcome, "IndexError: list index out of range")
    assert_exported(tmp_path, step=132)


def test_the_latest_checkpoint_is_kept_fresh_between_numbered_ones(tmp_path, monkeypatch):
    monkeypatch.setattr("brainforge.trainers.trainer.SAVE_SECONDS", 0)

    def script(game):
        steady(5)(game)
        assert latest(tmp_path).step in (8, 12, 16)  # The newest may still be on its way.
        assert [path.name for path in tmp_path.rglob("*.onnx")] == ["Ball.onnx"]

    assert train(tmp_path, script).code == 0
    assert_exported(tmp_path, step=16)


def test_the_game_plays_on_while_a_checkpoint_waits_for_the_disk(tmp_path, monkeypatch):
    has_played_on, save = threading.Event(), Checkpoint.save

    def save_late(checkpoint, path):
        assert checkpoint.step == 0 or has_played_on.wait(30)
        save(checkpoint, path)

    def script(game):
        steady(10)(game)
        has_played_on.set()

    monkeypatch.setattr(Checkpoint, "save", save_late)
    assert train(tmp_path, script, checkpoint_interval=20).code == 0
    assert (tmp_path / "results" / "ppo" / "Ball" / "Ball-20.onnx").is_file()
    assert_exported(tmp_path, step=36)


@pytest.mark.parametrize("trainer_type", ["ppo", "sac"])
def test_a_buffer_beyond_the_memory_is_refused_before_anything_is_written(trainer_type, tmp_path):
    def script(game):
        game.ask({"Ball": [agent(0, pngs(np.zeros((100, 100, 3), np.uint8), [3, 100, 100]))]})

    vast = {"buffer_size": 1 << 30}
    settings = {"trainer_type": trainer_type, "hyperparameters": vast, "max_steps": 1 << 30}
    outcome = train(tmp_path, script, **settings)
    # A byte for each colour of each pixel, 8 for the action, and 64 of bookkeeping.
    assert_clear_error(outcome, "steps of 30,072 bytes", "will take 30,07", "Lower buffer_size")
    assert [path.name for path in (tmp_path / "results" / "ppo").iterdir()] == ["run_logs"]


def test_names_stay_text_and_inside_the_run(tmp_path):
    name, key, run_id = "../../[red]\x1b[2J%s{0}", "../[/b]%d", "[bold] é %s/{x}"

    def script(game):
        for _ in range(30):
            game.ask({name: [agent(i) for i in range(4)]}, stat(key, 3))

    outcome = train(tmp_path, script, "--run-id", run_id)
    assert (outcome.code, outcome.err) == (0, "")
    assert r"../../[red]\x1b[2J%s{0}. Step: 100." in outcome.out
    run = tmp_path / "results" / run_id
    outside = [path for path in tmp_path.rglob("*") if path.is_file() and run not in path.parents]
    assert outside == [tmp_path / "game.yaml"]
    assert read_board(BehaviorFolder(run, name).path).Scalars(key)[0].value == 3
    assert name in json.loads((run / "run_logs" / "training_status.json").read_bytes())
    assert "starting at step 116" in train(tmp_path, script, "--run-id", run_id, "--resume").out


@pytest.mark.slow
def test_a_pause_saves_the_run_and_does_not_count_towards_its_minutes(tmp_path):
    def script(game):
        for turn in range(20):
            game.ask({"Ball": [agent(1)]})
            if turn == 9:
                wait_until(lambda: latest(tmp_path).step == 9, pause=0.1)
                time.sleep(18)

    outcome = train(tmp_path, script, "--timeout-wait", 3, max_minutes=0.3)
    assert (outcome.code, latest(tmp_path).step) == (0, 19)


def test_a_network_that_the_package_cannot_play_is_refused_unless_it_resumes(tmp_path, monkeypatch):
    def script(game):
        for _ in range(5):
            game.ask({"Ball": [agent(1)]})

    network = {"hidden_units": 8, "memory": {"sequence_length": 4, "memory_size": 8}}
    train(tmp_path, script, network_settings=network)
    monkeypatch.setattr(Game, "shake_hands", partialmethod(Game.shake_hands, package="1.9.1"))
    assert train(tmp_path, script, "--force", network_settings=network).code == 1
    resumed = train(tmp_path, script, "--resume", network_settings=network)
    assert "writes its models for 2.0.1" in resumed.err and latest(tmp_path).step == 8
