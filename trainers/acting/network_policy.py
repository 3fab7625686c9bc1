"""Acts for a behaviour's agents, and keeps the memory of each."""

from contextlib import nullcontext
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from brainforge.models.columns import Choices, Inputs
from brainforge.models.learning_model import LearningModel
from brainforge.models.networks import Actor
from brainforge.models.target import Frozen
from brainforge.trainers.data.agent_table import AgentTable
from brainforge.trainers.runtime.row_function import RowFunction
from brainforge.unity_envs.steps import Actions, Steps

_NUMBERS_AHEAD = 1 << 13


class Decisions(NamedTuple):
    inputs: Inputs
    choices: Choices
    log_probs: np.ndarray


class PolicyOutput(NamedTuple):
    """What came of one call of the policy."""

    actions: Actions
    decisions: Decisions
    entropy: np.ndarray


@dataclass
class Exploration:
    """Noise for a deterministic actor: x ← (1 - theta) x + ε for each agent, times `scale`.

    That is an Ornstein-Uhlenbeck process, and with theta 1 it is independent Gaussian noise.
    """

    theta: float
    scale: float


class Policy:
    def __init__(
        self,
        model: LearningModel,
        actor: Actor,
        seed: int,
        exploration: Exploration | None = None,
        has_own_weights: bool = False,
        only_plays: bool = False,
    ) -> None:
        """With weights of its own it plays on unchanged while the actor learns.

        If it `only_plays`, nothing learns from its steps, so critics need no memory of them.
        """
        self.model, self.actor, self.exploration = model, actor, exploration
        self.bodies = [b for b in model.recurrent_bodies if b is actor.body or not only_plays]
        self._variables = list(
            {id(v): v for n in (actor, *self.bodies) for v in n.variables}.values()
        )
        self._frozen = Frozen(self._variables) if has_own_weights else None
        self.version = 0
        """How often its own weights have changed."""
        self._continuous, self._branches = model.spec.action_spec
        self._is_greedy = model.settings.deterministic or (
            actor.head is not None and not (actor.head.samples_in_game or exploration)
        )
        self._random = np.random.default_rng(seed)
        self._drawn = self._draw(0)  # noise for the next turns
        self._agents = AgentTable(
            drift=np.zeros(self._continuous, np.float32),
            **{body.name: np.zeros(body.memory_size, np.float32) for body in self.bodies},
        )
        self._decide = RowFunction(self._decide_with_weights, fits_first=model.has_images)

    def weights(self) -> list[np.ndarray]:
        """Those that it plays with: the actor's, then those of the critics' memories."""
        return [v.numpy() for v in (self._frozen.variables if self._frozen else self._variables)]

    def adopt(self, weights: list[np.ndarray]) -> None:
        assert self._frozen
        self._frozen.set_weights(weights)
        self.version += 1

    def catch_up(self) -> None:
        """Adopts the weights that the networks have now."""
        self.adopt([variable.numpy() for variable in self._variables])

    def act(self, steps: Steps) -> PolicyOutput:
        self.model.senses.check(steps.observations)
        inputs = self._inputs(steps)
        sent, choices, log_probs, entropy, memories = self._decide(inputs, self._noise(steps.ids))
        for name, memory in memories.items():
            self._agents[name][self._agents.slots(steps.ids)] = memory
        return PolicyOutput(
            Actions(sent, choices.discrete), Decisions(inputs, choices, log_probs), entropy
        )

    def finish(self, steps: Steps) -> Decisions:
        """Forgets agents whose episodes are over, and returns their last rows, with no choice."""
        count, branches = len(steps), len(self._branches)
        inputs = self._inputs(steps)
        self._agents.release(steps.ids)
        return Decisions(
            inputs,
            Choices(np.zeros((count, self._continuous), "f4"), np.zeros((count, branches), "i4")),
            np.zeros((count, self._continuous + branches), "f4"),
        )

    def abandon(self, round_: int) -> None:
        self._agents.release_round(round_)

    def forget(self, ids: np.ndarray) -> None:
        self._agents.release(ids)

    def _inputs(self, steps: Steps) -> Inputs:
        slots = self._agents.slots(steps.ids) if self.bodies else None
        memories = {body.name: self._agents[body.name][slots] for body in self.bodies}
        return Inputs(tuple(steps.observations), steps.allowed, memories)

    def _noise(self, ids: np.ndarray) -> np.ndarray:
        """Drawn outside the graph, so that one seed decides a run on any device."""
        if len(self._drawn) < len(ids):
            rows = len(ids) + _NUMBERS_AHEAD // self.model.action_width
            self._drawn = np.concatenate([self._drawn, self._draw(rows)])
        noise, self._drawn = self._drawn[: len(ids)], self._drawn[len(ids) :]
        if (exploration := self.exploration) and not self._is_greedy:
            normal = noise[:, : self._continuous]
            if exploration.theta < 1:
                slots = self._agents.slots(ids)
                normal += (1 - exploration.theta) * self._agents["drift"][slots]
                self._agents["drift"][slots] = normal
            normal *= exploration.scale
        return noise

    def _draw(self, rows: int) -> np.ndarray:
        normal, gumbel = (rows, self._continuous), (rows, sum(self._branches))
        if self._is_greedy:
            return np.zeros((rows, self.model.action_width), np.float32)
        parts = self._random.standard_normal(normal, np.float32), self._random.gumbel(size=gumbel)
        return np.concatenate(parts, axis=1, dtype=np.float32)

    def _decide_with_weights(self, inputs: Inputs, noise: tf.Tensor) -> tuple:
        with self._frozen.weights_in_place() if self._frozen else nullcontext():
            return self._decide_in_graph(inputs, noise)

    def _decide_in_graph(self, inputs: Inputs, noise: tf.Tensor) -> tuple:
        actor = self.actor
        features, state = actor.body.features_and_state(inputs)
        distribution = actor.distribution(features, inputs.allowed)
        choices = distribution.sample(noise)
        memories = {
            body.name: body.next_memory(
                state if body is actor.body else body.features_and_state(inputs)[1],
                actor.describe(choices),
            )
            for body in self.bodies
        }
        # Noise that is added from outside says nothing of how sure the policy is.
        entropy = distribution.entropy()[:, tf.newaxis]
        return (
            actor.for_game(choices.continuous),
            choices,
            distribution.log_prob(choices),
            entropy if actor.head is None or actor.head.samples_in_game else entropy[:, :0],
            memories,
        )
