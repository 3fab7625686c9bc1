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

from brainforge.trainers.runtime.parallel import StandIns, side_by_side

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
    """A figure that ends the update once it is above 0."""

    def __init__(self, step: Step, most: int) -> None:
        """At `most` this many minibatches go into one call."""
        self._step, self._most = step, most
        self._loop: StepLoop | None = None

    def __call__(
        self, gather: Callable[[np.ndarray], Any], rows: np.ndarray, settings: Any
    ) -> dict[str, float]:
        """The mean of each figure."""
        settings = optree.tree_map(np.float32, settings)
        if not self._loop:
            with _TRACING:
                self._loop = StepLoop(self._step, gather(rows[:1]), settings, self._most)
        loop, history = self._loop, []

        def chunk(at: int) -> Any:
            # Every call has the same shapes: a short one is padded, and told where to stop.
            return gather(rows[np.minimum(np.arange(at, at + loop.length), len(rows) - 1)])

        first = chunk(0)
        if not loop.fits(first):  # A group has grown, or a camera has changed its compression.
            self._loop = None
            return self(gather, rows, settings)
        with loop.stand_ins.in_place():
            for at in range(0, len(rows), loop.length):
                count = min(loop.length, len(rows) - at)
                figures, has_stopped = loop.run(chunk(at) if at else first, count, settings)
                history.append(figures)
                if has_stopped:
                    break
        means = np.concatenate(history).mean(axis=0).tolist()
        return {
            name: mean for name, mean in zip(loop.names, means, strict=True) if name != self.STOP
        }


class IndependentSteps:
    """Runs steps that share no variables over the same minibatches, all at the same time."""

    def __init__(self, steps: Sequence[Step], most: int) -> None:
        self._steps = [GradientSteps(step, most) for step in steps]

    def __call__(self, *arguments: Any, also: Callable[[], dict]) -> dict[str, float]:
        """Call each step's `GradientSteps` with these arguments, while `also` runs beside them."""
        jobs = [partial(steps, *arguments) for steps in self._steps]
        return reduce(or_, side_by_side([*jobs, also]))


class StepLoop:
    """The program for minibatches like those in `example`, whose arrays are [1, ...]."""

    def __init__(self, step: Step, example: Any, settings: Any, most: int) -> None:
        columns, layout = optree.tree_flatten(example)
        self._kinds = _kinds(example)
        values, settings_layout = optree.tree_flatten(settings)

        def flat_step(columns: list[tf.Tensor], values: tf.Tensor) -> dict[str, tf.Tensor]:
            return step(layout.unflatten(columns), settings_layout.unflatten(tf.unstack(values)))

        values_spec = tf.TensorSpec([len(values)])
        traced = tf.function(flat_step, jit_compile=True, autograph=False)
        self._step = traced.get_concrete_function(
            [tf.TensorSpec(column.shape[1:], column.dtype) for column in columns], values_spec
        )
        self.names = list(self._step.structured_outputs)
        calls = math.ceil(most * sum(column.nbytes for column in columns) / _CHUNK_BYTES)
        self.length = max(1, math.ceil(most / max(1, calls)))
        if any(op.type.startswith("Conv") for op in self._step.graph.get_operations()):
            self.length = 1  # XLA makes convolutions many times slower inside a loop.

        chunk = [tf.TensorSpec([self.length, *c.shape[1:]], c.dtype) for c in columns]
        program = tf.function(self._take_steps, jit_compile=True, autograph=False)
        self._program = program.get_concrete_function(
            chunk, tf.TensorSpec([], "int32"), values_spec
        )
        self.name = self._program.name.decode()  # as in profiles, and in what XLA dumps
        self.stand_ins = StandIns(self._program)

    def fits(self, minibatches: Any) -> bool:
        return _kinds(minibatches) == self._kinds

    def run(self, minibatches: Any, count: int, settings: Any) -> tuple[np.ndarray, bool]:
        """The figures [steps taken, names], and whether the last step asked to stop."""
        # An operation takes an array in with one copy, and `tf.constant` with two.
        columns = [tf.raw_ops.Identity(input=array) for array in optree.tree_leaves(minibatches)]
        values = tf.constant(optree.tree_leaves(settings), tf.float32)
        # The flat call skips the matching of arguments, which takes half a millisecond.
        done, has_stopped, figures = self._program.inference_fn.call_flat(
            *columns, tf.constant(count), values, *self._program.captured_inputs
        )
        return figures.numpy()[: done.numpy()], has_stopped.numpy()

    def _take_steps(self, columns: list[tf.Tensor], count: tf.Tensor, values: tf.Tensor) -> tuple:
        def take_step(index: Any, _: Any, history: tf.TensorArray) -> tuple:
            figures = self._step([tf.gather(column, index) for column in columns], values)
            stops = tf.convert_to_tensor(figures.get(GradientSteps.STOP, 0.0)) > 0
            return index + 1, stops, history.write(index, [figures[name] for name in self.names])

        start = (tf.constant(0), tf.constant(False), tf.TensorArray(tf.float32, self.length))
        if self.length == 1:
            done, stops, history = take_step(*start)
        else:
            done, stops, history = tf.while_loop(
                lambda index, stops, _: (index < count) & ~stops, take_step, start
            )
        return done, stops, history.stack()


def _kinds(minibatches: Any) -> list[tuple]:
    return [(column.shape[1:], column.dtype) for column in optree.tree_leaves(minibatches)]
