"""Trains against Unity's runtime, and lets that runtime play the exported models.

game = ReferenceGame(reference_player, tmp_path, "ball")
game.train({"behaviors": {"Ball": {"max_steps": 24000}}})  # or the path of a YAML file
assert game.play(steps=1000)["Ball"] >= 9.5
"""

import re
import subprocess

import yaml

from support.cli import call


class ReferenceGame:
    def __init__(self, player, folder, scene, *scene_arguments):
        self.results = folder / "results" / "ppo"
        self._player, self._folder = player, folder
        self._arguments = ["--scene", scene, "--strict", *map(str, scene_arguments)]

    def train(self, config, *flags, seed=1):
        """Fails on any warning, such as the restart of a player that found a fault."""
        if isinstance(config, dict):
            path = self._folder / "config.yaml"
            path.write_text(yaml.safe_dump(config))
            config = path
        outcome = call(
            self._folder,
            *("train", config, "--env", self._player, "--base-port", 0, "--seed", seed, *flags),
            *("--env-args", *self._arguments),
        )
        assert (outcome.code, outcome.err) == (0, "")
        return outcome

    def play(self, steps):
        """Each behaviour's mean reward with its model, which must pass Unity's checks."""
        models = sorted(self.results.glob("*.onnx"))
        command = [self._player, *self._arguments, "--deterministic", "--seed", "1"]
        command += ["--steps", str(steps), *(part for m in models for part in ("--model", m))]
        played = subprocess.run(command, capture_output=True, text=True, timeout=300)
        assert played.returncode == 0, played.stdout + played.stderr
        for model in models:
            assert f"file={model.name} failed_checks=0" in played.stdout
        scores = re.findall(r"behavior=(\w+)\?team=0 .*mean_reward=(\S+)", played.stdout)
        return {behavior: float(score) for behavior, score in scores}
