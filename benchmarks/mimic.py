"""The benchmark's player: it costs almost nothing, yet pays only for the right actions."""

import argparse
import time
from pathlib import Path

import numpy as np
from workloads import WORKLOADS, Workload

from brainforge.unity_envs.scenes.academy import Academy
from brainforge.unity_envs.scenes.player import Player, unity_arguments
from brainforge.unity_envs.scenes.scene import Actions, Behavior, Scene

POOL_SIZE = 4096
UNTRAINED_ERROR = 0.455  # The mean distance from a right value to a standard normal divided by 3.

Trace = list[tuple[float, np.ndarray]]  # For each exchange: when it was answered, and the rewards.


class Mimic(Scene):
    """Shows random observations, and pays for actions close to a fixed function of them.

    A step pays 0 on average to an untrained policy, and 1 to a perfect one. Observations and right
    answers are drawn once, so that a step only slices and compares.
    """

    step_limit = 50

    def __init__(self, academy: Academy, workload: Workload, name: str, trace: Trace) -> None:
        self.behavior = Behavior(
            name, workload.sensors, workload.continuous_size, workload.branch_sizes
        )
        super().__init__(academy, workload.agents)
        self._trace = trace
        self._nobody = np.zeros(self.agents, bool)
        self._rows = slice(0, self.agents)

        pool_size = POOL_SIZE + self.agents
        self._pool = [
            self.random.standard_normal((pool_size, *sensor.shape), np.float32)
            for sensor in workload.sensors
        ]
        cues = self._pool[0].reshape(pool_size, -1)
        self._right_values = 0.7 * np.tanh(self._mix(cues, workload.continuous_size))
        self._right_choices = np.zeros((pool_size, len(workload.branch_sizes)), np.int32)
        for branch, size in enumerate(workload.branch_sizes):
            self._right_choices[:, branch] = self._mix(cues, size).argmax(axis=1)

        untrained_errors = [UNTRAINED_ERROR] * workload.continuous_size
        untrained_errors += [1 - 1 / size for size in workload.branch_sizes]
        self._error_costs = 1 / np.array(untrained_errors, np.float32) / len(untrained_errors)

    def _mix(self, cues: np.ndarray, size: int) -> np.ndarray:
        weights = self.random.standard_normal((cues.shape[1], size), np.float32)
        return cues @ (weights / np.linalg.norm(weights, axis=0))

    def restart(self, ids: np.ndarray) -> None:
        if len(ids) == self.agents:
            # Episodes end at different moments in a game, so spread the first ones out.
            self.ages[:] = self.ids * self.step_limit // self.agents

    def observe(self) -> list[np.ndarray]:
        return [observations[self._rows] for observations in self._pool]

    def act(self, actions: Actions) -> tuple[np.ndarray, np.ndarray]:
        errors = np.concatenate(
            [
                np.abs(actions.continuous - self._right_values[self._rows]),
                actions.discrete != self._right_choices[self._rows],
            ],
            axis=1,
        )
        rewards = 1 - errors @ self._error_costs
        self._trace.append((time.time(), rewards))

        start = (self._rows.stop + 1) % POOL_SIZE
        self._rows = slice(start, start + self.agents)
        return rewards, self._nobody


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, parents=[unity_arguments()])
    parser.add_argument("--workload", required=True, choices=WORKLOADS)
    parser.add_argument("--behavior", required=True)
    parser.add_argument("--trace", required=True, type=Path, help="where to save times and rewards")
    arguments = parser.parse_args()

    workload = WORKLOADS[arguments.workload]
    trace: Trace = []
    Player(lambda academy: Mimic(academy, workload, arguments.behavior, trace)).play(arguments.port)
    times, rewards = zip(*trace, strict=True)
    np.savez(arguments.trace, times=times, rewards=rewards)


if __name__ == "__main__":
    main()
