"""Lets an on-policy algorithm learn from steps that older weights have played."""

from functools import partial

import numpy as np
import tensorflow as tf

from brainforge.models.columns import Choices, Inputs
from brainforge.models.networks import Actor
from brainforge.trainers.data.experience import Experience, take
from brainforge.trainers.runtime.row_function import RowFunction

_ROWS_AT_ONCE = 256


def importance(present: np.ndarray, played: np.ndarray) -> np.ndarray:
    """Return min(1, π(a) / μ(a)) of the whole action (Espeholt et al. 2018, eq. 1).

    Shapes: log probabilities [rows, parts] -> [rows].
    """
    return np.exp(np.minimum(0, (present - played).sum(axis=1)))


class LagCorrection:
    """Gives old steps the present policy's log probabilities, and an importance weight.

    So the update is clipped around the present policy, not the one that played (Hilton et al.
    2022), and the weights make its advantages V-trace's.
    """

    def __init__(self, actor: Actor, most_lag: int) -> None:
        self._most_lag = most_lag
        self._log_probs = RowFunction(partial(log_probs_of, actor), _ROWS_AT_ONCE)

    def __call__(self, block: Experience, lags: np.ndarray) -> Experience:
        """Correct a block, given the number of updates since each row was played."""
        old = block.steps[lags[block.steps] > 0]
        if not len(old):
            return block
        # Filling at least one whole piece lets one program serve any number of old steps.
        padded = np.resize(old, max(len(old), _ROWS_AT_ONCE))
        log_probs, weights = block.log_probs.copy(), block.importance.copy()
        log_probs[padded] = self._log_probs(*take((block.inputs, block.choices), padded))
        weights[old] = importance(log_probs[old], block.log_probs[old])
        weights[lags > self._most_lag] = 0
        return block._replace(log_probs=log_probs, importance=weights)


def log_probs_of(actor: Actor, inputs: Inputs, choices: Choices) -> tf.Tensor:
    return actor.forward(inputs).distribution.log_prob(choices)
