"""A player whose every episode has a reward of its own, and is written down when it ends."""

import argparse
import itertools
import os
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from brainforge.unity_envs.scenes.player import ScenePlayer, unity_arguments
from brainforge.unity_envs.scenes.scene import Behavior, Scene, Sensor

AGENTS, LENGTH = 4, 5
_EPISODES_PER_PLAYER = 100_000


class EpisodeLog(NamedTuple):
    """Holds the rewards of the episodes that one player has ended."""

    pid: int
    home: Path  # its working folder, which tells its node
    rewards: list[int]


def read_logs(build):
    files = (path.read_text().split("\n")[:-1] for path in sorted(build.parent.glob("*.episodes")))
    return [EpisodeLog(int(f[0]), Path(f[1]), list(map(int, f[2:]))) for f in files if len(f) > 2]


class LoggingScene(Scene):
    behavior = Behavior("Logged", (Sensor("Age", (1,)),), continuous_size=1)
    step_limit, agents_per_area = LENGTH, AGENTS

    def __init__(self, academy):
        super().__init__(academy)
        for number in itertools.count():
            try:
                self._log = (Path(sys.argv[0]).parent / f"{number:03}.episodes").open("x", 1)
                break
            except FileExistsError:
                pass
        print(os.getpid(), Path.cwd(), sep="\n", file=self._log)
        self._rewards = itertools.count(number * _EPISODES_PER_PLAYER + 1)

    def restart(self, ids):
        pass

    def observe(self):
        return [self.ages[:, np.newaxis].astype(np.float32)]

    def act(self, actions):
        time.sleep(0.02)
        ends = self.ages == LENGTH - 1
        rewards = np.array([next(self._rewards) if end else 0 for end in ends])
        self._log.writelines(f"{reward}\n" for reward in rewards[ends])
        return rewards, ends


def main():
    port = argparse.ArgumentParser(parents=[unity_arguments()]).parse_args().port
    ScenePlayer(LoggingScene).play(port)
