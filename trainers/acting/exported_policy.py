"""Those who act for a brain while it is evaluated."""

import numpy as np

from brainforge.config.errors import UserError
from brainforge.models.onnx.policy import OnnxPolicy
from brainforge.trainers.data.agent_table import AgentTable
from brainforge.unity_envs.steps import Actions, Brain, Steps, as_floats, idle_actions


class ModelSeat:
    """A model, and the memory of each of its agents."""

    def __init__(self, policy: OnnxPolicy, brain: Brain) -> None:
        if misfit := policy.misfit(brain.spec):
            raise UserError(
                f"{policy.path} cannot play {brain.name!r}: {misfit}. Give the game that it was "
                "trained in, with the same sensors and actions."
            )
        self._policy = policy
        self._agents = AgentTable(memory=np.zeros(policy.memory_size, np.float32))

    def act(self, steps: Steps) -> Actions:
        _check_finite(steps, "observations or rewards", *steps.observations, *_rewards(steps))
        slots = self._agents.slots(steps.ids)
        seen = [as_floats(column) for column in steps.observations]
        continuous, discrete, self._agents["memory"][slots] = self._policy.act(
            steps.brain.spec, seen, steps.allowed, self._agents["memory"][slots]
        )
        _check_finite(steps, f"actions, from {self._policy.path}", continuous)
        return Actions(continuous, discrete)

    def finish(self, steps: Steps) -> None:
        _check_finite(steps, "rewards", *_rewards(steps))
        self._agents.release(steps.ids)


class IdleSeat:
    """For a behaviour with no model."""

    def act(self, steps: Steps) -> Actions:
        return idle_actions(steps)

    def finish(self, steps: Steps) -> None:
        """It keeps nothing of them."""


def _rewards(steps: Steps) -> tuple[np.ndarray, np.ndarray]:
    return steps.rewards, steps.group_rewards


def _check_finite(steps: Steps, what: str, *columns: np.ndarray) -> None:
    if not all(np.isfinite(column).all() for column in columns):
        raise UserError(
            f"{steps.brain.name!r} has NaN or infinity in its {what}, so its score would mean "
            "nothing. Look for a division by zero in the game, or take an earlier model."
        )
