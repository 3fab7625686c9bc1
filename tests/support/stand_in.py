"""Plays random observations and rewards, with whatever sensors and actions a test needs."""

import argparse
import pickle
import sys
from functools import partial
from pathlib import Path

import numpy as np

from brainforge.unity_envs.scenes.player import ScenePlayer, unity_arguments
from brainforge.unity_envs.scenes.scene import GroupScene, Scene


def write_build(folder, behavior, agents):
    """Write an executable that plays `behavior`, a `scenes.scene.Behavior`."""
    path = folder / "StandIn"
    path.with_suffix(".pickle").write_bytes(pickle.dumps((behavior, agents)))
    return write_launcher(path, "stand_in")


def write_launcher(path, module):
    """Write an executable that calls the `main` of a module in this folder."""
    path.write_text(
        f"#!{sys.executable}\nimport sys\nsys.path.append({str(Path(__file__).parent)!r})\n"
        f"import {module}\n{module}.main()\n"
    )
    path.chmod(0o755)
    return path


def random_observations(sensors, count, random):
    return [
        random.integers(256, size=(count, *sensor.shape), dtype=np.uint8)
        if sensor.png
        else random.normal(size=(count, *sensor.shape)).astype(np.float32)
        for sensor in sensors
    ]


class Noise(Scene):
    step_limit = 70

    def __init__(self, academy, behavior, agents):
        self.behavior = behavior
        super().__init__(academy, agents)

    def restart(self, ids):
        pass

    def observe(self):
        return random_observations(self.behavior.sensors, self.agents, self.random)

    def act(self, actions):
        return self.random.normal(size=self.agents), self.random.random(self.agents) < 0.01


class GroupNoise(Noise, GroupScene):
    def group_rewards(self):
        return self.random.normal(size=self.agents // self.behavior.group_size)


def main():
    port = argparse.ArgumentParser(parents=[unity_arguments()]).parse_args().port
    behavior, agents = pickle.loads(Path(sys.argv[0]).with_suffix(".pickle").read_bytes())
    ScenePlayer(
        partial(GroupNoise if behavior.group_size else Noise, behavior=behavior, agents=agents)
    ).play(port)
