"""An algorithm with its policy and recorder, fed by a made-up game."""

import numpy as np

from brainforge.models.learning_model import LearningModel
from brainforge.trainers.algorithms.ppo import PPO
from brainforge.trainers.policy import Policy
from brainforge.trainers.recorder import Recorder
from support.specs import HYBRID, make_brain, make_steps


class Learner:
    def __init__(self, behavior, actions=HYBRID, sensors=None):
        self.brain = make_brain(sensors, actions)
        self.model = LearningModel(self.brain.spec, behavior.network_settings, seed=0)
        self.algorithm = PPO(self.model, behavior, seed=0)
        self.policy = Policy(self.model, self.algorithm.actor, seed=0)
        self.recorder = Recorder(100)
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
                self.recorder.add(steps, decisions)
        return self.recorder.take_block()

    def weights(self):
        return {variable.path: variable.numpy() for variable in self.algorithm.variables}
