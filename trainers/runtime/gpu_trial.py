"""Tries an update on the CPU and on a GPU, to find out where it should run.

Each device works on copies of the variables, so a trial teaches the networks nothing.
"""

import logging
import threading
from collections.abc import Sequence
from functools import partial
from time import perf_counter
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from brainforge.trainers.runtime.faults import describe_error
from brainforge.trainers.runtime.parallel import DeviceCopies
from brainforge.trainers.runtime.xla import XlaProgram

logger = logging.getLogger(__name__)

_ONE_AT_A_TIME = threading.Lock()  # or the networks' trials would slow each other
_TIMINGS = 3
_RELATIVE_ERROR, _ABSOLUTE_ERROR = 0.02, 1e-5


class _Outcome(NamedTuple):
    effects: list[np.ndarray]  # of one step: each figure, and the change of each variable
    seconds: float  # for a whole update


def is_better_on(
    gpu: str, program: XlaProgram, inputs: Sequence[tf.Tensor], calls: int, name: str
) -> bool:
    """Return whether a `StepLoop`'s program agrees with the CPU on `gpu`, and is faster there.

    An update makes `calls` calls like `program(*inputs)`. The log calls the update `name`.
    """
    with _ONE_AT_A_TIME:
        here = _try(tf.zeros([]).device, program, inputs, calls)
        try:
            there = _try(gpu, program, inputs, calls)
        except (tf.errors.OpError, RuntimeError) as error:  # no memory, driver or compiler
            logger.warning("%s stay on the CPU. The GPU failed: %s", name, describe_error(error))
            return False
    if not all(map(_agree, here.effects, there.effects)):
        logger.warning("%s stay on the CPU, because the GPU gave other results.", name)
        return False
    speedup = here.seconds / there.seconds
    place = "run on the GPU" if speedup > 1 else "stay on the CPU"
    logger.info("%s %s. The GPU has %.2f times the CPU's speed.", name, place, speedup)
    return speedup > 1


def _try(device: str, program: XlaProgram, inputs: Sequence[tf.Tensor], calls: int) -> _Outcome:
    before = [variable.numpy() for variable in program.variables]
    copies = DeviceCopies(program, device, copies_all=True)
    # Only one step is compared, because rounding errors grow with each. It also compiles.
    *_, figures = copies.run(tf.constant(1), *inputs[1:])
    changes = map(partial(np.subtract, dtype=float), copies.values(), before)
    effects = [*figures.numpy()[0], *changes]

    def time_update() -> float:
        began = perf_counter()
        copies.refresh()
        copies.values()  # An update moves the variables there and back once.
        moved = perf_counter()
        copies.run(*inputs)[-1].numpy()
        return moved - began + calls * (perf_counter() - moved)

    return _Outcome(effects, min(time_update() for _ in range(_TIMINGS)))


def _agree(expected: np.ndarray, found: np.ndarray) -> bool:
    """Compare whole arrays, since Adam magnifies the rounding of each gradient that is near 0."""
    allowed = _RELATIVE_ERROR * np.linalg.norm(expected) + _ABSOLUTE_ERROR * np.sqrt(expected.size)
    return bool(np.linalg.norm(found - expected) <= allowed)
