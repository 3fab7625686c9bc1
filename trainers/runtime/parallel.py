"""Splits the work of an update: networks over cores, and a minibatch into slices that fit a cache.

Threads that share one network wait for each other at every product. Ours meet once per update.
XLA keeps a pool of threads for each device, so `loading` presents the CPU as several devices.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from copy import copy
from itertools import cycle
from typing import Any, TypeVar

import numpy as np
import optree
import tensorflow as tf

from brainforge.config.sections.hyperparameters import Hyperparameters
from brainforge.models.learning_model import LearningModel
from brainforge.trainers.runtime.xla import XlaProgram

Result = TypeVar("Result")
_ENTITIES_IN_A_SLICE = 512


def side_by_side(jobs: Sequence[Callable[[], Result]]) -> list[Result]:
    """Run the jobs and return their results. No job may use a variable that another changes."""
    if tf.config.functions_run_eagerly():  # A debugger is easier to use in one thread.
        return [job() for job in jobs]
    devices = tf.config.list_logical_devices("CPU")

    def run(job: Callable[[], Result], device: tf.config.LogicalDevice) -> Result:
        with tf.device(device.name):
            return job()

    with ThreadPoolExecutor(len(jobs)) as threads:
        return list(threads.map(run, jobs, cycle(devices)))


class DeviceCopies:
    """Runs a program on a device, with copies of those of its variables that are elsewhere.

    Devices of one CPU share their memory, so a variable's value moves between them without a copy.
    """

    def __init__(self, program: XlaProgram, device: str, copies_all: bool = False) -> None:
        with tf.device(device):
            self._device = here = tf.zeros([]).device
            copied = [v for v in program.variables if copies_all or v.device != here]
            self._pairs = [(variable, tf.Variable(variable)) for variable in copied]
        handles = {variable.handle.ref(): twin.handle for variable, twin in self._pairs}
        self._program = copy(program)
        self._program.captures = [handles.get(each.ref(), each) for each in program.captures]

    def run(self, *tensors: tf.Tensor) -> Any:
        with tf.device(self._device):
            return self._program(*tensors)

    def refresh(self) -> None:
        for variable, twin in self._pairs:
            _move(variable, twin)

    def values(self) -> list[np.ndarray]:
        return [twin.numpy() for _, twin in self._pairs]

    @contextmanager
    def in_place(self) -> Iterator[None]:
        """Bring the copies up to date, and afterwards give their values to the variables."""
        self.refresh()
        yield
        for variable, twin in self._pairs:
            _move(twin, variable)


def _move(source: tf.Variable, target: tf.Variable) -> None:
    """Copy one variable into another, without the checks of `assign`, which take longer."""
    value = tf.raw_ops.ReadVariableOp(resource=source.handle, dtype=source.dtype)
    tf.raw_ops.AssignVariableOp(resource=target.handle, value=value)


def useful_slices(model: LearningModel, settings: Hyperparameters) -> int:
    """Return how many slices a minibatch should have, which is 1 but for entities on one core.

    More cores are best at large products. Sequences and groups are not sliced.
    """
    entities = sum(s.shape[0] for s in model.spec.observation_specs if len(s.shape) == 2)
    has_one_core = tf.config.threading.get_intra_op_parallelism_threads() == 1
    has_plain_rows = model.sequence_length == settings.rows_per_step == 1
    if tf.config.functions_run_eagerly() or not (has_plain_rows and has_one_core):
        return 1
    size = settings.batch_size
    most = min(size, size * entities // _ENTITIES_IN_A_SLICE)
    return max((count for count in range(1, most + 1) if size % count == 0), default=1)


def mean_over_slices(function: Callable[[Any], Any], rows: Any, slices: int) -> Any:
    """Average the function over equal slices of `rows`. It maps nests of tensors to nests."""
    if slices == 1:
        return function(rows)
    columns, layout = optree.tree_flatten(rows)
    stacks = [tf.reshape(c, [slices, c.shape[0] // slices, *c.shape[1:]]) for c in columns]
    traced = tf.function(lambda *part: function(layout.unflatten(part)), autograph=False)
    of_slice = traced.get_concrete_function(*(stack[0] for stack in stacks))

    def add(total: Any, part: list[tf.Tensor]) -> Any:
        return tf.nest.map_structure(lambda sum_, one: sum_ + one / slices, total, of_slice(*part))

    zeros = tf.nest.map_structure(lambda one: tf.zeros(one.shape), of_slice.structured_outputs)
    return tf.foldl(add, stacks, zeros)
