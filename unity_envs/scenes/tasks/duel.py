"""This scene is for self-play: two wrestlers try to push each other out of a shrinking ring."""

import numpy as np

from brainforge.unity_envs.scenes.scene import Behavior, Scene, vector
from brainforge.unity_envs.steps import Actions

STEPS = 20
THRUST = 0.06
GRIP = 0.25  # The share of its velocity that a wrestler loses in a step.
WIDTH = 0.3  # Of a wrestler. The ring starts with a radius of 1.
BOUNCE = 0.5  # Velocity gained for each unit of overlap.


class Duel(Scene):
    """The bout ends when a wrestler is outside the ring. The one nearer its centre wins.

    A win pays 1 and a loss -1. Both teams have the same behaviour. An agent sees its position and
    velocity, those of its rival, and the ring's radius, and pushes off along two axes.
    """

    behavior = Behavior("Duel", vector(9), continuous_size=2, rivals=("Duel",))
    step_limit = STEPS  # Never reached: by then the ring is gone.
    agents_per_area = 32

    def initialize(self) -> None:
        self.state = np.zeros((self.agents, 4))
        self.position, self.velocity = np.hsplit(self.state, 2)  # Views.
        self.rival = np.roll(self.ids, self.agents // 2)

    def restart(self, ids: np.ndarray) -> None:
        angles = self.random.uniform(0, 2 * np.pi, len(ids))
        self.position[ids] = 0.5 * np.column_stack([np.cos(angles), np.sin(angles)])
        self.velocity[ids] = 0

    def observe(self) -> list[np.ndarray]:
        return [np.column_stack([self.state, self.state[self.rival], _radius(self.ages)])]

    def act(self, actions: Actions) -> tuple[np.ndarray, np.ndarray]:
        away = self.position - self.position[self.rival]
        gap = np.linalg.norm(away, axis=1, keepdims=True)
        shove = BOUNCE * (WIDTH - gap).clip(min=0) * away / gap.clip(min=1e-6)
        self.velocity += THRUST * actions.continuous.clip(-1, 1) + shove - GRIP * self.velocity
        self.position += self.velocity

        distance = np.linalg.norm(self.position, axis=1)
        rivals_distance = distance[self.rival]
        decided = np.maximum(distance, rivals_distance) >= _radius(self.ages + 1)
        return decided * np.sign(rivals_distance - distance), decided


def _radius(ages: np.ndarray) -> np.ndarray:
    return 1 - ages / STEPS
