"""Pure functions that estimate advantages from rewards and values."""

from typing import Any

import numpy as np

from brainforge.trainers.data.experience import Experience, sum_along_links

FEWEST_STEPS = 8
"""An age needs this many steps. The mean of fewer would cancel what their actions earned."""


def generalized_advantages(
    rewards: np.ndarray,
    values: np.ndarray,
    next_values: np.ndarray,
    links: np.ndarray,
    gamma: np.ndarray,
    lambd: float,
    importance: Any = 1.0,
) -> np.ndarray:
    """Return A = w (δ + gamma lambda A'), with δ = r + gamma V' - V.

    With an importance w of 1 that is GAE (Schulman et al. 2016, eq. 16), and otherwise V-trace
    (Espeholt et al. 2018, remarks 1 and 2).

    Shapes: rewards, values and next_values [rows, signals], links [rows], gamma [signals],
    importance [rows, 1].
    """
    errors = rewards + gamma * next_values - values
    return sum_along_links(importance * errors, importance * gamma * lambd, links)


def standardized(advantages: np.ndarray, experience: Experience, floor: float = 0.0) -> np.ndarray:
    """Average advantages over the signals, centre them, and divide by max(deviation, `floor`).

    They hold each step's importance as a factor, and so does the mean that is subtracted.
    """
    advantages, steps, importance = advantages.mean(axis=1), experience.steps, experience.importance
    centered = advantages - importance * advantages[steps].sum() / (importance[steps].sum() + 1e-10)
    return centered / max(centered[steps].std() + 1e-10, floor)


def age_values(
    errors: np.ndarray, discounts: np.ndarray, ages: np.ndarray, steps: np.ndarray
) -> np.ndarray:
    """Return the b(age) to add to V, so that δ + gamma b(age + 1) - b(age) averages 0 at each age.

    A game's observations often hide the time. Where episodes end after a set time, the end then
    surprises the critic, which drowns the advantages of all steps before it (Pardo et al. 2018).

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
