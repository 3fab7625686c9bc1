"""An algorithm with its policy and buffer, fed by a made-up game."""

import numpy as np

from brainforge.models.columns import Choices
from brainforge.models.learning_model import LearningModel
from brainforge.trainers.acting.network_policy import NetworkPolicy
from brainforge.trainers.algorithms import make_algorithm
from brainforge.trainers.algorithms.base import Moment
from brainforge.trainers.checkpoints.checkpoint import Checkpoint
from brainforge.trainers.data.demonstrations import Demonstrations
from brainforge.trainers.data.experience import NO_ROW
from brainforge.trainers.data.rollout_buffer import RolloutBuffer
from support.specs import HYBRID, make_brain, make_steps


class Harness:
    def __init__(self, behavior, actions=HYBRID, sensors=None):
        self.behavior, self.brain = behavior, make_brain(sensors, actions)
        self.model = LearningModel(self.brain.spec, behavior.network_settings, seed=0)
        self.algorithm = make_algorithm(self.model, behavior, 0, lambda path: self.demonstrations())
        self.policy = NetworkPolicy(self.model, self.algorithm.actor, 0, self.algorithm.exploration)
        self.step = self.turn = 0
        self.buffer = RolloutBuffer(100)
        self._random = np.random.default_rng(0)

    def play(self, episodes=3, length=6, agents=4, interrupted=False, reward=None):
        """A block of random observations, with random rewards unless one is given."""
        for _ in range(episodes):
            for age in range(length + 1):
                seen = [
                    self._random.normal(size=(agents, *sensor.shape)).astype(np.float32)
                    for sensor in self.brain.spec.observation_specs
                ]
                rewards = self._random.normal(size=agents) if reward is None else reward
                done = age == length
                steps = make_steps(self.brain, range(agents), seen, rewards, done, interrupted)
                decisions = self.policy.finish(steps) if done else self.policy.act(steps).decisions
                self.turn += not done
                self.buffer.add(steps, decisions, self.turn + done)
        return self.buffer.take_block()

    def demonstrations(self, count=50):
        """One long episode of an expert who sees numbers near 3, sends 0.5 and picks choice 1."""
        inputs = self.model.example_inputs(count)._replace(memories={})
        inputs = inputs._replace(observations=tuple(seen + 3 for seen in inputs.observations))
        continuous, branches = self.brain.spec.action_spec
        choices = Choices(
            np.full((count, continuous), 0.5, "f4"), np.ones((count, len(branches)), "i4")
        )
        links = np.array([*range(1, count), NO_ROW])
        return Demonstrations(inputs, choices, np.zeros(count, "f4"), links, np.zeros(count, bool))

    def learn(self, block=None, progress=0.0):
        block = block or self.play()
        self.step += len(block.steps)
        return self.algorithm.update(block, Moment(self.step, progress))

    def weights(self):
        return {variable.path: variable.numpy() for variable in self.algorithm.variables}

    def save(self, path):
        settings = self.behavior.model_dump(mode="json")
        Checkpoint(self.brain, settings, self.step, self.weights()).save(path)
        return path
