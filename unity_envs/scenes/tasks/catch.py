"""This scene is for cameras: catch the green blocks and dodge the red ones."""

import numpy as np

from brainforge.unity_envs.scenes.scene import Behavior, Scene, Sensor
from brainforge.unity_envs.steps import Actions

ROWS, COLUMNS, CELL_PIXELS = 7, 5, 4
RED, GREEN, BLUE = range(3)
CAMERA = Sensor("CameraSensor", (ROWS * CELL_PIXELS, COLUMNS * CELL_PIXELS, 3), png=True)


class Catch(Scene):
    """A block falls towards the blue paddle. Catching green or dodging red pays 1, else -1.

    The agent sees only the picture, and moves the paddle left (0), not at all (1) or right (2).
    """

    behavior = Behavior("Catch", (CAMERA,), branch_sizes=(3,))
    step_limit = ROWS  # Never reached: the block lands first.
    agents_per_area = 16

    def initialize(self) -> None:
        self.paddle, self.row, self.column, self.colour = np.zeros((4, self.agents), int)

    def restart(self, ids: np.ndarray) -> None:
        self.paddle[ids], self.column[ids] = self.random.integers(COLUMNS, size=(2, len(ids)))
        self.row[ids] = 0
        self.colour[ids] = self.random.choice([RED, GREEN], len(ids))

    def observe(self) -> list[np.ndarray]:
        cells = np.zeros((self.agents, ROWS, COLUMNS, 3), np.uint8)
        cells[self.ids, self.row, self.column, self.colour] = 255
        cells[self.ids, -1, self.paddle, BLUE] = 255
        return [cells.repeat(CELL_PIXELS, axis=1).repeat(CELL_PIXELS, axis=2)]

    def act(self, actions: Actions) -> tuple[np.ndarray, np.ndarray]:
        self.paddle = (self.paddle + actions.discrete[:, 0] - 1).clip(0, COLUMNS - 1)
        self.row += 1
        landed = self.row == ROWS - 1
        did_right = (self.paddle == self.column) == (self.colour == GREEN)
        return landed * np.where(did_right, 1.0, -1.0), landed
