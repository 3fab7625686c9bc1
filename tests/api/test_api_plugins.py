"""Plug-ins in a user's own folder: what they may do, and when they are imported."""

import json
import sys
from dataclasses import replace

import keras
import numpy as np
import pytest

import brainforge
from brainforge.config.plugins import trusting
from brainforge.models.onnx.exporter import Exporter
from support.cli import call, scene
from support.learners import Harness
from support.specs import CONTINUOUS, make_behavior, sensor

MODULE = """
import keras, tensorflow as tf
from brainforge import plugins
from brainforge.trainers.algorithms.ppo import PPO, PPOSettings

class Small(plugins.SensorEncoder):
    class Settings(plugins.EncoderSettings):
        units: int = 4
    def __init__(self, settings, sensor):
        super().__init__(settings, sensor)
        self.stack = keras.Sequential([keras.layers.Flatten(), keras.layers.Dense(settings.units)])
    def call(self, seen):
        return self.stack(seen)

class Unflattened(plugins.SensorEncoder):
    def call(self, seen):
        return seen[:, :, None]

class Exotic(plugins.SensorEncoder):
    def call(self, seen):
        return tf.math.lgamma(seen + 9)

class Twins(Small):
    def __init__(self, settings, sensor):
        super().__init__(settings, sensor)
        self.pair = [keras.layers.Dense(3, name="same") for _ in "ab"]
    def call(self, seen):
        return self.pair[0](self.pair[1](seen))

class Effort(plugins.RewardSignal):
    def reward(self, pairs):
        return -tf.reduce_sum(tf.abs(pairs.action), axis=1)

class Column(plugins.RewardSignal):
    def reward(self, pairs):
        return pairs.action[:, :1]

class Mine(PPO):
    class Settings(PPOSettings):
        extra: int = 1

class Forgetful(Mine):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.variables = self.critic.variables
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(MODULE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield tmp_path
    sys.modules.pop("mine", None)


def behavior(kind="ppo", encoder=None, signal=None, **more):
    signals = {"extrinsic": {}} | ({"own": {"type": signal}} if signal else {})
    network = {"encoder": encoder and {"type": encoder, **more}}
    with trusting():
        return make_behavior(kind, network, {"reward_signals": signals})


def saved_run(folder, settings):
    """One that fits the scene `ball`, as if it came from somebody else."""
    (folder / "results/theirs/Ball").mkdir(parents=True)
    (folder / "results/theirs/configuration.yaml").write_text(
        json.dumps({"behaviors": {"Ball": settings.model_dump(mode="json")}})
    )
    learner = Harness(settings, CONTINUOUS, [sensor(8)])
    learner.brain = replace(learner.brain, name="Ball")
    learner.save(folder / "results/theirs/Ball/checkpoint.npz")
    model = Exporter(learner.model, learner.algorithm.actor, "4.0.0").file()
    (folder / "results/theirs/Ball.onnx").write_bytes(model)
    del sys.modules["mine"]
    return "results/theirs/Ball/checkpoint.npz"


@pytest.mark.parametrize("named", [{"encoder": "mine:Small"}, {"kind": "mine:Mine"}])
def test_opening_a_run_imports_nothing_that_it_names_until_asked(folder, named):
    checkpoint = saved_run(folder, behavior(**named))
    assert call(folder, "inspect", "results/theirs").code == 0
    assert "give --trust-code" in call(folder, "export", checkpoint).err
    with pytest.raises(brainforge.UserError, match=r"name the code 'mine:.*trust_code=True"):
        brainforge.load_policy(checkpoint)
    played = call(folder, "evaluate", "theirs", "--scene=ball", "--episodes=1", "--base-port=0")
    assert played.code == 0
    started = call(folder, *scene("ball", "--initialize-from", "theirs"))
    resumed = call(folder, *scene("ball", "--resume", "--run-id", "theirs"))
    assert "was trained with" in started.err and "If you trust that file" in resumed.err
    assert "mine" not in sys.modules

    assert brainforge.load_policy(checkpoint, trust_code=True).behavior == "Ball"
    assert "mine" in sys.modules


def test_a_signals_code_is_not_needed_to_open_its_run(folder):
    policy = brainforge.load_policy(saved_run(folder, behavior(signal="mine:Effort")))
    assert list(policy.act([np.zeros((1, 8))]).values) == ["extrinsic", "own"]
    assert "mine" not in sys.modules


def test_a_trusted_plugin_that_is_absent_is_named(folder):
    checkpoint = saved_run(folder, behavior(encoder="mine:Small"))
    (folder / "mine.py").unlink()
    assert "cannot import 'mine:Small'" in call(folder, "export", checkpoint, "--trust-code").err


def test_inspect_shows_the_layers_without_the_optimisers(folder):
    checkpoint = saved_run(folder, behavior(encoder="mine:Small"))
    networks = json.loads(call(folder, "inspect", checkpoint, "--json").out)["networks"]
    assert list(networks) == ["actor", "critic"]
    assert networks["critic"] == {
        "weights": (8 + 1) * 4 + (4 + 1) * 8 + (8 + 1) * 8 + (8 + 1),
        "layers": {
            "body.obs_0/encoder/sequential/dense": {"kernel": [8, 4], "bias": [4]},
            "body.dense_0": {"kernel": [4, 8], "bias": [8]},
            "body.dense_1": {"kernel": [8, 8], "bias": [8]},
            "extrinsic": {"kernel": [8, 1], "bias": [1]},
        },
    }


def test_entry_points_name_plugins_and_their_settings_are_inherited(folder, monkeypatch):
    (package := folder / "mine-1.0.dist-info").mkdir()
    (package / "METADATA").write_text("Name: mine\nVersion: 1.0\n")
    (package / "entry_points.txt").write_text(
        "[brainforge.encoders]\nsmall = mine:Small\n[brainforge.algorithms]\nMine = mine:Mine\n"
        "[brainforge.reward_signals]\neffort = mine:Effort\n"
    )
    monkeypatch.syspath_prepend(folder)
    (folder / "run.yaml").write_text("""
