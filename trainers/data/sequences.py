"""Cuts episodes into sequences of rows, and lays those out as minibatches."""

from typing import Any

import numpy as np
import optree

from brainforge.models.columns import Inputs
from brainforge.trainers.data.experience import NO_ROW, Experience, invert_links, sum_along_links


def cut_links(links: np.ndarray, length: int) -> np.ndarray:
    """Return the links, cut so that no chain has more than `length` rows."""
    counts = sum_along_links(np.ones(len(links), np.int32), 1, invert_links(links))
    return np.where(counts % length == 0, NO_ROW, links)


def step_links(next_row: np.ndarray, time_horizon: int | None = None) -> np.ndarray:
    """Return the links that lead from a step to a step, cut every `time_horizon` steps."""
    links = cut_links(next_row, time_horizon) if time_horizon else next_row
    return np.where(next_row[links] == NO_ROW, NO_ROW, links)


def sequences_from(starts: np.ndarray, links: np.ndarray, length: int) -> np.ndarray:
    """Return the rows [*starts.shape, length] that follow each start, padded with NO_ROW."""
    rows = [starts]
    for _ in range(length - 1):
        rows.append(np.where(rows[-1] == NO_ROW, NO_ROW, links[rows[-1]]))
    return np.stack(rows, axis=-1)


def split_sequences(steps: np.ndarray, links: np.ndarray, length: int) -> np.ndarray:
    """Split the chains of steps into sequences [count, length], padded with NO_ROW."""
    links = cut_links(links, length)
    return sequences_from(steps[invert_links(links)[steps] == NO_ROW], links, length)


def time_major(sequences: np.ndarray) -> np.ndarray:
    """Lay B sequences [..., B, T] out as the rows [..., T * B] that networks take."""
    *minibatches, width, length = sequences.shape
    return sequences.swapaxes(-1, -2).reshape(*minibatches, length * width)


def packed_sequences(block: Experience, links: np.ndarray, length: int) -> np.ndarray:
    """Split a block's steps into sequences [count, length], with as little padding as it allows.

    A sequence that only the block's end has cut short gets no place of its own, but fills the
    padding of others. So there are as many as there would be without blocks, as in ML-Agents.
    """
    steps = block.steps
    table = split_sequences(steps, links, length)
    sizes = np.count_nonzero(table != NO_ROW, axis=1)
    after = block.next_row[table[np.arange(len(table)), sizes - 1]]
    is_cut_short = (sizes < length) & (block.next_row[after] == NO_ROW) & ~block.done[after]

    loose = table[is_cut_short[:, np.newaxis] & (table != NO_ROW)]
    places = table[~is_cut_short].ravel()
    lacking = max(0, len(steps) - len(places))
    places = np.append(places, np.full(lacking + -lacking % length, NO_ROW))
    places[np.flatnonzero(places == NO_ROW)[: len(loose)]] = loose
    return places.reshape(-1, length)


def shuffled_minibatches(
    sequences: np.ndarray, batch_size: int, epochs: int, random: np.random.Generator
) -> np.ndarray:
    """Return the rows [minibatches, T * B] of all epochs.

    Each epoch shuffles the sequences and drops those that do not fill a minibatch.
    """
    count, length = sequences.shape
    width = batch_size // length
    order = [random.permutation(count)[: count - count % width] for _ in range(epochs)]
    return time_major(sequences[np.reshape(order, (-1, width))])


def restarts(rows: np.ndarray, next_row: np.ndarray, length: int) -> np.ndarray:
    """Flag the rows of these minibatches that do not follow the one before in their sequence."""
    width = rows.shape[1] // length
    follows = next_row[rows[:, :-width]] == rows[:, width:]
    return np.pad(~follows, ((0, 0), (width, 0)), constant_values=True)


def with_restarts(batch: Any, flags: np.ndarray) -> Any:
    """Put the flags into every `Inputs` of a nest, so that any algorithm's LSTMs restart there."""
    return optree.tree_map(
        lambda part: part._replace(restarts=flags) if isinstance(part, Inputs) else part,
        batch,
        is_leaf=lambda part: isinstance(part, Inputs),
    )
