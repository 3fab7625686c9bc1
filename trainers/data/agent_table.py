"""Keeps a few columns of state for each agent that is in an episode."""

from typing import Any

import numpy as np


class AgentTable:
    """Gives each agent an index into every column, and takes it back when the agent is released.

    table = AgentTable(score=0.0)
    indices = table.indices(ids)
    table["score"][indices] += rewards
    """

    def __init__(self, **defaults: np.ndarray | float) -> None:
        self._defaults = defaults
        self._columns = {name: np.array([default]) for name, default in defaults.items()}
        self._indices: dict[int, int] = {}
        self._free: list[int] = []
        self._cached = (b"", np.zeros(0, np.intp))  # Most turns bring the same agents again.

    def __getitem__(self, name: str) -> np.ndarray:
        return self._columns[name]

    def __len__(self) -> int:
        return len(self._indices)

    def indices(self, ids: np.ndarray) -> np.ndarray:
        """Return the agents' indices, adding new agents with the default values.

        Adding may reallocate the columns, so look them up afterwards.
        """
        key = ids.tobytes()
        if key != self._cached[0]:
            indices: list[Any] = list(map(self._indices.get, ids.tolist()))
            row = 0
            for _ in range(indices.count(None)):  # Python then loops over the new agents only.
                row = indices.index(None, row)
                indices[row] = self._add(int(ids[row]))
            self._cached = key, np.array(indices, np.intp)
        return self._cached[1]

    def all_indices(self) -> np.ndarray:
        """Return the index of every agent, in the order of `ids`."""
        return np.fromiter(self._indices.values(), np.intp, len(self._indices))

    def ids(self) -> np.ndarray:
        return np.fromiter(self._indices, np.int64, len(self._indices))

    def release(self, ids: np.ndarray) -> None:
        self._free += [self._indices.pop(id_) for id_ in ids.tolist() if id_ in self._indices]
        self._cached = (b"", np.zeros(0, np.intp))

    def _add(self, id_: int) -> int:
        if not self._free:
            used = len(self._indices)
            self._free = list(reversed(range(used, 2 * used + 16)))
            for name, column in self._columns.items():
                self._columns[name] = np.resize(column, (2 * used + 16, *column.shape[1:]))
        index = self._indices[id_] = self._free.pop()
        for name, default in self._defaults.items():
            self._columns[name][index] = default
        return index
