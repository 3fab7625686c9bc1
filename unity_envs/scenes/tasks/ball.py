"""This scene is for continuous actions: keep a ball on a plate by tilting the plate."""

import numpy as np

from brainforge.unity_envs.scenes.academy import SUM
from brainforge.unity_envs.scenes.scene import Behavior, Scene, vector
from brainforge.unity_envs.steps import Actions

SECONDS_PER_STEP = 0.1
TURN_PER_STEP = 0.1  # radians
MAX_TILT = 0.4  # radians
ROLLING = 5 / 7  # The share of gravity that speeds a solid ball up; the rest spins it.


class Ball(Scene):
    """Each step on the plate pays 0.1, and falling off costs 1.

    The agent sees the plate's tilt, the ball's position and velocity, and the push of a steady
    wind, each along two axes. The parameter `gravity` is read at the start of each episode.
    """

    behavior = Behavior("Ball", vector(8), continuous_size=2)
    step_limit = 100

    def initialize(self) -> None:
        self.state = np.zeros((self.agents, 8))
        self.tilt, self.position, self.velocity, self.wind = np.hsplit(self.state, 4)  # Views.
        self.gravity = np.zeros((self.agents, 1))

    def restart(self, ids: np.ndarray) -> None:
        spread = np.repeat([0.1, 0.4, 0.3, 0.3], 2)
        self.state[ids] = self.random.uniform(-spread, spread, (len(ids), 8))
        gravity = self.academy.parameter("gravity", 9.81, len(ids))
        self.gravity[ids, 0] = gravity
        self.academy.report("Ball/Gravity", gravity.mean())

    def observe(self) -> list[np.ndarray]:
        return [self.state]

    def act(self, actions: Actions) -> tuple[np.ndarray, np.ndarray]:
        turn = TURN_PER_STEP * actions.continuous.clip(-1, 1)
        self.tilt[:] = (self.tilt + turn).clip(-MAX_TILT, MAX_TILT)
        self.velocity += SECONDS_PER_STEP * (ROLLING * self.gravity * np.sin(self.tilt) + self.wind)
        self.position += SECONDS_PER_STEP * self.velocity

        fell = np.abs(self.position).max(axis=1) > 1
        if drops := int(np.count_nonzero(fell)):
            self.academy.report("Ball/Drops", drops, SUM)
        return np.where(fell, -1.0, 0.1), fell
