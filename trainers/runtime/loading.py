"""Loads TensorFlow without its log messages, and sets it up for this machine and this run."""

import gc
import importlib
import io
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, suppress
from types import ModuleType

from mlagents_envs.base_env import BehaviorSpec

from brainforge.config.sections.behavior import BehaviorSettings
from brainforge.config.settings import RunSettings
from brainforge.trainers.runtime.devices import choose_device

_STDERR = 2
_ALL_CORES = 0
_CPU_DEVICES = 3  # for an actor, a critic and the reward signals: see `side_by_side`
_LARGE_PRODUCT = 1 << 22
_XLA_FLAGS = (
    "--xla_cpu_prefer_vector_width=512",  # where the CPU has it
    "--xla_backend_optimization_level=2",  # Level 3 compiles longer, and runs no faster.
)


def load_tensorflow(settings: RunSettings, trains: bool = True) -> None:
    """Load TensorFlow. For a caller that `trains`, also choose the updates' device and log it."""
    os.environ["KERAS_BACKEND"] = "tensorflow"
    os.environ.setdefault("XLA_FLAGS", " ".join(_XLA_FLAGS))
    os.environ["TF_OVERRIDE_GLOBAL_THREADPOOL"] = "1"  # Each device gets threads of its own.
    if settings.debug:
        tf = _import_tensorflow()
    else:
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
        with _silenced_stderr():  # Some lines are printed before any log level is read.
            tf = _import_tensorflow()
            tf.config.list_physical_devices()
        tf.get_logger().setLevel(logging.ERROR)
        logging.getLogger("tf2onnx").setLevel(logging.ERROR)

    choose_device(settings.torch_settings.device, trains)
    # A calling program may have started TensorFlow already, and then its choices stand.
    with suppress(RuntimeError):
        tf.config.threading.set_inter_op_parallelism_threads(1)
        behaviors = [*settings.behaviors.values(), *filter(None, [settings.default_settings])]
        needs_all = any(_is_large(each) and _has_cores_to_spare(each) for each in behaviors)
        tf.config.threading.set_intra_op_parallelism_threads(_ALL_CORES if needs_all else 1)
        (cpu,) = tf.config.list_physical_devices("CPU")
        devices = [tf.config.LogicalDeviceConfiguration()] * _CPU_DEVICES
        tf.config.set_logical_device_configuration(cpu, devices)


def fit_threads_to(spec: BehaviorSpec, behavior: BehaviorSettings) -> None:
    """Use all cores for cameras and entities. This works only before any network is built."""
    is_large = any(len(sensor.shape) > 1 for sensor in spec.observation_specs)
    if is_large and _has_cores_to_spare(behavior):
        with suppress(RuntimeError):
            _import_tensorflow().config.threading.set_intra_op_parallelism_threads(_ALL_CORES)


def _import_tensorflow() -> ModuleType:
    """Import TensorFlow with garbage collection off, since it makes a million lasting objects."""
    if "tensorflow" not in sys.modules and gc.isenabled():
        gc.disable()
        try:
            for module in ("tensorflow", "keras"):
                importlib.import_module(module)
        finally:
            gc.freeze()
            gc.enable()
    return importlib.import_module("tensorflow")


def _has_cores_to_spare(behavior: BehaviorSettings) -> bool:
    """Return whether each of the networks that train side by side can have more than one core."""
    return (os.cpu_count() or 1) >= 2 * behavior.hyperparameters.independent_losses


def _is_large(behavior: BehaviorSettings) -> bool:
    """Return whether its matrix products last long enough for a second thread to wake."""
    rows = behavior.hyperparameters.batch_size * behavior.hyperparameters.rows_per_step
    return rows * max(behavior.network_settings.layer_sizes) ** 2 >= _LARGE_PRODUCT


@contextmanager
def _silenced_stderr() -> Iterator[None]:
    saved = os.dup(_STDERR)
    with open(os.devnull, "wb") as sink:  # noqa: PTH123
        os.dup2(sink.fileno(), _STDERR)
    try:
        # Python's stream for a Windows console raises if its descriptor is anything else.
        with redirect_stderr(io.StringIO() if sys.platform == "win32" else sys.stderr):
            yield
    finally:
        os.dup2(saved, _STDERR)
        os.close(saved)
