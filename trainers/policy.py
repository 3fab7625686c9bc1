"""Acts for a behaviour's agents, and keeps the memory of each."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from brainforge.models.distributions import Choices
from brainforge.models.inputs import Inputs
from brainforge.models.learning_model import LearningModel
from brainforge.models.networks import Actor
from brainforge.trainers.agent_table import AgentTable
from brainforge.trainers.compiled import RowFunction
from brainforge.unity_envs.steps import Actions, Steps


class Decisions(NamedTuple):
    inputs: Inputs
    choices: Choices
    log_probs: np.ndarray


class Turnout(NamedTuple):
    """What came of one call of the policy."""

    actions: Actions
    decisions: Decisions
    entropy: np.ndarray


class Policy:
    def __init__(self, model: LearningModel, actor: Actor, seed: int) -> None:
        self._model, self._actor = model, actor
        self._continuous, self._branches = model.spec.action_spec
        self._random = np.random.default_rng(seed)
        self._bodies = list(model.recurrent_bodies)
        self._agents = AgentTable(
            **{body.name: np.zeros(body.memory_size, np.float32) for body in self._bodies}
        )
        self._decide = RowFunction(self._decide_in_graph)

    def act(self, steps: Steps) -> Turnout:
        self._model.senses.check(steps.observations)
        inputs = self._inputs(steps)
        sent, choices, log_probs, entropy, memories = self._decide(inputs, self._noise(len(steps)))
        for name, memory in memories.items():
            self._agents[name][self._agents.slots(steps.ids)] = memory
        return Turnout(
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

    def _inputs(self, steps: Steps) -> Inputs:
        slots = self._agents.slots(steps.ids) if self._bodies else None
        memories = {body.name: self._agents[body.name][slots] for body in self._bodies}
        return Inputs(tuple(steps.observations), steps.allowed, memories)

    def _noise(self, count: int) -> np.ndarray:
        """Drawn outside the graph, so that one seed decides a run on any device."""
        noise = np.zeros((count, self._continuous + sum(self._branches)), np.float32)
        if not self._model.settings.deterministic:
            normal, gumbel = noise[:, : self._continuous], noise[:, self._continuous :]
            if normal.size:
                normal[:] = self._random.standard_normal(normal.shape, np.float32)
            if gumbel.size:
                gumbel[:] = self._random.gumbel(size=gumbel.shape)
        return noise

    def _decide_in_graph(self, inputs: Inputs, noise: tf.Tensor) -> tuple:
        actor = self._actor
        features, memories = actor.body.features(inputs)
        for body in self._bodies:
            if body is not actor.body:
                memories |= body.features(inputs)[1]
        distribution = actor.distribution(features, inputs.allowed)
        choices = distribution.sample(noise)
        return (
            actor.for_game(choices.continuous),
            choices,
            distribution.log_prob(choices),
            distribution.entropy()[:, tf.newaxis],
            memories,
        )
