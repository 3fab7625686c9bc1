"""Trains networks that do not depend on each other at the same time, each on cores of its own.

Threads that share one network wait for each other at every product. These meet once per update.
XLA keeps a pool of threads for each device, so `runtime` presents the CPU as several devices.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import cycle
from typing import TypeVar

import tensorflow as tf
from tensorflow.python.ops import gen_resource_variable_ops as resources

Result = TypeVar("Result")


def side_by_side(jobs: Sequence[Callable[[], Result]]) -> list[Result]:
    """Returns when all are done. No job may use a variable that another changes."""
    devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")

    def run(job: Callable[[], Result], device: tf.config.LogicalDevice) -> Result:
        with tf.device(device.name):
            return job()

    with ThreadPoolExecutor(len(jobs)) as threads:
        return list(threads.map(run, jobs, cycle(devices)))


class StandIns:
    """Lets a compiled function run on the current device, though its variables are on another.

    Devices of one CPU share their memory, so a variable's value moves without a copy.
    """

    def __init__(self, function: tf.types.experimental.ConcreteFunction) -> None:
        here = tf.zeros([]).device
        self._pairs = [
            (variable, tf.Variable(variable))
            for variable in function.variables
            if variable.device != here
        ]
        handles = {variable.handle.ref(): stand_in.handle for variable, stand_in in self._pairs}
        function.set_external_captures(
            [handles.get(capture.ref(), capture) for capture in function.captured_inputs]
        )

    @contextmanager
    def in_place(self) -> Iterator[None]:
        for variable, stand_in in self._pairs:
            _move(variable, stand_in)
        yield
        for variable, stand_in in self._pairs:
            _move(stand_in, variable)


def _move(source: tf.Variable, target: tf.Variable) -> None:
    """As `assign`, whose checks take many times as long."""
    value = resources.read_variable_op(source.handle, source.dtype)
    resources.assign_variable_op(target.handle, value)
