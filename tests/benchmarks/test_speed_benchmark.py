"""The benchmark times the right steps, on a task that pays only for skill."""

import numpy as np
import pytest
import tensorflow as tf
import yaml
from tensorflow.compiler.xla.service.hlo_pb2 import HloModuleProto

from benchmarks.commands.shapes import RandomShape
from benchmarks.players.expert import record_expert
from benchmarks.players.instant import learning_team_rewards
from benchmarks.players.task import SyntheticTask
from benchmarks.timing.measure import Trace, summarize
from benchmarks.timing.operations import operations_of
from benchmarks.timing.plan import make_plan, plan_for
from benchmarks.workloads import WORKLOADS
from brainforge.config.loading import load_settings
from brainforge.unity_envs.demos.demo_file import DemoFile
from brainforge.unity_envs.demos.recording import RecordingReader
from brainforge.unity_envs.scenes.scene import Behavior, Sensor
from brainforge.unity_envs.steps import Actions


def test_a_plan_changes_only_the_length_and_the_stated_overrides(tmp_path):
    (tmp_path / "ppo").mkdir()
    (tmp_path / "ppo/3DBall.yaml").write_text(
        "behaviors: {B: {trainer_type: ppo, time_horizon: 9, "
        "hyperparameters: {beta: 0.5, buffer_size: 1}}}"
    )
    scale = 20 * 20480 / WORKLOADS["crowd"].steps
    plan = make_plan("crowd", tmp_path, scale)
    assert plan.document["behaviors"]["B"] == {
        "trainer_type": "ppo",
        "time_horizon": 9,
        "hyperparameters": {"beta": 0.5, "batch_size": 1024, "buffer_size": 20480},
        "max_steps": 20.75 * 20480,
    }
    assert len(plan.timed_steps) == 10 * 20480


def test_speed_counts_only_the_timed_steps():
    # 5,000 agents. Steps 10,000 to 20,000 are exchanges 3 and 4, which take from 20 s to 24 s.
    seconds = np.array([7, 20, 21, 24, 99])
    rewards = np.arange(5).repeat(5000).reshape(5, 5000)
    result = summarize(Trace(100 + seconds, rewards), 100, range(10_000, 20_000), 0, 0)
    assert (result.steps_per_second, result.seconds_to_first_step) == (2500, 7)
    assert (result.first_reward, result.final_reward) == (0, 3)


@pytest.fixture
def task():
    sensors = (Sensor("Things", (5, 3)), Sensor("Vector", (8,)))
    behavior = Behavior("B", sensors, continuous_size=2, branch_sizes=(7,))
    return SyntheticTask(behavior, 5000, np.random.default_rng(1))


def test_an_untrained_policy_earns_nothing_and_a_perfect_one_1(task):
    random = np.random.default_rng(0)
    actions = Actions(random.normal(0, 1 / 3, (5000, 2)), random.integers(7, size=(5000, 1)))
    assert task.rewards(actions, slice(None)).mean() == pytest.approx(0, abs=0.03)
    assert set(task.rewards(task.right, slice(None))) == {1}


def test_buffers_are_filled_to_every_length(task):
    assert set(task.observations[0].any(axis=2).sum(axis=1)) == {1, 2, 3, 4, 5}


def test_the_recorded_expert_knows_the_rules_of_any_player(tmp_path):
    behavior = WORKLOADS["gail"].behavior
    record_expert(behavior, tmp_path / "expert.demo")
    recording = RecordingReader(DemoFile(tmp_path / "expert.demo")).read()
    seen, taken = recording.steps.observations[0][:-1], recording.previous_actions.continuous[1:]

    # The right action is 0.7 tanh of a linear function, which other observations reveal.
    task = SyntheticTask(behavior, 100, np.random.default_rng(5))
    rule = np.linalg.lstsq(task.observations[0], np.arctanh(task.right.continuous / 0.7), 1e-4)[0]
    np.testing.assert_allclose(taken, 0.7 * np.tanh(seen @ rule), atol=1e-3)
    assert np.median(np.abs(np.diff(taken, axis=0))) < 0.05


def test_only_the_better_team_is_counted():
    rewards = np.array([[0, 1, 2, 3], [1, 1, 0, 0]])
    assert learning_team_rewards(rewards, teams=2).tolist() == [[2, 3], [0, 0]]


def test_every_workload_has_valid_settings_for_its_behavior(shared, tmp_path):
    for name, workload in WORKLOADS.items():
        plan = make_plan(name, shared / "samples/configs/official")
        (tmp_path / "plan.yaml").write_text(yaml.safe_dump(plan.document))
        (behavior, settings), *_ = load_settings(tmp_path / "plan.yaml").behaviors.items()
        assert behavior == workload.behavior.name
        assert (settings.self_play is not None) == name.startswith("self-play")
        assert (settings.behavioral_cloning is not None) == name.startswith("gail")
        assert ("curiosity" in settings.reward_signals) == name.startswith("curiosity")
        assert (settings.trainer_type == "poca") == name.startswith("poca")


def test_operations_are_counted_through_loops_and_without_unused_products():
    @tf.function(jit_compile=True, autograph=False)
    def program(rows, kernel, images, filters):
        tf.matmul(kernel, kernel)
        states = tf.scan(
            lambda state, row: tf.tanh(state @ kernel + row), rows, rows[0], reverse=True
        )
        return states, tf.nn.conv2d(images, filters, 1, "VALID")

    arguments = map(tf.ones, [(7, 3, 5), (5, 5), (2, 4, 4, 3), (2, 2, 3, 6)])
    compiled = program.experimental_get_compiler_ir(*arguments)("optimized_hlo_serialized")
    # 7 products of 3 by 5 by 5, and 2 * 3 * 3 * 6 outputs that each sum 2 * 2 * 3 products.
    operations = operations_of(HloModuleProto.FromString(compiled))
    assert operations == 2 * (7 * 75 + 108 * 12)


def test_drawn_shapes_have_valid_settings_at_both_sizes(shared):
    for seed in range(20):
        usual = RandomShape.draw(seed)
        for shape in (usual, usual.grown()):
            configs = shared / "samples/configs/official"
            plan = plan_for("drawn", shape.workload(), configs)
            (settings,) = load_settings(plan.document).behaviors.values()
            assert settings.network_settings.layer_sizes == shape.layers
            assert settings.hyperparameters.buffer_size == shape.buffer
        assert shape.buffer_bytes == 100 * usual.buffer_bytes
