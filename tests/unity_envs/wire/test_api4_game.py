"""API-4 from end to end: a whole game, the collector and the command."""

import json
import logging
import sys
from collections import defaultdict

import numpy as np
import pytest

from brainforge.cli import main
from brainforge.trainers.acting.collector import LocalCollector, PolicySlot
from brainforge.unity_envs.steps import Actions
from support.api4_player import entry, step
from support.learners import Harness
from support.paths import TESTS
from support.puppet import Api4Puppet
from support.specs import make_behavior
from support.waiting import wait_until

GAME = f"import sys; sys.path.append({str(TESTS)!r}); from support.api4_player import main; main()"
CONFIG = """
default_settings:
  max_steps: 3000
  hyperparameters: {batch_size: 64, buffer_size: 256, learning_rate: 0.02}
  network_settings: {hidden_units: 16, num_layers: 1}
  reward_signals: {extrinsic: {gamma: 0.5}}
environment_parameters:
  prize: 2
"""


def right_answers(steps):
    seen, nothing = steps.observations[-1], np.zeros((len(steps), 0))
    if steps.brain.name == "Pusher":
        return Actions(seen[:, 1:], nothing)
    if steps.brain.name == "Looker":
        seen = seen.reshape(-1, 2, 10, 2, 12).mean(axis=(2, 4)).reshape(-1, 4)
    return Actions(nothing, seen.argmax(axis=1, keepdims=True))


def test_right_answers_earn_every_prize_with_each_kind_of_brain(stage):
    stage.command = [sys.executable, "-c", GAME]
    pool = stage.open(env_args=["--brains", "Guesser,Pusher,Looker", "--academy-steps", "12"])
    rewards, endings, resets = defaultdict(float), [], 0
    while resets < 2:
        turn = stage.next_event()
        pool.reply({steps.brain: right_answers(steps) for steps in turn.steps if not steps.done})
        resets += len(turn.abandoned)
        for steps in turn.steps:
            rewards[steps.brain.name] += steps.rewards.sum()
            endings += steps.interrupted.tolist() * steps.done

    # Twice, three agents of each brain play 12 steps: episodes of 5, 5 and 2.
    assert rewards == {"Guesser": 72, "Pusher": 72, "Looker": 72}
    assert endings == [True] * (2 * 9 * 3)


def test_the_collector_keeps_nothing_of_agents_that_vanish(stage, monkeypatch):
    monkeypatch.setattr("brainforge.unity_envs.wire.api4.reader.MAX_MISSED_STEPS", 5)

    slots, collector = {}, LocalCollector(stage.open())

    def collect():
        for turn in collector.collect(slots).new_brains:
            brain = turn.steps[0].brain
            behavior = make_behavior(network={"memory": {"memory_size": 4, "sequence_length": 4}})
            harness = Harness(behavior, brain.spec.action_spec, brain.spec.observation_specs)
            slots[brain.key] = PolicySlot(harness.policy, harness.buffer)

    puppet = stage.next_puppet(kind=Api4Puppet).shake_hands()
    for visitor in range(100, 130):
        puppet.send(step({"Ball": [entry(1), entry(visitor)]}))
        wait_until(lambda: collect() or puppet.is_answered())

    [slot] = slots.values()
    for keeper in (slot.policy, slot.buffer):
        assert sorted(keeper._agents.ids()) == [1, *range(125, 130)]


@pytest.mark.skipif(sys.platform == "win32", reason="the build is a script with a #! line")
def test_train_recognises_an_api4_build_and_learns_its_game(tmp_path, monkeypatch):
    for name, value in {"handlers": [], "propagate": True}.items():  # which `main` sets
        monkeypatch.setattr(logging.getLogger("brainforge"), name, value)
    build, config = tmp_path / "Quiz.x86_64", tmp_path / "quiz.yaml"
    build.write_text(f"#!{sys.executable}\n{GAME}\n")
    build.chmod(0o755)
    config.write_text(CONFIG)
    flags = ["--env", build, "--results-dir", tmp_path, "--base-port", 0, "--seed", 1]

    assert main(["train", *map(str, [config, *flags]), "--env-args", "--academy-steps", "20"]) == 0

    status = json.loads((tmp_path / "ppo/run_logs/training_status.json").read_text())
    # Five guesses at a prize of 2 pay 10 at best, and 2.5 by chance.
    assert 9 < status["Guesser"]["final_checkpoint"]["reward"] <= 10
    assert (tmp_path / "ppo/Guesser.onnx").is_file()
