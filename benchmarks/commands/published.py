"""Train Gymnasium's tasks, and score them as the sources of the published figures did.

It needs: pip install ".[gym]" "gymnasium[box2d,mujoco]"
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from statistics import fmean, stdev
from typing import NamedTuple

import yaml

import brainforge
from benchmarks import ROOT
from benchmarks.harness import flags
from benchmarks.harness.table import MarkdownTable

CONFIGS = ROOT / "benchmarks/learning/configs"
EVALUATED_COPIES = 16


class PublishedScore(NamedTuple):
    """A published score, and how its source measured it."""

    score: float
    evaluated_episodes: int | None  # played deterministically; None is the last 100 of training


PUBLISHED = {
    "ppo-CartPole-v1": PublishedScore(500, 300),
    "ppo-LunarLander-v3": PublishedScore(242, 369),
    "sac-Pendulum-v1": PublishedScore(-157, 750),
    "td3-Pendulum-v1": PublishedScore(-152, 750),
    "ddpg-Pendulum-v1": PublishedScore(-152, 750),
    "ppo-HalfCheetah-v4": PublishedScore(1443, None),
    "ppo-Hopper-v4": PublishedScore(2383, None),
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--tasks", nargs="+", choices=PUBLISHED)
    parser.add_argument("--tuned", action="store_true", help="PPO's preset, with half the steps")
    flags.add_seeds(parser, 3)
    flags.add_results(parser, "results/learning")


def run(options: Namespace) -> None:
    tasks = options.tasks or [t for t in PUBLISHED if t.startswith("ppo") or not options.tuned]
    scores = {
        task: [score(task, seed, options.tuned, options.results) for seed in options.seeds]
        for task in tasks
    }
    table = MarkdownTable("Task", "Published", "Mean", "Deviation", "Each seed", first_width=18)
    for task, own in scores.items():
        spread = f"{stdev(own):.0f}" if len(own) > 1 else ""
        each = ", ".join(f"{value:.0f}" for value in own)
        table.add(task, PUBLISHED[task].score, f"{fmean(own):.0f}", spread, each)


def score(task: str, seed: int, is_tuned: bool, results: Path) -> float:
    """Train and score one seed, unless `results` already holds its score."""
    folder = results / f"{'tuned' if is_tuned else 'published'}-{task}-{seed}"
    if not (kept := folder / "score").exists():
        document = yaml.safe_load((CONFIGS / f"{task}.yaml").read_text(encoding="utf-8"))
        if is_tuned:
            half = {"max_steps": document["default_settings"]["max_steps"] // 2}
            document |= {"preset": "tuned", "default_settings": half}
        trained = brainforge.train(
            document, seed=seed, results_dir=results, run_id=folder.name, force=True
        )
        ((name, result),) = trained.behaviors.items()
        reward = result.mean_reward
        if episodes := PUBLISHED[task].evaluated_episodes:
            played = brainforge.evaluate(
                folder,
                gym=document["env_settings"]["gym"],
                num_envs=EVALUATED_COPIES,
                episodes=episodes,
                deterministic=True,
                seed=1000 * seed,  # Copies count up from it, and so meet none of training's starts.
            )
            reward = played.behaviors[name].mean_reward
        kept.write_text(str(reward), encoding="utf-8")
    return float(kept.read_text(encoding="utf-8"))
