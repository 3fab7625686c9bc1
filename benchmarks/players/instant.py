"""The benchmark's player: it costs almost nothing, yet pays only for the right actions."""

import argparse
import pickle
import time
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

from benchmarks.players.client import Client
from benchmarks.players.task import Quiz
from benchmarks.workloads import Workload
from brainforge.unity_envs.scenes.academy import Academy
from brainforge.unity_envs.scenes.groups import GroupScene
from brainforge.unity_envs.scenes.player import Player, unity_arguments
from brainforge.unity_envs.scenes.scene import Actions, Scene
from brainforge.unity_envs.wire.protocol import METHOD

QUESTIONS = 4096
PICTURES = 512  # Fewer, since drawing them delays the start.

Trace = list[tuple[float, np.ndarray]]  # For each exchange: when it was answered, and the grades.


class Mimic(Scene):
    """Pays each agent the grade of its action, whatever its team."""

    step_limit = 50

    def __init__(self, academy: Academy, workload: Workload, trace: Trace) -> None:
        self.behavior = workload.behavior
        super().__init__(academy, workload.agents)
        self._pool = PICTURES if any(sensor.png for sensor in self.behavior.sensors) else QUESTIONS
        self._quiz = Quiz(self.behavior, self._pool + self.agents, self.random)
        self._trace = trace
        self._nobody = np.zeros(self.agents, bool)
        self._rows = slice(0, self.agents)

    def restart(self, ids: np.ndarray) -> None:
        if len(ids) == self.agents:
            # Matches end at different moments in a game, so spread the first ones out.
            team_size = self.agents // len(self.behavior.teams)
            first_of_group = self.ids - self.ids % max(self.behavior.group_size, 1)
            self.ages[:] = first_of_group % team_size * self.step_limit // team_size

    def observe(self) -> list[np.ndarray]:
        return [observations[self._rows] for observations in self._quiz.observations]

    def act(self, actions: Actions) -> tuple[np.ndarray, np.ndarray]:
        grades = self._quiz.grade(actions, self._rows)
        self._trace.append((time.time(), grades))
        start = (self._rows.stop + 1) % self._pool
        self._rows = slice(start, start + self.agents)
        return grades, self._nobody


class GroupMimic(Mimic, GroupScene):
    """Pays only the group: the mean grade of its members."""

    def act(self, actions: Actions) -> tuple[np.ndarray, np.ndarray]:
        self._grades, ended = super().act(actions)
        return np.zeros(self.agents), ended

    def group_rewards(self) -> np.ndarray:
        return self.by_group(self._grades).sum(axis=1) / self.behavior.group_size


def learners_grades(grades: np.ndarray, teams: int) -> np.ndarray:
    """Those of the best team: a trainer does not say which one it trains, and counts only that.

    Shapes: [exchanges, agents] -> [exchanges, agents / teams].
    """
    return max(np.hsplit(grades, teams), key=np.sum)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, parents=[unity_arguments()])
    parser.add_argument("--workload", required=True, type=Path, help="a pickled Workload")
    parser.add_argument("--trace", required=True, type=Path, help="where to save times and rewards")
    parser.add_argument("--grpcio", action="store_true", help="connect with grpcio's client")
    arguments = parser.parse_args()

    workload = pickle.loads(arguments.workload.read_bytes())
    scene = GroupMimic if workload.behavior.group_size else Mimic
    trace: Trace = []
    player = Player(lambda academy: scene(academy, workload, trace))
    if arguments.grpcio:
        player.play(arguments.port)
    else:
        # A trainer may hang up in place of saying goodbye.
        with suppress(ConnectionError), closing(Client(arguments.port, METHOD)) as client:
            player.play_over(client.call)
    times, grades = map(np.array, zip(*trace, strict=True))
    rewards = learners_grades(grades, len(workload.behavior.teams))
    np.savez(arguments.trace, times=times, rewards=rewards)


if __name__ == "__main__":
    main()
