"""Runs many gradient steps in one call of an XLA program, compiled once for each shape."""

import math
import threading
from collections.abc import Callable, Sequence
from functools import partial, reduce
from operator import or_
from typing import Any

import numpy as np
import optree
import tensorflow as tf

from brainforge.trainers.runtime import devices
from brainforge.trainers.runtime.gpu_trial import is_better_on
from brainforge.trainers.runtime.parallel import DeviceCopies, side_by_side
from brainforge.trainers.runtime.xla import XlaProgram, compiled

_CHUNK_BYTES = 8 << 20
_TRACING = threading.Lock()
"""Tracing holds the GIL and compiling does not, so one network compiles while the next traces."""

Step = Callable[[Any, Any], dict[str, tf.Tensor]]


class GradientSteps:
    """Compiles `step(minibatch, settings) -> figures`, and the loop over minibatches around it.

    steps = GradientSteps(step, most=100)
    means = steps(gather, rows, settings)  # gather(rows[i:j]) gives those minibatches
    """

    STOP = "stop"
    """The tag of a figure that ends the update once it is above 0."""

    def __init__(self, step: Step, most: int) -> None:
        """`most` is the largest number of minibatches that go into one call."""
        self._step, self._most = step, most
        self._loop: StepLoop | None = None

    def __call__(
        self, gather: Callable[[np.ndarray], Any], rows: np.ndarray, settings: Any
    ) -> dict[str, float]:
        """Take a step for each minibatch of `rows`, and return the mean of each figure."""
        settings = optree.tree_map(np.float32, settings)
        if not self._loop:
            with _TRACING:
                self._loop = StepLoop(self._step, gather(rows[:1]), settings, self._most)
        loop, history = self._loop, []

        def chunk(at: int) -> Any:
            # Every call has the same shapes: a short one is padded, and told where to stop.
            return gather(rows[np.minimum(np.arange(at, at + loop.length), len(rows) - 1)])

        first = chunk(0)
        if _kinds(first) != loop.kinds:  # A group has grown, or a camera changed its compression.
            self._loop = None
            return self(gather, rows, settings)
        loop.try_gpu(first, len(rows), settings)
        with loop.copies.in_place():
            for at in range(0, len(rows), loop.length):
                count = min(loop.length, len(rows) - at)
                figures, has_stopped = loop.run(chunk(at) if at else first, count, settings)
                history.append(figures)
                if has_stopped:
                    break
        means = np.concatenate(history).mean(axis=0).tolist()
        return {tag: mean for tag, mean in zip(loop.tags, means, strict=True) if tag != self.STOP}


class IndependentSteps:
    """Runs steps that share no variables over the same minibatches, all at the same time."""

    def __init__(self, steps: Sequence[Step], most: int) -> None:
        self._steps = [GradientSteps(step, most) for step in steps]

    def __call__(self, *arguments: Any, also: Callable[[], dict]) -> dict[str, float]:
        """Call each step's `GradientSteps` with these arguments, while `also` runs beside them."""
        jobs: list[Callable[[], dict]] = [partial(steps, *arguments) for steps in self._steps]
        return reduce(or_, side_by_side([*jobs, also]))


class StepLoop:
    """Loops a step over minibatches shaped like those in `example`, whose arrays are [1, ...]."""

    def __init__(self, step: Step, example: Any, settings: Any, most: int) -> None:
        columns, layout = optree.tree_flatten(example)
        values, settings_layout = optree.tree_flatten(settings)
        self.kinds, values_spec = _kinds(example), tf.TensorSpec([len(values)])
        calls = math.ceil(most * sum(column.nbytes for column in columns) / _CHUNK_BYTES)
        self.length = max(1, math.ceil(most / max(1, calls)))

        def flat_step(columns: list[tf.Tensor], values: tf.Tensor) -> dict[str, tf.Tensor]:
            return step(layout.unflatten(columns), settings_layout.unflatten(tf.unstack(values)))

        self._step: Any = flat_step
        if not tf.config.functions_run_eagerly():
            minibatch = [tf.TensorSpec(shape, dtype) for shape, dtype in self.kinds]
            self._step = compiled(flat_step).get_concrete_function(minibatch, values_spec)
            if any(op.type.startswith("Conv") for op in self._step.graph.get_operations()):
                self.length = 1  # XLA makes convolutions many times slower inside a loop.

        chunk = [tf.TensorSpec([self.length, *shape], dtype) for shape, dtype in self.kinds]
        self._program = XlaProgram(self._loop, tf.TensorSpec([], "int32"), values_spec, *chunk)
        self.name = self._program.name  # as in profiles, and in what XLA dumps
        self.copies = DeviceCopies(self._program, tf.zeros([]).device)
        self._untried_gpu = None if tf.config.functions_run_eagerly() else devices.update_gpu

    def try_gpu(self, minibatches: Any, total: int, settings: Any) -> None:
        """The first time, move to the GPU if it is better at an update of `total` minibatches."""
        if gpu := self._untried_gpu:
            self._untried_gpu = None
            inputs = _as_inputs(minibatches, min(total, self.length), settings)
            name = f"The updates of {next(iter(self.tags), 'a network')}"
            if is_better_on(gpu, self._program, inputs, math.ceil(total / self.length), name):
                self.copies = DeviceCopies(self._program, gpu)

    def run(self, minibatches: Any, count: int, settings: Any) -> tuple[np.ndarray, bool]:
        """Return the figures [steps taken, tags], and whether the last step asked to stop."""
        done, has_stopped, figures = self.copies.run(*_as_inputs(minibatches, count, settings))
        return figures.numpy()[: done.numpy()], has_stopped.numpy()

    def _loop(self, count: tf.Tensor, values: tf.Tensor, *columns: tf.Tensor) -> tuple:
        def take_step(index: Any, _: Any, history: tf.TensorArray) -> tuple:
            figures = self._step([tf.gather(column, index) for column in columns], values)
            self.tags = list(figures)
            stops = tf.convert_to_tensor(figures.get(GradientSteps.STOP, 0.0)) > 0
            return index + 1, stops, history.write(index, list(figures.values()))

        start = (tf.constant(0), tf.constant(False), tf.TensorArray(tf.float32, self.length))
        if self.length == 1:
            done, stops, history = take_step(*start)
        else:
            done, stops, history = tf.while_loop(
                lambda index, stops, _: (index < count) & ~stops, take_step, start
            )
        return done, stops, history.stack()


def _as_inputs(minibatches: Any, count: int, settings: Any) -> list[tf.Tensor]:
    # An operation takes an array in with one copy, and `tf.constant` with two.
    columns = [tf.raw_ops.Identity(input=array) for array in optree.tree_leaves(minibatches)]
    return [tf.constant(count), tf.constant(optree.tree_leaves(settings), tf.float32), *columns]


def _kinds(minibatches: Any) -> list[tuple]:
    return [(column.shape[1:], column.dtype) for column in optree.tree_leaves(minibatches)]
