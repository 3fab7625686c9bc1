"""A player that answers at once, yet pays only for the right actions."""

import argparse
import pickle
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

from benchmarks.players.client import GrpcClient
from benchmarks.players.task import SyntheticTask
from benchmarks.workloads import Workload
from brainforge.unity_envs.scenes.academy import Academy
from brainforge.unity_envs.scenes.player import ScenePlayer, unity_arguments
from brainforge.unity_envs.scenes.scene import GroupScene, Scene
from brainforge.unity_envs.steps import Actions
from brainforge.unity_envs.wire.protocol import METHOD

WORKLOAD, TRACE = "workload.pickle", "trace.npz"  # These files are in the player's --folder.
OBSERVATIONS = 4096
IMAGES = 512  # There are fewer of these, since drawing them delays the start.


class SyntheticScene(Scene):
    """Pays each agent for its action, whatever its team, and shows the rewards to `record`."""

    step_limit = 50

    def __init__(
        self, academy: Academy, workload: Workload, record: Callable[[np.ndarray], None]
    ) -> None:
        self.behavior = workload.behavior
        super().__init__(academy, workload.agents)
        self._pool = IMAGES if any(sensor.png for sensor in self.behavior.sensors) else OBSERVATIONS
        self._task = SyntheticTask(self.behavior, self._pool + self.agents, self.random)
        self._record = record
        self._nobody = np.zeros(self.agents, bool)
        self._rows = slice(0, self.agents)

    def restart(self, ids: np.ndarray) -> None:
        if len(ids) == self.agents:
            # Matches end at different moments in a game, so spread the first ones out.
            team_size = self.agents // len(self.behavior.teams)
            first_of_group = self.ids - self.ids % max(self.behavior.group_size, 1)
            self.ages[:] = first_of_group % team_size * self.step_limit // team_size

    def observe(self) -> list[np.ndarray]:
        return [observations[self._rows] for observations in self._task.observations]

    def act(self, actions: Actions) -> tuple[np.ndarray, np.ndarray]:
        rewards = self._task.rewards(actions, self._rows)
        self._record(rewards)
        start = (self._rows.stop + 1) % self._pool
        self._rows = slice(start, start + self.agents)
        return rewards, self._nobody


class SyntheticGroupScene(SyntheticScene, GroupScene):
    """Pays only the group: the mean reward of its members."""

    def act(self, actions: Actions) -> tuple[np.ndarray, np.ndarray]:
        self._member_rewards, ended = super().act(actions)
        return np.zeros(self.agents), ended

    def group_rewards(self) -> np.ndarray:
        return self.by_group(self._member_rewards).sum(axis=1) / self.behavior.group_size


def learning_team_rewards(rewards: np.ndarray, teams: int) -> np.ndarray:
    """Return the best team's rewards, since a trainer does not say which team it trains.

    Shapes: [exchanges, agents] -> [exchanges, agents / teams].
    """
    return max(np.hsplit(rewards, teams), key=np.sum)


def step_counter(folder: Path) -> np.ndarray:
    """Return an array that all processes share, whose one number is the learning team's steps."""
    file = folder / "steps"
    return np.asarray(np.memmap(file, np.int64, "r+" if file.exists() else "w+", shape=1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, parents=[unity_arguments()])
    parser.add_argument("--folder", required=True, type=Path, help=f"for {WORKLOAD} and {TRACE}")
    parser.add_argument("--grpcio", action="store_true", help="connect with grpcio's client")
    arguments = parser.parse_args()

    workload = pickle.loads((arguments.folder / WORKLOAD).read_bytes())
    scene = SyntheticGroupScene if workload.behavior.group_size else SyntheticScene
    steps, learning_agents = step_counter(arguments.folder), workload.learning_agents
    trace: list[tuple[float, np.ndarray]] = []

    def record(rewards: np.ndarray) -> None:
        trace.append((time.time(), rewards))
        steps[0] = len(trace) * learning_agents

    player = ScenePlayer(lambda academy: scene(academy, workload, record))
    if arguments.grpcio:
        player.play(arguments.port)
    else:
        # A trainer may hang up in place of saying goodbye.
        with suppress(ConnectionError), closing(GrpcClient(arguments.port, METHOD)) as client:
            player.play_over(client.call)
    times, rewards = map(np.array, zip(*trace, strict=True))
    rewards = learning_team_rewards(rewards, len(workload.behavior.teams))
    np.savez(arguments.folder / TRACE, times=times, rewards=rewards)


if __name__ == "__main__":
    main()
