"""Tells a critic how long each episode has run, which a game's observations often hide.

Where episodes end after a set time, the end takes a critic without a clock by surprise, and that
surprise drowns the advantages of all steps before it (Pardo et al. 2018).
"""

from typing import Any

import numpy as np

from brainforge.trainers.data.experience import Experience, sum_along_links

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


def standardized(advantages: np.ndarray, experience: Experience, floor: float = 0.0) -> np.ndarray:
    """Averaged over the signals, with mean 0 over the steps, and divided by their deviation or by
    `floor`, whichever is larger.

    They hold each step's importance as a factor, and so does the mean that is taken from them.
    """
    advantages, steps, importance = advantages.mean(axis=1), experience.steps, experience.importance
    centered = advantages - importance * advantages[steps].sum() / (importance[steps].sum() + 1e-10)
    return centered / max(centered[steps].std() + 1e-10, floor)


def generalized_advantages(
    rewards: np.ndarray,
    values: np.ndarray,
    next_values: np.ndarray,
    links: np.ndarray,
    gamma: np.ndarray,
    lambd: float,
    importance: Any = 1.0,
) -> np.ndarray:
    """A = w (δ + gamma lambda A'), with δ = r + gamma V' - V.

    With an importance w of 1 that is GAE (Schulman et al. 2016, eq. 16), and otherwise V-trace
    (Espeholt et al. 2018, remarks 1 and 2).

    Shapes: rewards, values and next_values [rows, signals], links [rows], gamma [signals],
    importance [rows, 1].
    """
    errors = rewards + gamma * next_values - values
    return sum_along_links(importance * errors, importance * gamma * lambd, links)
