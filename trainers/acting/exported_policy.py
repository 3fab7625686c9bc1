"""The policy that `evaluate` uses: an ONNX file, played without TensorFlow."""

import numpy as np

from brainforge.config.errors import UserError
from brainforge.models.onnx.policy import OnnxPolicy
from brainforge.trainers.acting.policy import Policy, PolicyOutput
from brainforge.trainers.data.agent_table import AgentTable
from brainforge.unity_envs.steps import Actions, Brain, Steps, as_floats


class ExportedPolicy(Policy):
    """Plays an ONNX model, and keeps each agent's memory."""

    def __init__(self, policy: OnnxPolicy, brain: Brain) -> None:
        if misfit := policy.misfit(brain.spec):
            raise UserError(
                f"{policy.path} cannot play {brain.name!r}: {misfit}. Give the game that it was "
                "trained in, with the same sensors and actions."
            )
        self._policy = policy
        self._agents = AgentTable(memory=np.zeros(policy.memory_size, np.float32))

    def act(self, steps: Steps) -> PolicyOutput:
        rewards = steps.rewards + steps.group_rewards
        _check_finite(steps, "observations or rewards", *steps.observations, rewards)
        indices = self._agents.indices(steps.ids)
        seen = [as_floats(column) for column in steps.observations]
        continuous, discrete, self._agents["memory"][indices] = self._policy.act(
            steps.brain.spec, seen, steps.allowed, self._agents["memory"][indices]
        )
        _check_finite(steps, f"actions, from {self._policy.path}", continuous)
        return PolicyOutput(Actions(continuous, discrete))

    def finish(self, steps: Steps) -> None:
        _check_finite(steps, "rewards", steps.rewards, steps.group_rewards)
        self.forget(steps.ids)

    def forget(self, ids: np.ndarray) -> None:
        self._agents.release(ids)


def _check_finite(steps: Steps, what: str, *columns: np.ndarray) -> None:
    if not all(np.isfinite(column).all() for column in columns):
        raise UserError(
            f"{steps.brain.name!r} has NaN or infinity in its {what}, so its score would mean "
            "nothing. Look for a division by zero in the game, or take an earlier model."
        )
