"""What the collector asks of a policy, and the policies that need no model."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from brainforge.trainers.data.rollout_buffer import Decisions
from brainforge.unity_envs.steps import Actions, Steps, idle_actions, top_choices


class PolicyOutput(NamedTuple):
    actions: Actions
    decisions: Decisions | None = None  # only from a policy whose steps can be learned from
    entropy: np.ndarray | None = None


@dataclass
class Exploration:
    """Noise for a deterministic actor: x ← (1 - theta) x + ε for each agent, times `scale`.

    That is an Ornstein-Uhlenbeck process, and with theta 1 it is independent Gaussian noise.
    """

    theta: float
    scale: float


class Policy(ABC):
    """Chooses actions for a behaviour's agents, and keeps whatever it remembers of each."""

    version = 0
    """How often its weights have changed."""

    @abstractmethod
    def act(self, steps: Steps) -> PolicyOutput: ...

    def finish(self, steps: Steps) -> Decisions | None:
        """Forget agents whose episodes are over. Return their last rows, if steps are recorded."""
        self.forget(steps.ids)
        return None

    def forget(self, ids: np.ndarray) -> None:  # noqa: B027
        """Drop these agents' memories."""


class RandomPolicy(Policy):
    """Draws actions uniformly, among the choices that the masks allow."""

    def __init__(self, seed: int) -> None:
        self._random = np.random.default_rng(seed)

    def act(self, steps: Steps) -> PolicyOutput:
        size, branches = steps.brain.spec.action_spec
        continuous = self._random.uniform(-1, 1, (len(steps), size)).astype(np.float32)
        draws = self._random.random(steps.allowed.shape) + steps.allowed  # An allowed choice wins.
        return PolicyOutput(Actions(continuous, top_choices(draws, branches)))


class IdlePolicy(Policy):
    """Stands in for a behaviour that has no model."""

    def act(self, steps: Steps) -> PolicyOutput:
        return PolicyOutput(idle_actions(steps))
