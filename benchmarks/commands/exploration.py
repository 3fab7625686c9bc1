"""Trains the labyrinth with plain PPO, curiosity and RND, one run at a time. For Linux and macOS.

All three use the scene's preset, and differ only in their reward signals. The reward is the share
of episodes that reach the goal.
"""

import argparse
import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import yaml

from benchmarks.harness.trainers import brainforge
from benchmarks.timing.measure import write_launcher
from brainforge.config.loading import PRESETS
from brainforge.unity_envs.players.launch import scene_command

SCENE = "labyrinth"
SOLVED = 0.9
VARIANTS = ("plain", "curiosity", "rnd")
RND = {
    "gamma": 0.9,
    "strength": 0.2,
    "learning_rate": 0.001,
    "network_settings": {"hidden_units": 64, "num_layers": 1},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=VARIANTS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    arguments = parser.parse_args()

    print(f"| Signal | Seed | Steps to {SOLVED} | Final reward |\n| --- | --- | --- | --- |")
    for variant in arguments.variants:
        for seed in arguments.seeds:
            rewards = train(settings_of(variant), seed)
            solved = next((f"{step:,}" for step in rewards if rewards[step] >= SOLVED), "never")
            print(f"| {variant} | {seed} | {solved} | {rewards[max(rewards)]:.2f} |", flush=True)


def settings_of(variant: str) -> dict[str, Any]:
    document = yaml.safe_load(PRESETS[SCENE].read_text(encoding="utf-8"))
    (behavior,) = document["behaviors"].values()
    signals = behavior["reward_signals"] | {"rnd": RND}
    behavior["reward_signals"] = {
        name: signal for name, signal in signals.items() if name in ("extrinsic", variant)
    }
    return document


def train(document: dict[str, Any], seed: int) -> dict[int, float]:
    """The mean reward of each summary, by step."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "config.yaml").write_text(yaml.safe_dump(document), encoding="utf-8")
        # As a build, since --scene would put the preset's curiosity back.
        player = write_launcher(folder, scene_command(SCENE))
        command = [*brainforge().command, "config.yaml", "--env", str(player)]
        command += ["--base-port", "0", "--seed", str(seed)]
        output = subprocess.check_output(command, cwd=folder, text=True)
    summaries = re.findall(r"Step: (\d+)\..*Mean Reward: (\S+)\. ", output)
    return {int(step): float(reward) for step, reward in summaries}


if __name__ == "__main__":
    main()
