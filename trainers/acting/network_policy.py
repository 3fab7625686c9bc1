"""The policy that training uses: an actor in TensorFlow, compiled into one call."""

from contextlib import nullcontext

import numpy as np
import tensorflow as tf

from brainforge.config.sections.hyperparameters import Hyperparameters
from brainforge.models.columns import Choices, Inputs
from brainforge.models.learning_model import LearningModel
from brainforge.models.networks import Actor
from brainforge.models.target import WeightCopies
from brainforge.trainers.acting.nan_guard import check_policy
from brainforge.trainers.acting.policy import Exploration, Policy, PolicyOutput
from brainforge.trainers.data.agent_table import AgentTable
from brainforge.trainers.data.rollout_buffer import Decisions
from brainforge.trainers.runtime.row_function import RowFunction
from brainforge.unity_envs.steps import Actions, Steps

_NUMBERS_AHEAD = 1 << 13


class NetworkPolicy(Policy):
    """Plays an actor, and keeps each agent's memory and exploration noise.

    If it `has_own_weights`, it plays on unchanged while the actor learns. If it `only_plays`,
    nothing learns from its steps, so it does not advance the critics' memories.
    """

    def __init__(
        self,
        model: LearningModel,
        actor: Actor,
        seed: int,
        exploration: Exploration | None = None,
        has_own_weights: bool = False,
        only_plays: bool = False,
        hyperparameters: Hyperparameters | None = None,
    ) -> None:
        self.model, self.actor, self.exploration = model, actor, exploration
        self.hyperparameters = hyperparameters
        """Those that the actor was built from. A cluster needs them to build its copies."""
        self.bodies = [b for b in model.recurrent_bodies if b is actor.body or not only_plays]
        variables = {id(v): v for network in (actor, *self.bodies) for v in network.variables}
        self._variables = list(variables.values())
        self._frozen = WeightCopies("frozen", self._variables) if has_own_weights else None
        self._continuous, self._branches = model.spec.action_spec
        samples = actor.head is None or actor.head.samples_in_game or exploration
        self._is_greedy = model.settings.deterministic or not samples
        self._random = np.random.default_rng(seed)
        self._drawn = self._draw(0)  # noise for the next turns
        memories = {body.name: np.zeros(body.memory_size, np.float32) for body in self.bodies}
        self._agents = AgentTable(drift=np.zeros(self._continuous, np.float32), **memories)
        self._decide = RowFunction(self._decide_in_graph, fits_first=model.has_images)

    def weights(self) -> list[np.ndarray]:
        """Return the weights that it plays with: the actor's, then the critics' recurrent ones."""
        return [v.numpy() for v in (self._frozen.variables if self._frozen else self._variables)]

    def set_weights(self, weights: list[np.ndarray]) -> None:
        assert self._frozen
        self._frozen.set_weights(weights)
        self.version += 1

    def sync_weights(self) -> None:
        """Copy the weights that the networks have now."""
        self.set_weights([variable.numpy() for variable in self._variables])

    def act(self, steps: Steps) -> PolicyOutput:
        self.model.senses.check(steps.observations)
        inputs = self._inputs(steps)
        sent, choices, log_probs, entropy, memories = self._decide(inputs, self._noise(steps.ids))
        check_policy(steps.brain.name, log_probs)
        for name, memory in memories.items():
            self._agents[name][self._agents.indices(steps.ids)] = memory
        decisions = Decisions(inputs, choices, log_probs)
        return PolicyOutput(Actions(sent, choices.discrete), decisions, entropy)

    def finish(self, steps: Steps) -> Decisions:
        count, size, branches = len(steps), self._continuous, len(self._branches)
        inputs = self._inputs(steps)
        self._agents.release(steps.ids)
        nothing = Choices(np.zeros((count, size), "f4"), np.zeros((count, branches), "i4"))
        return Decisions(inputs, nothing, log_probs=np.zeros((count, size + branches), "f4"))

    def forget(self, ids: np.ndarray) -> None:
        self._agents.release(ids)

    def _inputs(self, steps: Steps) -> Inputs:
        indices = self._agents.indices(steps.ids) if self.bodies else None
        memories = {body.name: self._agents[body.name][indices] for body in self.bodies}
        return Inputs(tuple(steps.observations), steps.allowed, memories)

    def _noise(self, ids: np.ndarray) -> np.ndarray:
        """Draw noise outside the graph, so that one seed decides a run on any device."""
        if len(self._drawn) < len(ids):
            rows = len(ids) + _NUMBERS_AHEAD // self.model.action_width
            self._drawn = np.concatenate([self._drawn, self._draw(rows)])
        noise, self._drawn = self._drawn[: len(ids)], self._drawn[len(ids) :]
        if (exploration := self.exploration) and not self._is_greedy:
            normal = noise[:, : self._continuous]
            if exploration.theta < 1:
                indices = self._agents.indices(ids)
                normal += (1 - exploration.theta) * self._agents["drift"][indices]
                self._agents["drift"][indices] = normal
            normal *= exploration.scale
        return noise

    def _draw(self, rows: int) -> np.ndarray:
        normal, gumbel = (rows, self._continuous), (rows, sum(self._branches))
        if self._is_greedy:
            return np.zeros((rows, self.model.action_width), np.float32)
        parts = self._random.standard_normal(normal, np.float32), self._random.gumbel(size=gumbel)
        return np.concatenate(parts, axis=1, dtype=np.float32)

    def _decide_in_graph(self, inputs: Inputs, noise: tf.Tensor) -> tuple:
        actor = self.actor
        with self._frozen.weights_in_place() if self._frozen else nullcontext():
            distribution, choices, memories = actor.act(inputs, noise, self.bodies)
            sent = actor.for_game(choices.continuous)
        entropy = distribution.entropy()[:, tf.newaxis]
        if actor.head and not actor.head.samples_in_game:
            entropy = entropy[:, :0]  # Added noise says nothing of how sure the policy is.
        return sent, choices, distribution.log_prob(choices), entropy, memories
