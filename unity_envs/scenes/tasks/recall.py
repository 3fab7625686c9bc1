"""This scene is for memory: name a symbol that was shown some steps ago."""

import numpy as np

from brainforge.unity_envs.scenes.scene import Behavior, Scene, vector
from brainforge.unity_envs.steps import Actions

SYMBOLS = 4
SHORTEST_WAIT, LONGEST_WAIT = 3, 6


class Recall(Scene):
    """The first step shows a symbol. After a blank wait a signal asks for it; naming it pays 1.

    Earlier actions change nothing, so there is no way to leave a note in the scene: without memory
    an agent is right one time in four.
    """

    behavior = Behavior("Recall", vector(SYMBOLS + 1), branch_sizes=(SYMBOLS,))
    step_limit = LONGEST_WAIT + 1
    agents_per_area = 16

    def initialize(self) -> None:
        self.symbol, self.wait = np.zeros((2, self.agents), int)

    def restart(self, ids: np.ndarray) -> None:
        self.symbol[ids] = self.random.integers(SYMBOLS, size=len(ids))
        self.wait[ids] = self.random.integers(SHORTEST_WAIT, LONGEST_WAIT, len(ids), endpoint=True)

    def observe(self) -> list[np.ndarray]:
        seen = np.zeros((self.agents, SYMBOLS + 1), np.float32)
        seen[self.ids, self.symbol] = self.ages == 0
        seen[:, -1] = self.ages == self.wait
        return [seen]

    def act(self, actions: Actions) -> tuple[np.ndarray, np.ndarray]:
        asked = self.ages == self.wait
        return np.where(asked & (actions.discrete[:, 0] == self.symbol), 1.0, 0.0), asked
