"""What agents saw and did, as columns with one row for each decision."""

from typing import Any, NamedTuple, TypeVar

import numpy as np
import optree

from brainforge.models.columns import Choices, Inputs

NO_ROW = -1

Columns = TypeVar("Columns")


class Experience(NamedTuple):
    """A self-contained block. Each row links to the same agent's next row.

    A row with no link holds only an observation: the last of an episode, or the one at which the
    block or the player stopped. All other rows are steps, and are what algorithms learn from.
    """

    inputs: Inputs
    choices: Choices
    log_probs: np.ndarray  # [rows, action parts], under the policy that chose
    rewards: np.ndarray  # what the choice earned, group reward included
    group_rewards: np.ndarray
    next_row: np.ndarray
    done: np.ndarray  # the last row of an episode
    terminal: np.ndarray  # and nothing could have followed: a time limit is not terminal
    groups: np.ndarray  # an agent that is in none has one of its own
    turns: np.ndarray  # rows that arrived together have the same
    ages: np.ndarray  # how many decisions of the episode came before
    agents: np.ndarray  # their ids
    versions: np.ndarray  # of the policy that chose
    importance: np.ndarray  # how much the step counts: 1, or less if older weights played it
    carried_from: np.ndarray
    """The first rows repeat those at which the previous block stopped: these rows of it."""

    @property
    def steps(self) -> np.ndarray:
        return np.flatnonzero(self.next_row != NO_ROW)


def take(columns: Columns, rows: Any) -> Columns:
    """The same rows of every array in a nest of tuples and dicts."""
    return optree.tree_map(lambda column: column.take(rows, axis=0), columns)


def sum_along_links(values: np.ndarray, decay: Any, links: np.ndarray) -> np.ndarray:
    """total[i] = values[i] + decay[i] * total[links[i]], where NO_ROW ends a chain.

    Each pass doubles the reach of the links, so chains of n rows take log2(n) passes.
    """
    total, links = values.copy(), links.copy()
    decay = np.full_like(values, decay)
    rows = np.flatnonzero(links != NO_ROW)
    while len(rows):
        onward = links[rows]
        total[rows] += decay[rows] * total[onward]
        decay[rows] *= decay[onward]
        links[rows] = links[onward]
        rows = rows[links[rows] != NO_ROW]
    return total


def invert_links(links: np.ndarray) -> np.ndarray:
    inverse = np.full_like(links, NO_ROW)
    rows = np.flatnonzero(links != NO_ROW)
    inverse[links[rows]] = rows
    return inverse


def cut_links(next_row: np.ndarray, length: int) -> np.ndarray:
    """The links, cut so that no chain has more than `length` rows."""
    counts = sum_along_links(np.ones(len(next_row), np.int32), 1, invert_links(next_row))
    return np.where(counts % length == 0, NO_ROW, next_row)


def follow_links(starts: np.ndarray, links: np.ndarray, length: int) -> np.ndarray:
    """The rows [length, *starts.shape] of each chain, padded with NO_ROW."""
    rows = [starts]
    for _ in range(length - 1):
        rows.append(np.where(rows[-1] == NO_ROW, NO_ROW, links[rows[-1]]))
    return np.stack(rows)
