"""Lays a block's steps out as minibatches of sequences, for the on-policy algorithms."""

from typing import Any

import numpy as np
import optree

from brainforge.models.columns import Inputs
from brainforge.trainers.data.experience import (
    NO_ROW,
    Experience,
    cut_links,
    follow_links,
    invert_links,
)


def sequences_of(block: Experience, links: np.ndarray, length: int) -> np.ndarray:
    """Rows [sequences, length] along `links`, with NO_ROW for padding. Each step comes once.

    A sequence that only the block's end has cut short gets no place of its own, but fills the
    padding of others. So there are as many as there would be without blocks, as in ML-Agents.
    """
    links, steps = cut_links(links, length), block.steps
    table = follow_links(steps[invert_links(links)[steps] == NO_ROW], links, length).T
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
    """Rows [minibatches, length * width], time-major.

    Each epoch shuffles the sequences and drops those that do not fill a minibatch.
    """
    count, length = sequences.shape
    width = batch_size // length
    order = np.concatenate(
        [random.permutation(count)[: count - count % width] for _ in range(epochs)]
    )
    return sequences[order.reshape(-1, width)].swapaxes(1, 2).reshape(-1, length * width)


def restarts(rows: np.ndarray, next_row: np.ndarray, length: int) -> np.ndarray:
    """Which rows of these minibatches do not follow from the one before in their sequence."""
    width = rows.shape[1] // length
    follows = next_row[rows[:, :-width]] == rows[:, width:]
    return np.pad(~follows, ((0, 0), (width, 0)), constant_values=True)


def with_restarts(batch: Any, flags: np.ndarray) -> Any:
    """Marks the `Inputs` in a nest, so that any algorithm's bodies heed them."""
    return optree.tree_map(
        lambda part: part._replace(restarts=flags) if isinstance(part, Inputs) else part,
        batch,
        is_leaf=lambda part: isinstance(part, Inputs),
    )
