"""What on-policy algorithms make of a block: advantages, and minibatches of sequences."""

import numpy as np

from brainforge.trainers.experience import (
    NO_ROW,
    Experience,
    cut_links,
    follow_links,
    invert_links,
    sum_along_links,
)


def trajectory_links(experience: Experience, time_horizon: int) -> np.ndarray:
    """Links from step to step, cut every `time_horizon` steps."""
    links = cut_links(experience.next_row, time_horizon)
    return np.where(experience.next_row[links] == NO_ROW, NO_ROW, links)


def generalized_advantages(
    rewards: np.ndarray,
    values: np.ndarray,
    next_values: np.ndarray,
    links: np.ndarray,
    gamma: np.ndarray,
    lambd: float,
) -> np.ndarray:
    """A = Σ (gamma lambda)^k δ_k, with δ = r + gamma V' - V (Schulman et al. 2016, eq. 16).

    Shapes: rewards, values and next_values [rows, signals], links [rows], gamma [signals].
    """
    return sum_along_links(rewards + gamma * next_values - values, gamma * lambd, links)


def shuffled_minibatches(
    steps: np.ndarray,
    links: np.ndarray,
    length: int,
    batch_size: int,
    epochs: int,
    random: np.random.Generator,
) -> np.ndarray:
    """Rows [minibatches, length * sequences], time-major, with NO_ROW after a short sequence.

    Each epoch shuffles the sequences and drops those that do not fill a minibatch.
    """
    links = cut_links(links, length)
    starts = steps[invert_links(links)[steps] == NO_ROW]
    width = batch_size // length
    used = len(starts) // width * width
    order = np.concatenate([random.permutation(starts)[:used] for _ in range(epochs)])
    rows = follow_links(order.reshape(-1, width), links, length)
    return rows.swapaxes(0, 1).reshape(-1, length * width)
