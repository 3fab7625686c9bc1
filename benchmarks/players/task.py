"""The task that the synthetic players set: random observations, each with a right action."""

import numpy as np

from benchmarks.players.images import render_pngs
from brainforge.unity_envs.scenes.scene import Behavior
from brainforge.unity_envs.steps import Actions

CUES = 4  # As in a game, many sensor values tell of a few facts.
UNTRAINED_DEVIATION = 1 / 3
RULES_SEED = 0  # The player and the recorded expert must agree on what is right.


class SyntheticTask:
    """Draws its observations once, so that a step only slices and compares.

    The first sensor shows the cues, from which the right action follows. The others show noise.
    """

    def __init__(self, behavior: Behavior, size: int, random: np.random.Generator) -> None:
        self._rules = np.random.default_rng(RULES_SEED)
        cues, noise = random.standard_normal((2, size, CUES), np.float32)
        self.observations = [
            self._show(noise if index else cues, sensor.shape, random)
            for index, sensor in enumerate(behavior.sensors)
        ]
        values = 0.7 * np.tanh(self._mix(cues, behavior.continuous_size))
        choices = np.zeros((size, len(behavior.branch_sizes)), np.int32)
        for branch, branch_size in enumerate(behavior.branch_sizes):
            choices[:, branch] = self._mix(cues, branch_size).argmax(axis=1)
        self.right = Actions(values, choices)

        guesses = random.normal(0, UNTRAINED_DEVIATION, values.shape)
        untrained_errors = [*np.abs(guesses - values).mean(axis=0)]
        untrained_errors += [1 - 1 / branch_size for branch_size in behavior.branch_sizes]
        self._error_costs = 1 / np.array(untrained_errors, np.float32) / len(untrained_errors)

    def rewards(self, actions: Actions, rows: slice) -> np.ndarray:
        """Score the actions: 0 on average for an untrained policy, and 1 for a perfect one."""
        errors = np.concatenate(
            [
                np.abs(actions.continuous - self.right.continuous[rows]),
                actions.discrete != self.right.discrete[rows],
            ],
            axis=1,
        )
        return 1 - errors @ self._error_costs

    def _mix(self, cues: np.ndarray, size: int) -> np.ndarray:
        weights = self._rules.standard_normal((CUES, size), np.float32)
        return cues @ (weights / np.linalg.norm(weights, axis=0))

    def _show(
        self, cues: np.ndarray, shape: tuple[int, ...], random: np.random.Generator
    ) -> np.ndarray:
        if len(shape) == 3:
            return render_pngs(cues, shape, random)
        vectors = self._mix(cues, shape[-1])
        if len(shape) == 1:
            return vectors
        # A buffer holds anything from one entity to all, each a blurred view of the cues.
        entities = vectors[:, None] + 0.5 * random.standard_normal((len(cues), *shape), np.float32)
        is_present = np.arange(shape[0]) <= random.integers(shape[0], size=(len(cues), 1))
        return entities * is_present[..., None]
