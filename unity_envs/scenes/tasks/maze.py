"""This scene is for masked discrete actions: walk around the walls to a goal."""

import numpy as np

from brainforge.unity_envs.scenes.scene import Behavior, Scene, vector
from brainforge.unity_envs.scenes.tasks import MOVES, read_plan
from brainforge.unity_envs.steps import Actions

PLAN = """
#########
#.......#
#.#.#.#.#
#.......#
#.#.#.#.#
#.......#
#.#.#.#.#
#.......#
#########
"""
WALLS = read_plan(PLAN) == "#"
FLOOR = np.argwhere(~WALLS)
CENTRE = len(WALLS) // 2


class Maze(Scene):
    """Reaching the goal pays 1, and every other step costs 0.01.

    The agent sees where it stands and the way to the goal, but no walls. Moves into them are
    masked; making one all the same costs 1 and ends the episode.
    """

    behavior = Behavior("Maze", vector(4), branch_sizes=(len(MOVES),), masked=True)
    step_limit = 30
    agents_per_area = 16

    def initialize(self) -> None:
        self.position = np.zeros((self.agents, 2), int)
        self.goal = np.zeros((self.agents, 2), int)

    def restart(self, ids: np.ndarray) -> None:
        start = self.random.integers(len(FLOOR), size=len(ids))
        elsewhere = (start + self.random.integers(1, len(FLOOR), len(ids))) % len(FLOOR)
        self.position[ids], self.goal[ids] = FLOOR[start], FLOOR[elsewhere]

    def observe(self) -> list[np.ndarray]:
        return [np.hstack([self.position - CENTRE, self.goal - self.position]) / CENTRE]

    def forbidden(self) -> np.ndarray:
        return _is_wall(self.position[:, None] + MOVES)

    def act(self, actions: Actions) -> tuple[np.ndarray, np.ndarray]:
        self.position += MOVES[actions.discrete[:, 0]]
        crashed = _is_wall(self.position)
        arrived = (self.position == self.goal).all(axis=1)
        return np.where(arrived, 1.0, np.where(crashed, -1.0, -0.01)), arrived | crashed


def _is_wall(cells: np.ndarray) -> np.ndarray:
    return WALLS[cells[..., 0], cells[..., 1]]
