"""The choice of a device. A logical CPU device stands in for the GPU, with a made-up clock."""

from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf

from brainforge.trainers.runtime import devices, gpu_trial
from brainforge.trainers.runtime.gradient_steps import GradientSteps
from brainforge.trainers.runtime.parallel import DeviceCopies
from support.learners import Harness
from support.specs import CONTINUOUS, make_behavior


@pytest.fixture
def gpu(monkeypatch):
    """A GPU whose `seconds` for a call, and whose effect on a call's inputs, can be changed."""
    gpu = SimpleNamespace(seconds=0.5, alter=lambda inputs: inputs, calls=Counter(), now=0.0)
    run = DeviceCopies.run

    def run_and_tick(copies, *inputs):
        is_gpu = copies._device.endswith("CPU:2")
        gpu.now += gpu.seconds if is_gpu else 1
        gpu.calls["gpu" if is_gpu else "cpu"] += 1
        return run(copies, *(gpu.alter(inputs) if is_gpu else inputs))

    monkeypatch.setattr(devices, "update_gpu", "CPU:2")
    monkeypatch.setattr(DeviceCopies, "run", run_and_tick)
    monkeypatch.setattr(gpu_trial, "perf_counter", lambda: gpu.now)
    return gpu


def fail(inputs):
    raise tf.errors.ResourceExhaustedError(None, None, "out of memory")


@pytest.mark.parametrize(
    ("changes", "place", "message"),
    [
        ({}, "gpu", "run on the GPU. The GPU has 2.00 times"),
        ({"alter": lambda x: [*x[:2], x[2] * (1 + 1e-7)]}, "gpu", "run on the GPU"),
        ({"seconds": 4}, "cpu", "stay on the CPU. The GPU has 0.25 times"),
        ({"alter": lambda x: [*x[:2], x[2] * 1.1]}, "cpu", "gave other results"),
        ({"alter": lambda x: [*x[:2], x[2] * np.nan]}, "cpu", "gave other results"),
        ({"alter": fail}, "cpu", "out of memory"),
    ],
)
def test_updates_go_to_a_gpu_that_agrees_and_is_faster(gpu, log, changes, place, message):
    vars(gpu).update(changes)
    total = tf.Variable(1000.0)  # An error must count against the change, not against the value.

    def step(minibatch, _):
        total.assign_add(minibatch[0])
        return {"loss": tf.constant(0.0)}

    steps = GradientSteps(step, most=3)
    steps(np.float32, np.array([[1], [2], [3]]), ())
    gpu.calls.clear()
    steps(np.float32, np.array([[4]]), ())
    assert gpu.calls == {place: 1}
    assert total.numpy() == pytest.approx(1010)
    assert total.device.endswith("CPU:0")
    [line] = log.messages
    assert message in line


@pytest.mark.slow
@pytest.mark.parametrize("trainer_type", ["ppo", "sac"])
def test_a_trial_changes_no_result(gpu, log, monkeypatch, trainer_type):
    def learned():
        learner = Harness(make_behavior(trainer_type), CONTINUOUS)
        return learner.learn() | learner.learn() | learner.weights()

    on_gpu = learned()
    assert "run on the GPU" in log.text
    assert "other results" not in log.text
    monkeypatch.setattr(devices, "update_gpu", None)
    np.testing.assert_equal(on_gpu, learned())


@pytest.fixture
def machine(monkeypatch):
    """TensorFlow's view of a machine that has `count` GPUs."""
    machine = SimpleNamespace(count=0, visible=[], uses_tf32=True)

    def physical(kind):
        return [f"{kind}{n}" for n in range({"CPU": 1, "GPU": machine.count}.get(kind, 0))]

    def visible(kind):
        return [device for device in machine.visible if device.startswith(kind)]

    config, experimental = tf.config, tf.config.experimental
    monkeypatch.setattr(config, "list_physical_devices", physical)
    monkeypatch.setattr(config, "get_visible_devices", visible)
    monkeypatch.setattr(config, "set_visible_devices", machine.visible.extend)
    monkeypatch.setattr(experimental, "get_device_details", lambda name: {"device_name": name})
    monkeypatch.setattr(
        experimental,
        "enable_tensor_float_32_execution",
        lambda on: setattr(machine, "uses_tf32", on),
    )
    monkeypatch.setattr(devices, "update_gpu", None)
    monkeypatch.setattr(devices, "sys", SimpleNamespace(platform="linux"))
    monkeypatch.setenv("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    return machine


@pytest.mark.parametrize(
    ("count", "asked", "used", "message"),
    [
        (0, None, None, "Device: the CPU."),
        (0, "cuda", None, "not cuda, because TensorFlow sees no GPU"),
        (2, "cpu", None, "Device: the CPU."),
        (2, "mps", None, "not mps, because TensorFlow sees no such device"),
        (2, "xpu", None, "not xpu, because TensorFlow sees no such device"),
        (2, "cuda:2", None, "not cuda:2, because TensorFlow sees only 2"),
        (2, None, "GPU0", "the CPU, and GPU0 for the updates"),
        (2, "cuda:1", "GPU1", "the CPU, and GPU1 for the updates"),
    ],
)
def test_one_line_names_the_device(machine, log, count, asked, used, message):
    machine.count = count
    devices.choose_device(asked, trains=True)
    assert machine.visible == ["CPU0", *filter(None, [used])]
    assert (devices.update_gpu, machine.uses_tf32) == (("GPU:0", False) if used else (None, True))
    [line] = log.messages
    assert message in line


def test_a_caller_that_does_not_train_says_nothing_and_leaves_a_run_its_gpu(machine, log):
    devices.update_gpu = "GPU:0"
    devices.choose_device("cpu", trains=False)
    assert (log.messages, devices.update_gpu) == ([], "GPU:0")


def test_on_cpu_holds_for_new_variables_and_ends_with_its_block(gpu):
    with tf.device(devices.update_gpu):  # as TensorFlow prefers a GPU
        with devices.on_cpu():
            assert tf.Variable(1.0).device.endswith("CPU:0")
        assert tf.Variable(1.0).device.endswith("CPU:2")
