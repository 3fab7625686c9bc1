"""Trains networks that do not depend on each other at the same time, each on cores of its own.

Threads that share one network wait for each other at every product. These meet once per update.
XLA keeps a pool of threads for each device, so `loading` presents the CPU as several devices.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import cycle
from typing import TypeVar

import tensorflow as tf

from brainforge.trainers.runtime.xla import XlaProgram

Result = TypeVar("Result")


def side_by_side(jobs: Sequence[Callable[[], Result]]) -> list[Result]:
    """Run the jobs and return their results. No job may use a variable that another changes."""
    if tf.config.functions_run_eagerly():  # A debugger is easier to use in one thread.
        return [job() for job in jobs]
    devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")

    def run(job: Callable[[], Result], device: tf.config.LogicalDevice) -> Result:
        with tf.device(device.name):
            return job()

    with ThreadPoolExecutor(len(jobs)) as threads:
        return list(threads.map(run, jobs, cycle(devices)))


class DeviceCopies:
    """Lets a program run on the current device, though its variables are on another.

    Devices of one CPU share their memory, so a variable's value moves without a copy.
    """

    def __init__(self, program: XlaProgram) -> None:
        here = tf.zeros([]).device
        self._pairs = [
            (variable, tf.Variable(variable))
            for variable in program.variables
            if variable.device != here
        ]
        handles = {variable.handle.ref(): copy.handle for variable, copy in self._pairs}
        program.captures = [handles.get(capture.ref(), capture) for capture in program.captures]

    @contextmanager
    def in_place(self) -> Iterator[None]:
        for variable, copy in self._pairs:
            _move(variable, copy)
        yield
        for variable, copy in self._pairs:
            _move(copy, variable)


def _move(source: tf.Variable, target: tf.Variable) -> None:
    """Copy one variable into another, without the checks of `assign`, which take longer."""
    value = tf.raw_ops.ReadVariableOp(resource=source.handle, dtype=source.dtype)
    tf.raw_ops.AssignVariableOp(resource=target.handle, value=value)
