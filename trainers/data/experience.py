"""The types that hold what agents saw and did, as columns with one row for each decision."""

from typing import Any, NamedTuple, TypeVar

import numpy as np
import optree

from brainforge.models.columns import Choices, Inputs

NO_ROW = -1

Columns = TypeVar("Columns")


class Experience(NamedTuple):
    """A self-contained block of decisions, in which each row links to the same agent's next row.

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
    terminal: np.ndarray  # done, and nothing could have followed: a time limit is not terminal
    groups: np.ndarray  # an id for each group; an agent without a group has an id of its own
    turns: np.ndarray  # equal for rows that arrived together
    ages: np.ndarray  # how many decisions of the episode came before
    agents: np.ndarray  # the agents' ids
    versions: np.ndarray  # the version of the policy that chose
    importance: np.ndarray  # how much the step counts: 1, or less if older weights played it
    carried_from: np.ndarray
    """The rows at which the previous block stopped. This block's first rows repeat them."""

    @property
    def steps(self) -> np.ndarray:
        return np.flatnonzero(self.next_row != NO_ROW)


class Transitions(NamedTuple):
    """N steps with the inputs before and after each, as replay and reward signals learn from them.

    From replay they are B sequences of T steps, time-major. The inputs after one step are those
    before the next, so (T + 1) * B rows of inputs hold both.
    """

    inputs: Inputs  # The first N rows are those before the steps, and the last N those after.
    choices: Choices
    rewards: Any  # the game's
    terminal: Any  # nothing follows the step
    is_step: Any  # 0 for the padding after a short sequence

    @classmethod
    def of(cls, block: Experience, rows: np.ndarray) -> "Transitions":
        """Gather these rows of a block, without their memories."""
        next_rows = block.next_row[rows]
        return cls(
            inputs=take(block.inputs._replace(memories={}), np.hstack([rows, next_rows])),
            choices=take(block.choices, rows),
            rewards=block.rewards[rows],
            terminal=block.terminal[next_rows],
            is_step=(rows != NO_ROW).astype(np.float32),
        )

    @property
    def before(self) -> Inputs:
        return optree.tree_map(lambda column: column[: self.rewards.shape[0]], self.inputs)

    @property
    def after(self) -> Inputs:
        return optree.tree_map(lambda column: column[-self.rewards.shape[0] :], self.inputs)


class EpisodeSums:
    """Sums values from the start of each episode, across the blocks that it is given in order."""

    def __init__(self, decay: Any) -> None:
        self._decay, self._sums = decay, np.zeros(0)

    def __call__(self, block: Experience, values: np.ndarray) -> np.ndarray:
        """Return sums[row] = values[row] + decay * sums[the row before]."""
        if len(self._sums):
            values = values.copy()
            values[: len(block.carried_from)] += self._sums[block.carried_from]
        self._sums = sum_along_links(values, self._decay, invert_links(block.next_row))
        return self._sums


def take(columns: Columns, rows: Any) -> Columns:
    """Return the same rows of every array in a nest of tuples and dicts."""
    return optree.tree_map(lambda column: column.take(rows, axis=0), columns)


def sum_along_links(values: np.ndarray, decay: Any, links: np.ndarray) -> np.ndarray:
    """Return total[i] = values[i] + decay[i] * total[links[i]], where NO_ROW ends a chain.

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
