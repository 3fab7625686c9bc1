"""Decides how long a crowd's block may grow, and tells before training whether buffers will fit."""

import logging

from brainforge.config.errors import UserError
from brainforge.config.memory import memory_limits
from brainforge.config.sections.behavior import BehaviorSettings
from brainforge.config.sections.hyperparameters import OffPolicySettings
from brainforge.unity_envs.steps import Steps

logger = logging.getLogger(__name__)

SHORTEST_PIECE = 32
"""An on-policy block should hold this many steps of an episode before it cuts the episode."""
_FEWEST_UPDATES = 20
_GIB = 1 << 30
_BOOKKEEPING_BYTES = 64  # a row's rewards, link, ids, age and flags
_COPIES_IN_UPDATE = 12  # of a minibatch as floats: the layers and gradients of two networks
_COMPILER_BYTES = 800 << 20  # The speed table's runs grow by about this, whatever their buffers.
_COPIES_OF_TURN = 3  # as it is received, decoded and stored


def shortest_piece(settings: BehaviorSettings) -> int:
    memory = settings.network_settings.memory
    return min(settings.time_horizon, max(SHORTEST_PIECE, memory.sequence_length if memory else 1))


def longest_block(settings: BehaviorSettings, row_bytes: int) -> int:
    """Return how many steps a block may wait for long pieces. The run must still have updates."""
    return min(settings.max_steps // _FEWEST_UPDATES, _GIB // row_bytes)


class BufferBudget:
    def __init__(self) -> None:
        self._claimed = 0

    def claim(self, first: Steps, settings: BehaviorSettings, players: int = 1) -> None:
        """Add one behaviour. Its `first` steps show whether images are kept as bytes or floats."""
        row, agents = _row_bytes(first, settings), len(first) * players
        rows, others = _rows_held(settings, agents, row), self._claimed
        total, available = (max(0, size - _COMPILER_BYTES) for size in memory_limits())
        numbers = sum(column[0].size for column in first.observations)
        update = _COPIES_IN_UPDATE * settings.hyperparameters.batch_size * 4 * numbers
        size = (rows + _COPIES_OF_TURN * agents) * row + update
        self._claimed += size
        need = (
            f"The buffer of {first.brain.name!r} and its updates will take {size / _GIB:,.1f} GiB "
            f"({rows:,} steps of {row:,} bytes, for {agents:,} agents and buffer_size "
            f"{settings.hyperparameters.buffer_size:,})"
        ) + (f", beside {others / _GIB:,.1f} GiB for other behaviours" if others else "")
        if self._claimed > total:
            raise UserError(
                f"{need}, and this machine has {total / _GIB:,.1f} GiB for it. Lower buffer_size, "
                "batch_size or the number of agents, or make the observations smaller."
            )
        if self._claimed > available:
            free = f"{available / _GIB:.1f} GiB are free"
            logger.warning("%s, and %s. Close other programs, or lower buffer_size.", need, free)


def _row_bytes(first: Steps, settings: BehaviorSettings) -> int:
    continuous, branches = first.brain.spec.action_spec
    memory = settings.network_settings.memory
    networks = 4 if isinstance(settings.hyperparameters, OffPolicySettings) else 2
    numbers = 2 * (continuous + len(branches)) + (networks * memory.memory_size if memory else 0)
    seen = sum(column[0].nbytes for column in (*first.observations, first.allowed))
    return seen + 4 * numbers + _BOOKKEEPING_BYTES


def _rows_held(settings: BehaviorSettings, agents: int, row_bytes: int) -> int:
    size = settings.hyperparameters.buffer_size
    extra = 2 * agents  # A block overshoots by a turn, and holds each agent's next observation.
    if isinstance(settings.hyperparameters, OffPolicySettings):
        return min(size, 2 * settings.max_steps) + 2 * extra  # An episode's end takes a row too.
    crowded = min(agents * shortest_piece(settings), longest_block(settings, row_bytes))
    rows = max(size, crowded) + extra
    # Two blocks are held while one is learned in a thread, or is copied into a larger buffer.
    return 2 * rows if settings.threaded or rows > 2 * size else rows
