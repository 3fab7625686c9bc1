"""This scene is for group rewards: one member must drop out so that another can escape."""

import numpy as np

from brainforge.unity_envs.scenes.scene import Behavior, GroupScene, vector
from brainforge.unity_envs.scenes.tasks import MOVES
from brainforge.unity_envs.steps import Actions

SIDE = 7
MEMBERS = 3
CELLS = np.argwhere(np.ones((SIDE, SIDE)))


class Escape(GroupScene):
    """Three agents share a room. Whoever steps on the trap drops out, but opens the door.

    The group earns 1 when a member reaches the open door, and pays 0.01 for every other step.
    Nobody has a reward of its own, so the one who dropped out is never paid. An agent sees the way
    to the trap, the way to the door, and whether that is open.
    """

    behavior = Behavior("Escape", vector(5), branch_sizes=(len(MOVES),), group_size=MEMBERS)
    step_limit = 20
    agents_per_area = 16 * MEMBERS

    def initialize(self) -> None:
        # Every member has its own copy of the room's state.
        self.position, self.trap, self.door = np.zeros((3, self.agents, 2), int)
        self.is_open, self.has_escaped = np.zeros((2, self.agents), bool)

    def restart(self, ids: np.ndarray) -> None:
        shuffled = CELLS[self.random.random((len(ids) // MEMBERS, len(CELLS))).argsort(axis=1)]
        self.position[ids] = shuffled[:, :MEMBERS].reshape(-1, 2)
        self.trap[ids] = self.for_members(shuffled[:, -1])
        self.door[ids] = self.for_members(shuffled[:, -2])
        self.is_open[ids] = False

    def observe(self) -> list[np.ndarray]:
        ways = np.hstack([self.trap - self.position, self.door - self.position]) / (SIDE // 2)
        return [np.column_stack([ways, self.is_open])]

    def act(self, actions: Actions) -> tuple[np.ndarray, np.ndarray]:
        self.position = (self.position + MOVES[actions.discrete[:, 0]]).clip(0, SIDE - 1)
        trapped = self._stands_on(self.trap) & ~self.is_open
        self.has_escaped = self.any_in_group(self._stands_on(self.door) & self.is_open)
        self.is_open |= self.any_in_group(trapped)
        return np.zeros(self.agents), trapped | self.has_escaped

    def group_rewards(self) -> np.ndarray:
        return np.where(self.has_escaped[::MEMBERS], 1.0, -0.01)

    def _stands_on(self, cells: np.ndarray) -> np.ndarray:
        return self.playing & (self.position == cells).all(axis=1)
