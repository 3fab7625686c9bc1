"""What the scenes on a grid share. A cell is a row and a column."""

import numpy as np

MOVES = np.array([[-1, 0], [1, 0], [0, -1], [0, 1]])  # Up, down, left, right.


def read_plan(plan: str) -> np.ndarray:
    """The character of each cell."""
    return np.array([list(row) for row in plan.split()])
