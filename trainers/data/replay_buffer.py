"""The replay buffer of the off-policy algorithms."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import optree

from brainforge.models.columns import Choices, Inputs
from brainforge.trainers.data.experience import NO_ROW, Experience, Transitions, take
from brainforge.trainers.data.sequences import sequences_from, time_major
from brainforge.unity_envs.steps import as_floats


class _Ring(NamedTuple):
    """The columns of `Experience` that replay keeps. Their names are keys of the saved buffer."""

    inputs: Inputs
    choices: Choices
    rewards: np.ndarray
    next_row: np.ndarray  # a place in the ring
    terminal: np.ndarray
    ages: np.ndarray


class ReplayBuffer:
    """Keeps the newest rows of experience in a ring.

    Links point forward in time, so overwriting the oldest rows leaves none dangling.
    """

    def __init__(self, capacity: int, length: int) -> None:
        self._capacity, self._length = capacity, length
        self._ring: _Ring | None = None
        self._written = 0  # Row n of all that were ever written has the place n % capacity.
        self._last_block = np.zeros(0, np.intp)  # the n of each of its rows

    def __len__(self) -> int:
        return min(self._written, self._capacity)

    def add(self, block: Experience) -> None:
        """Store a block. Its carried rows are here already, and are linked to the new ones."""
        carried = self._last_block[block.carried_from]
        fresh = self._written + np.arange(len(block.next_row) - len(carried))
        self._last_block = numbers = np.concatenate([carried, fresh])
        self._written += len(fresh)
        places = numbers % self._capacity
        links = np.where(block.next_row == NO_ROW, NO_ROW, places[block.next_row])
        rows = _Ring(**{name: getattr(block, name) for name in _Ring._fields})
        kept = np.flatnonzero(numbers >= self._written - self._capacity)
        self._write(places[kept], take(rows._replace(next_row=links), kept))

    def _write(self, places: np.ndarray, rows: _Ring) -> None:
        def write(column: np.ndarray, new: np.ndarray) -> np.ndarray:
            if column.dtype != new.dtype:  # a camera changed its compression
                column, new = as_floats(column), as_floats(new)
            column[places] = new
            return column

        ring = self._ring or optree.tree_map(
            lambda column: np.zeros((self._capacity, *column.shape[1:]), column.dtype), rows
        )
        self._ring = optree.tree_map(write, ring, rows)

    def draw(self, shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray | None:
        """Draw the first rows of sequences uniformly, or return None if no step is whole yet.

        They start at multiples of the length within their episodes, so that an episode's first
        sequence is learned from its true, blank memory.
        """
        assert self._ring
        count, found = int(np.prod(shape)), np.zeros(0, np.intp)
        while len(found) < count:
            rows = self._starts_among(random.integers(len(self), size=2 * count * self._length))
            if not (len(rows) or len(self._starts_among(np.arange(len(self))))):
                return None
            found = np.concatenate([found, rows])
        return found[:count].reshape(shape)

    def _starts_among(self, rows: np.ndarray) -> np.ndarray:
        assert self._ring
        is_step = self._ring.next_row[rows] != NO_ROW
        return rows[is_step & (self._ring.ages[rows] % self._length == 0)]

    def gather(self, starts: np.ndarray) -> Transitions:
        """Return one minibatch of sequences for each row of `starts`."""
        assert self._ring
        ring, width = self._ring, starts.shape[1]
        rows = time_major(sequences_from(starts, ring.next_row, self._length + 1))
        before, after = rows[:, :-width], rows[:, width:]
        return Transitions(
            inputs=take(ring.inputs, rows),
            choices=take(ring.choices, before),
            rewards=ring.rewards[before],
            terminal=ring.terminal[after],
            is_step=(after != NO_ROW).astype(np.float32),
        )

    def state(self) -> dict[str, np.ndarray]:
        """Return the filled part of the ring, without copying it."""
        if self._ring is None:
            return {}
        accessors, columns, _ = optree.tree_flatten_with_accessor(self._ring)
        named = {_name(at): c[: len(self)] for at, c in zip(accessors, columns, strict=True)}
        return {"oldest": np.array(self._written % len(self)), **named}

    def restore(self, state: Mapping[str, np.ndarray], example: Inputs) -> None:
        """Fill an empty ring of any capacity with the newest rows of a saved one."""
        blank: dict[str, Any] = dict.fromkeys(_Ring._fields, 0)
        layout = _Ring(**blank)._replace(inputs=example, choices=Choices(0, 0))
        rows = optree.tree_map_with_accessor(lambda at, _: state[_name(at)], layout)
        oldest = int(state["oldest"])
        size = len(rows.next_row)
        self._written = kept = min(size, self._capacity)
        first = oldest + size - kept
        rows = take(rows, (first + np.arange(kept)) % size)
        links = np.where(rows.next_row == NO_ROW, NO_ROW, (rows.next_row - first) % size)
        self._write(np.arange(kept), rows._replace(next_row=links))


def _name(accessor: Any) -> str:
    """Return a column's key in the saved buffer, such as `inputs.observations.0`."""
    return ".".join(str(getattr(entry, "field", entry.entry)) for entry in accessor)
