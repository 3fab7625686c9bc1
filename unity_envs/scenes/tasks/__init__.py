"""The rules of the built-in scenes, with one module for each, and what those on a grid share."""

import numpy as np

MOVES = np.array([[-1, 0], [1, 0], [0, -1], [0, 1]])  # Up, down, left, right.


def read_plan(plan: str) -> np.ndarray:
    """Return the character of each cell of a floor plan, as an array [rows, columns]."""
    return np.array([list(row) for row in plan.split()])
