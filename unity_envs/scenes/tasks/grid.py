"""Holds what the scenes on a grid share. A cell is a row and a column."""

import numpy as np

MOVES = np.array([[-1, 0], [1, 0], [0, -1], [0, 1]])  # Up, down, left, right.


def read_plan(plan: str) -> np.ndarray:
    """Return the character of each cell of a floor plan, as an array [rows, columns]."""
    return np.array([list(row) for row in plan.split()])
