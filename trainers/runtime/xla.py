"""Compiles functions with XLA. No other module calls the private parts of TensorFlow.

Those parts may change in any release, so setup.py pins TensorFlow's minor version. To step through
a loss in a debugger, call `tf.config.run_functions_eagerly(True)` before training.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context, execute
from tensorflow.python.framework.ops import EagerTensor

_HOST = "/job:localhost/replica:0/task:0/device:CPU:0"  # in full, or TensorFlow makes a copy


def compiled(function: Callable[..., Any]) -> Any:
    return tf.function(function, jit_compile=True, autograph=False)


def host_tensor(array: np.ndarray) -> tf.Tensor:
    """Convert an array to a tensor. The checks of `tf.constant` would slow every turn down."""
    return EagerTensor(array, _HOST)


@contextmanager
def host_as_default() -> Iterator[None]:
    """Act as `tf.device` does, but without starting TensorFlow, which would fix its threads."""
    thread = context.context()
    earlier = thread.device_name, thread.device_spec
    thread._set_device(_HOST, tf.DeviceSpec.from_string(_HOST))
    try:
        yield
    finally:
        thread._set_device(*earlier)


class XlaProgram:
    """A function from tensors to a tuple of tensors, compiled for one signature.

    It runs as a single operation, because the Python around a public call takes longer than a small
    network. `captures` holds the handles of its `variables`, and a caller may swap them for others.
    """

    def __init__(self, function: Callable[..., tuple], *signature: tf.TensorSpec) -> None:
        self._function, self._context = function, context.context()
        self.name, self.variables, self.captures = "", [], []
        if not tf.config.functions_run_eagerly():
            self._concrete = concrete = compiled(function).get_concrete_function(*signature)
            self.name, self._outputs = concrete.name.decode(), len(concrete.outputs)
            self.variables, self.captures = concrete.variables, concrete.captured_inputs

    def __call__(self, *tensors: tf.Tensor) -> Any:
        if not self.name:
            return self._function(*tensors)
        inputs = [*tensors, *self.captures]
        return execute.execute(self.name, self._outputs, inputs, None, self._context)