default_settings:
  trainer_type: Mine
  hyperparameters: {extra: 7}
  network_settings: {encoder: {type: small, units: 5}}
  reward_signals: {lazy: {type: effort}}
behaviors: {A: {reward_signals: {lazy: {strength: 0.5}}}}
""")
    read = json.loads(call(folder, "check", "run.yaml", "--json", "--trust-code").out)
    read = read["behaviors"]["A"]
    assert (read["trainer_type"], read["hyperparameters"]["extra"]) == ("Mine", 7)
    assert read["network_settings"]["encoder"] == {"type": "small", "sensors": None, "units": 5}
    assert [read["reward_signals"]["lazy"][key] for key in ("type", "strength")] == ["effort", 0.5]


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("network_settings: {encoder: {type: 'mine:Small', unit: 3}}", "Did you mean 'units'?"),
        ("network_settings: {encoder: {units: 3}}", "encoder.units: unknown key"),
        ("network_settings: {encoder: {type: small}}", "Choose from: your own module:Class"),
        ("{trainer_type: 'mine:Mine', hyperparameters: {extra: x}}", "extra: should be a whole"),
        ("trainer_type: 'mine:Absent'", "trainer_type: cannot import 'mine:Absent' (Attribute"),
        ("trainer_type: 'mine:tf'", "'mine:tf' is not a class"),
        ("trainer_type: 'mine:Small'", "must be a subclass of Hyperparameters"),
        ("reward_signals: {own: {type: 'absent:Effort'}}", "own.type: cannot import"),
        ("reward_signals: {actor: {type: 'mine:Effort'}}", "actor: this cannot name a signal"),
    ],
)
def test_bad_settings_are_refused_with_their_line(folder, written, message):
    (folder / "run.yaml").write_text(f"default_settings:\n  {written}")
    refusal = call(folder, "check", "run.yaml", "--trust-code").err
    assert "run.yaml, line 2" in refusal and message in refusal


@pytest.mark.parametrize(
    ("named", "message"),
    [
        ({"encoder": "mine:Unflattened"}, r"shape \[3, 3, 1\]. It must return one vector"),
        ({"encoder": "mine:Twins"}, "two weights called .*same/kernel"),
        ({"encoder": "mine:Exotic"}, "needs Lgamma, which cannot be exported"),
        ({"encoder": "mine:Effort"}, "subclass of brainforge.plugins.SensorEncoder"),
        ({"encoder": "mine:Small", "sensors": ["Eye"]}, "names 'Eye', but .* are '3'"),
        ({"signal": "mine:Column"}, r"shape \[3, 1\]. It must return one number"),
        ({"kind": "mine:Forgetful"}, "lack actor.body.dense_0/kernel"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*unbuilt state")
def test_a_plugin_that_would_go_wrong_later_is_refused_at_the_start(named, message):
    with pytest.raises(brainforge.UserError, match=message):
        learner = Harness(behavior(**named))
        Exporter(learner.model, learner.algorithm.actor, "4.0.0").file()


def test_an_encoder_gets_the_same_names_and_weights_whatever_was_built_before():
    settings = behavior(encoder="mine:Small", sensors=["4x4x1"])
    sensors = [sensor(3), sensor(4, 4, 1)]
    first = Harness(settings, sensors=sensors).weights()
    keras.layers.Dense(1)
    np.testing.assert_equal(Harness(settings, sensors=sensors).weights(), first)
    assert first["actor.body.dense_0/kernel"].shape == (3 + 4, 8)  # The vector passes as it is.


def test_json_export_refuses_an_encoder(folder):
    checkpoint = saved_run(folder, behavior(encoder="mine:Small"))
    refusal = call(folder, "export", checkpoint, "-o", "policy.json", "--trust-code").err
    assert "take encoder out" in refusal


def test_a_signal_without_weights_pays_and_needs_no_loss():
    learner = Harness(behavior("sac", signal="mine:Effort"), CONTINUOUS)
    block = learner.play()
    rewards, _ = learner.algorithm.signals.take_in(block)
    effort = np.abs(np.tanh(block.choices.continuous)).sum(axis=1)
    np.testing.assert_allclose(rewards[block.steps, 1], -effort[block.steps], atol=1e-5)
    assert learner.algorithm.signals.learn(None, block.steps) == {}
