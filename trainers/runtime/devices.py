"""Chooses the GPU that updates may use, and keeps all other work on the CPU.

TensorFlow would put everything on a GPU that it sees. But acting is slower there, and a GPU's
rounding would fail the check of an exported model. This module loads without TensorFlow.
"""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

logger = logging.getLogger(__name__)

update_gpu: str | None = None
"""The name of the device on which `GradientSteps` tries its updates, if there is one."""


def choose_device(asked: str | None, trains: bool) -> None:
    """Hide all accelerators but the one asked for. If the caller `trains`, log the choice."""
    global update_gpu
    import tensorflow as tf

    kind, _, number = (asked or "gpu").partition(":")
    index, device_type = int(number or 0), "XPU" if kind == "xpu" else "GPU"
    is_possible = kind != "cpu" and (kind != "mps" or sys.platform == "darwin")
    found = tf.config.list_physical_devices(device_type) if is_possible else []
    chosen = found[index : index + 1]
    with suppress(RuntimeError):  # A calling program has started TensorFlow, so its choices stand.
        tf.config.set_visible_devices([*tf.config.list_physical_devices("CPU"), *chosen])
    if chosen:
        # The game needs its share. `set_memory_growth` is ignored once the CPU is several devices.
        os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    if not trains:
        return

    visible, update_gpu = tf.config.get_visible_devices(device_type), None
    if chosen and chosen[0] in visible:
        update_gpu = f"{device_type}:{visible.index(chosen[0])}"
        tf.config.experimental.enable_tensor_float_32_execution(False)  # It keeps only 3 digits.
        name = tf.config.experimental.get_device_details(chosen[0]).get("device_name", update_gpu)
        logger.info("Device: the CPU, and %s for the updates that it makes faster.", name)
    elif asked is None or kind == "cpu":
        logger.info("Device: the CPU.")
    else:
        reason = "this program has hidden it" if chosen else _why_absent(kind, len(found))
        logger.info("Device: the CPU, not %s, because %s.", asked, reason)


def _why_absent(kind: str, count: int) -> str:
    if count:
        return f"TensorFlow sees only {count} of that kind, numbered from 0"
    if kind in ("mps", "xpu") or sys.platform == "darwin":
        return "TensorFlow sees no such device"
    if sys.platform == "win32":
        return "TensorFlow supports no GPU on Windows, except inside WSL2"
    return """TensorFlow sees no GPU (it needs NVIDIA's driver, and pip install ".[gpu]")"""


@contextmanager
def on_cpu() -> Iterator[None]:
    """Make the CPU this thread's default device, for new variables and for operations."""
    from brainforge.trainers.runtime.xla import host_as_default

    with host_as_default() if _sees_accelerator() else nullcontext():
        yield


def _sees_accelerator() -> bool:
    import tensorflow as tf

    return bool(update_gpu) or any(d.device_type != "CPU" for d in tf.config.get_visible_devices())
