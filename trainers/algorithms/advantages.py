"""Tells a critic how long each episode has run, which a game's observations often hide.

Where episodes end after a set time, the end takes a critic without a clock by surprise, and that
surprise drowns the advantages of all steps before it (Pardo et al. 2018).
"""

import numpy as np

FEWEST_STEPS = 8  # of one age. The mean of fewer would take away much of what their actions earned.


def age_values(
    errors: np.ndarray, discounts: np.ndarray, ages: np.ndarray, steps: np.ndarray
) -> np.ndarray:
    """The b(age) to add to V, so that δ + gamma b(age + 1) - b(age) averages 0 at each age.

    Shapes: errors δ and discounts (0 at an end) [rows, signals], ages [rows] -> [rows, signals].
    """
    known, places = np.unique(ages, return_inverse=True)
    counts = np.bincount(places[steps], minlength=len(known))
    error_sums, discount_sums = np.zeros((2, len(known), errors.shape[1]), np.float32)
    np.add.at(error_sums, places[steps], errors[steps])
    np.add.at(discount_sums, places[steps], discounts[steps])

    values = np.zeros_like(error_sums)
    for place in np.flatnonzero(counts >= FEWEST_STEPS)[::-1]:
        # Each step has a next row, so the next place is the next age.
        total = error_sums[place] + discount_sums[place] * values[place + 1]
        values[place] = total / counts[place]
    return values[places]
