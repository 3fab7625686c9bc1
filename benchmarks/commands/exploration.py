"""Train the labyrinth with plain PPO, curiosity and RND, one run at a time, on Linux or macOS.

All three use the scene's preset, and differ only in their reward signals. The reward is the share
of episodes that reach the goal.
"""

from argparse import ArgumentParser, Namespace
from typing import Any

import yaml

from benchmarks.harness import flags
from benchmarks.harness.table import MarkdownTable
from benchmarks.harness.trainers import SUMMARY_LINE, brainforge, player_flags, temporary_run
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


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=VARIANTS)
    flags.add_seeds(parser, 3)


def run(options: Namespace) -> None:
    table = MarkdownTable("Signal", "Seed", f"Steps to {SOLVED}", "Final reward", first_width=9)
    for variant in options.variants:
        for seed in options.seeds:
            rewards = train(settings_of(variant), seed)
            solved = next((f"{step:,}" for step in rewards if rewards[step] >= SOLVED), "never")
            table.add(variant, seed, solved, f"{rewards[max(rewards)]:.2f}")


def settings_of(variant: str) -> dict[str, Any]:
    document = yaml.safe_load(PRESETS[SCENE].read_text(encoding="utf-8"))
    (behavior,) = document["behaviors"].values()
    signals = behavior["reward_signals"] | {"rnd": RND}
    behavior["reward_signals"] = {
        name: signal for name, signal in signals.items() if name in ("extrinsic", variant)
    }
    return document


def train(document: dict[str, Any], seed: int) -> dict[int, float]:
    """Train once, and return the mean reward of each summary, by step."""
    with temporary_run(SCENE) as folder:
        # The scene starts as a build, since --scene would put the preset's curiosity back.
        player = player_flags(folder.parent, scene_command(SCENE))
        brainforge().train(folder, document, seed, player)
        summaries = SUMMARY_LINE.findall(folder.with_suffix(".log").read_text(encoding="utf-8"))
    return {int(step): float(reward) for step, reward in summaries}
