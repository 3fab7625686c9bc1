"""Defines small Gymnasium and PettingZoo environments that show what they were given."""

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv


class Still(gymnasium.Env):
    """Always shows `observation`, and keeps the actions that it gets."""

    def __init__(self, observation_space=None, observation=0, action_space=None, info=None):
        self.observation_space = observation_space or spaces.Discrete(2)
        self.action_space = action_space or spaces.Discrete(2)
        self.observation, self.info, self.actions = observation, info or {}, []

    def reset(self, *, seed=None, options=None):
        return self.observation, self.info

    def step(self, action):
        self.actions.append(action)
        return self.observation, 0.0, False, False, self.info


class Relay(ParallelEnv):
    """Each agent sees the time, in one shared array, and earns its action.

    runner_0 terminates at time 1, when runner_2 joins. At time 2 runner_1 is truncated, timer is
    both terminated and truncated, and runner_2 leaves without being reported.
    """

    def __init__(self):
        self.metadata, self._time = {}, np.zeros(1, np.float32)

    def observation_space(self, agent):
        return spaces.Box(0, 2, (1,))

    def action_space(self, agent):
        return spaces.Discrete(2 if agent == "timer" else 3)

    def reset(self, seed=None, options=None):
        self._time[:] = 0
        self.agents = ["runner_0", "runner_1", "timer"]
        return dict.fromkeys(self.agents, self._time), {}

    def step(self, actions):
        assert list(actions.keys() ^ self.agents) == []
        self._time += 1
        if self._time[0] == 1:
            self.agents = ["runner_1", "timer", "runner_2"]
            terminated, truncated = {"runner_0": True}, {}
        else:
            self.agents = []
            terminated, truncated = {"timer": True}, {"timer": True, "runner_1": True}
        observations = dict.fromkeys([*actions, *self.agents], self._time)
        return (
            observations,
            {name: float(a) for name, a in actions.items()},
            terminated,
            truncated,
            {},
        )
