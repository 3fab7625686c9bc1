"""Loads TensorFlow without its chatter, and sets it up for this machine and this run."""

import importlib
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager

from brainforge.config.errors import UserError
from brainforge.config.settings import RunSettings

_STDERR = 2


def load_tensorflow(settings: RunSettings) -> None:
    os.environ["KERAS_BACKEND"] = "tensorflow"
    if settings.debug:
        tf = importlib.import_module("tensorflow")
    else:
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
        with _silenced_stderr():  # Some lines are printed before any log level is read.
            tf = importlib.import_module("tensorflow")
            tf.config.list_physical_devices()
        tf.get_logger().setLevel(logging.ERROR)
        logging.getLogger("tf2onnx").setLevel(logging.ERROR)

    try:
        _choose_device(settings.torch_settings.device)
        tf.config.threading.set_inter_op_parallelism_threads(1)
        tf.config.threading.set_intra_op_parallelism_threads(int(os.environ.get("INTRA", 1)))
    except RuntimeError:
        pass  # The calling program has already started TensorFlow, and its choices stand.


def _choose_device(device: str | None) -> None:
    import tensorflow as tf

    gpus = tf.config.list_physical_devices("GPU")
    kind, _, number = (device or ("gpu" if gpus else "cpu")).partition(":")
    index = int(number or 0)
    if kind != "cpu" and index >= len(gpus):
        raise UserError(
            f"The device {device} was asked for, but TensorFlow sees {len(gpus)} GPUs. "
            "Use --device cpu, or install tensorflow[and-cuda] on Linux or WSL2."
        )
    chosen = [] if kind == "cpu" else [gpus[index]]
    tf.config.set_visible_devices(chosen, "GPU")
    for gpu in chosen:
        tf.config.experimental.set_memory_growth(gpu, True)  # The game needs its share.


@contextmanager
def _silenced_stderr() -> Iterator[None]:
    saved = os.dup(_STDERR)
    with open(os.devnull, "wb") as sink:  # noqa: PTH123
        os.dup2(sink.fileno(), _STDERR)
    try:
        yield
    finally:
        os.dup2(saved, _STDERR)
        os.close(saved)
