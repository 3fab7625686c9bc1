"""State for each agent that is in an episode, as columns."""

import numpy as np

from brainforge.unity_envs.steps import PLAYER_SHIFT


class AgentTable:
    """Gives each live agent a slot in every column, and takes it back when its episode ends.

    table = AgentTable(score=np.float32(0))
    slots = table.slots(ids)
    table["score"][slots] += rewards
    """

    def __init__(self, **blanks: np.ndarray | np.generic) -> None:
        self._blanks = blanks
        self._columns = {name: np.array([blank]) for name, blank in blanks.items()}
        self._slots: dict[int, int] = {}
        self._free: list[int] = []
        self._recent = (b"", np.zeros(0, np.intp))  # Most turns bring the same agents again.

    def __getitem__(self, name: str) -> np.ndarray:
        return self._columns[name]

    def __len__(self) -> int:
        return len(self._slots)

    def slots(self, ids: np.ndarray) -> np.ndarray:
        """Newcomers start blank. That may move the columns, so look them up afterwards."""
        key = ids.tobytes()
        if key != self._recent[0]:
            known = self._slots
            slots = [known[id_] if id_ in known else self._admit(id_) for id_ in ids.tolist()]
            self._recent = key, np.array(slots, np.intp)
        return self._recent[1]

    def release(self, ids: np.ndarray) -> None:
        self._free += [self._slots.pop(id_) for id_ in ids.tolist() if id_ in self._slots]
        self._recent = (b"", np.zeros(0, np.intp))

    def release_round(self, round_: int) -> None:
        """Forgets all agents of a player that was reset or lost."""
        ids = self.ids()
        self.release(ids[ids >> PLAYER_SHIFT == round_])

    def ids(self) -> np.ndarray:
        return np.fromiter(self._slots, np.int64, len(self._slots))

    def _admit(self, id_: int) -> int:
        if not self._free:
            used = len(self._slots)
            self._free = list(reversed(range(used, 2 * used + 16)))
            for name, column in self._columns.items():
                self._columns[name] = np.resize(column, (2 * used + 16, *column.shape[1:]))
        slot = self._slots[id_] = self._free.pop()
        for name, blank in self._blanks.items():
            self._columns[name][slot] = blank
        return slot
