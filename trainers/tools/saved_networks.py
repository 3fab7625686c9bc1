"""Builds networks again from a checkpoint alone, for `export` and for a loaded policy."""

from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from pydantic import ValidationError

from brainforge.config.errors import UserError
from brainforge.config.plugins import BadPlugin, trusting
from brainforge.config.sections.behavior import BehaviorSettings
from brainforge.models.columns import Inputs
from brainforge.models.critics.values import ActionCritic, Critic
from brainforge.models.json_policy.importer import make_model
from brainforge.models.learning_model import LearningModel
from brainforge.models.networks import Actor
from brainforge.trainers.algorithms import actor_for
from brainforge.trainers.algorithms.on_policy import SMALLEST_REWARD_SCALE
from brainforge.trainers.checkpoints.checkpoint import Checkpoint
from brainforge.trainers.runtime.row_function import RowFunction


def rebuild_actor(
    checkpoint: Checkpoint, source: Path, trust_code: bool = False
) -> tuple[LearningModel, Actor]:
    """Build any algorithm's trained actor from a checkpoint alone, without a game or a YAML."""
    # The actor does not depend on the reward signals, so their plug-ins are not needed.
    stored = {key: value for key, value in checkpoint.settings.items() if key != "reward_signals"}
    try:
        with trusting(trust_code):
            settings = BehaviorSettings.model_validate(stored)
    except ValidationError as error:
        fault = error.errors()[0]
        if isinstance(cause := fault.get("ctx", {}).get("error"), BadPlugin):
            raise UserError(f"{source}: {cause}") from error
        key = ".".join(map(str, fault["loc"]))
        raise UserError(
            f"{source} has settings that this brainforge cannot read ({key or 'at the top'}). "
            "Use the version that wrote it, or a later one."
        ) from error
    model = make_model(checkpoint.brain.spec, settings.network_settings, 0, checkpoint.policy)
    actor = actor_for(model, settings.hyperparameters)
    checkpoint.restore(actor.variables, source)
    return model, actor


class SavedNetworks:
    """Runs a checkpoint's actor and critic in one compiled call."""

    def __init__(self, checkpoint: Checkpoint, source: Path, trust_code: bool) -> None:
        self._model, self._actor = rebuild_actor(checkpoint, source, trust_code)
        self._signals = list(checkpoint.settings["reward_signals"])
        self._critic = self._build_critic(checkpoint)
        if self._critic:
            checkpoint.restore(self._critic.variables, source)
        # With normalize_rewards, the critic has learnt the values of rewards divided by this.
        scale = checkpoint.arrays.get("reward_scale/deviation", np.float32(1))
        self._reward_scale = np.maximum(scale, SMALLEST_REWARD_SCALE)
        self._bodies = self._model.recurrent_bodies
        self.memory_size = sum(body.memory_size for body in self._bodies)
        self._decide = RowFunction(self._decide_in_graph)

    def _build_critic(self, checkpoint: Checkpoint) -> Critic | ActionCritic | None:
        """Build the V or Q of a single agent that the saved weights fit, if there is one.

        It goes by their names and shapes, so it also finds the critic of a plug-in.
        """
        paths, head = checkpoint.arrays, f"{self._signals[0]}/kernel"
        if f"critic.{head}" in paths:
            has_body = any(path.startswith("critic.body.") for path in paths)
            critic = self._model.critic(self._signals, None if has_body else self._actor.body)
            return critic if all(map(checkpoint.holds, critic.variables)) else None
        if f"q1.{head}" in paths and not self._actor.branches:
            return self._model.action_critic("q1", self._signals)
        return None

    def decide(
        self, observations: tuple, allowed: np.ndarray, memory: np.ndarray, noise: np.ndarray
    ) -> dict[str, Any]:
        """Return the fields of a `Decision`."""
        self._model.senses.check(observations)
        ends = np.cumsum([body.memory_size for body in self._bodies], dtype=int)
        parts = np.split(memory, ends, axis=1)
        memories = {body.name: part for body, part in zip(self._bodies, parts, strict=False)}
        decision = self._decide(Inputs(observations, allowed, memories), noise)
        values = (decision["values"] * self._reward_scale).T if self._critic else ()
        return decision | {"values": dict(zip(self._signals, values, strict=False))}

    def _decide_in_graph(self, inputs: Inputs, noise: tf.Tensor) -> dict[str, Any]:
        actor, critic, nothing = self._actor, self._critic, noise[:, :0]
        # A deterministic actor's Gaussian is only the carrier of the noise that training adds.
        samples = float(actor.head is None or actor.head.samples_in_game)
        distribution, choices, memories = actor.act(inputs, noise * samples, self._bodies)
        sent, gaussian = actor.for_game(choices.continuous), distribution.gaussian
        values = deviation = nothing
        if isinstance(critic, Critic):
            values = critic.values(critic.body.features(inputs))
        elif critic:
            values = critic.values(critic.body.features(inputs), sent)[:, :, 0]
        if gaussian:
            deviation = tf.ones_like(sent) * tf.exp(gaussian.log_deviation) * samples
        return {
            "continuous": sent,
            "discrete": choices.discrete,
            "probabilities": [tf.exp(branch.log_probs) for branch in distribution.branches],
            "mean": gaussian.mean if gaussian else nothing,
            "deviation": deviation,
            "log_probs": distribution.log_prob(choices) * samples,
            "values": values,
            "memory": tf.concat([nothing, *memories.values()], axis=1),
        }
