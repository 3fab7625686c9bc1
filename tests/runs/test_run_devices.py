"""With a GPU, all of a run but its updates stays on the CPU."""

import pytest
from tensorflow.python.eager import context

import brainforge
from brainforge.models.onnx.exporter import Exporter
from brainforge.trainers.runtime import devices
from brainforge.trainers.runtime.row_function import RowFunction


@pytest.mark.slow
def test_no_thread_leaves_the_device_to_tensorflow(tmp_path, monkeypatch, log):
    defaults = set()

    def watch(kind, name):
        method = getattr(kind, name)

        def watched(*arguments, **options):
            defaults.add((kind.__name__, context.context().device_name.rpartition("/")[2]))
            return method(*arguments, **options)

        monkeypatch.setattr(kind, name, watched)

    watch(RowFunction, "__call__")
    watch(Exporter, "file")
    monkeypatch.setattr(devices, "_sees_accelerator", lambda: True)
    config = {"default_settings": {"threaded": True, "max_steps": 3000}}
    flags = {"base_port": 0, "seed": 1, "results_dir": tmp_path, "device": "xpu"}
    run = brainforge.train(config, scene="ball", **flags)
    policy = brainforge.load_policy(run.folder)
    policy.act([[[0] * sensor.shape[0]] for sensor in policy.spec.observation_specs])
    assert defaults == {("RowFunction", "device:CPU:0"), ("Exporter", "device:CPU:0")}
    assert log.text.count("Device:") == 1
