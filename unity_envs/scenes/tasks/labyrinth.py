"""This scene is for exploration: the only reward lies at the far end of a winding path."""

import numpy as np

from brainforge.unity_envs.scenes.scene import Behavior, Scene, vector
from brainforge.unity_envs.scenes.tasks import MOVES, read_plan
from brainforge.unity_envs.steps import Actions

PLAN = """
###########
#S....#...#
###.#.#.#.#
#...#...#.#
#.#######.#
#.#.....#.#
###.###.#.#
#G..#.....#
###########
"""
CELLS = read_plan(PLAN)
FLOOR = np.argwhere(CELLS != "#")  # A place is an index into this.
START, GOAL = (CELLS[*FLOOR.T].tolist().index(mark) for mark in "SG")


class Labyrinth(Scene):
    """Reaching the goal pays 1. Nothing else pays or costs, and a walk at random never gets there.

    The agent sees which place it stands on, one-hot. A move into a wall leaves it where it is.
    """

    behavior = Behavior("Labyrinth", vector(len(FLOOR)), branch_sizes=(len(MOVES),))
    step_limit = 60
    agents_per_area = 32

    def initialize(self) -> None:
        self.place = np.zeros(self.agents, int)
        self._views = np.eye(len(FLOOR), dtype=np.float32)
        self._leads_to = leads_to()

    def restart(self, ids: np.ndarray) -> None:
        self.place[ids] = START

    def observe(self) -> list[np.ndarray]:
        return [self._views[self.place]]

    def act(self, actions: Actions) -> tuple[np.ndarray, np.ndarray]:
        self.place = self._leads_to[self.place, actions.discrete[:, 0]]
        arrived = self.place == GOAL
        return arrived.astype(float), arrived


def leads_to() -> np.ndarray:
    """Return the place at which each move from each place ends, as [places, moves]."""
    places = np.arange(len(FLOOR))
    place_of = np.full(CELLS.shape, -1)
    place_of[*FLOOR.T] = places
    ahead = FLOOR[:, None] + MOVES
    reached = place_of[ahead[..., 0], ahead[..., 1]]
    return np.where(reached < 0, places[:, None], reached)
