"""Tells before training whether the buffers will fit in memory. They fill only hours later."""

import logging

import psutil

from brainforge.config.errors import UserError
from brainforge.config.sections.behavior import BehaviorSettings
from brainforge.unity_envs.steps import Steps

logger = logging.getLogger(__name__)

_GIB = 1 << 30
_BOOKKEEPING_BYTES = 24  # a row's reward, link, age and flags


class BufferBudget:
    def __init__(self) -> None:
        self._claimed = 0

    def claim(self, first: Steps, settings: BehaviorSettings) -> None:
        """Add one behaviour. Its `first` steps show whether images are kept as bytes or floats."""
        continuous, branches = first.brain.spec.action_spec
        memory = settings.network_settings.memory
        row = sum(column[0].nbytes for column in (*first.observations, first.allowed))
        row += 4 * (continuous + len(branches) + (memory.memory_size if memory else 0))
        row += _BOOKKEEPING_BYTES
        size, others = settings.hyperparameters.buffer_size, self._claimed
        system = psutil.virtual_memory()
        self._claimed += size * row
        need = (
            f"The buffer of {first.brain.name!r} will take {size * row / _GIB:,.1f} GiB "
            f"(buffer_size {size:,} by {row:,} bytes)"
        ) + (f", beside {others / _GIB:,.1f} GiB for other behaviours" if others else "")
        if self._claimed > system.total:
            raise UserError(
                f"{need}, and this machine has {system.total / _GIB:,.1f} GiB. Lower buffer_size, "
                "or make the observations smaller."
            )
        if self._claimed > system.available:
            free = f"{system.available / _GIB:.1f} GiB are free"
            logger.warning("%s, and %s. Close other programs, or lower buffer_size.", need, free)
