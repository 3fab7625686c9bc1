"""Trains Gymnasium's tasks, and scores them as the sources of the published figures did.

Needs: pip install ".[gym]" "gymnasium[box2d,mujoco]"
"""

import argparse
from pathlib import Path
from statistics import fmean, stdev
from typing import NamedTuple

import yaml

import brainforge

CONFIGS = Path(__file__).resolve().with_name("learning_configs")
EVALUATED_COPIES = 16


class Published(NamedTuple):
    score: float
    evaluated_episodes: int | None  # played deterministically; None is the last 100 of training


PUBLISHED = {
    "ppo-CartPole-v1": Published(500, 300),
    "ppo-LunarLander-v3": Published(242, 369),
    "sac-Pendulum-v1": Published(-157, 750),
    "td3-Pendulum-v1": Published(-152, 750),
    "ddpg-Pendulum-v1": Published(-152, 750),
    "ppo-HalfCheetah-v4": Published(1443, None),
    "ppo-Hopper-v4": Published(2383, None),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--tasks", nargs="+", choices=PUBLISHED)
    add("--seeds", nargs="+", type=int, default=[1, 2, 3])
    add("--tuned", action="store_true", help="The preset, with half the steps, on PPO's tasks.")
    add("--results", type=Path, default=Path("results/learning"), help="Keeps finished runs.")
    options = parser.parse_args()

    tasks = options.tasks or [t for t in PUBLISHED if t.startswith("ppo") or not options.tuned]
    scores = {
        task: [score(task, seed, options.tuned, options.results) for seed in options.seeds]
        for task in tasks
    }
    print("| Task | Published | Mean | Deviation | Each seed |\n|---|---|---|---|---|")
    for task, own in scores.items():
        spread = f"{stdev(own):.0f}" if len(own) > 1 else ""
        each = ", ".join(f"{value:.0f}" for value in own)
        print(f"| {task} | {PUBLISHED[task].score} | {fmean(own):.0f} | {spread} | {each} |")


def score(task: str, seed: int, is_tuned: bool, results: Path) -> float:
    """A run that `results` already holds is not repeated."""
    run = results / f"{'tuned' if is_tuned else 'published'}-{task}-{seed}"
    if not (kept := run / "score").exists():
        document = yaml.safe_load((CONFIGS / f"{task}.yaml").read_text(encoding="utf-8"))
        if is_tuned:
            half = {"max_steps": document["default_settings"]["max_steps"] // 2}
            document |= {"preset": "tuned", "default_settings": half}
        trained = brainforge.train(
            document, seed=seed, results_dir=results, run_id=run.name, force=True
        )
        ((name, result),) = trained.behaviors.items()
        reward = result.mean_reward
        if episodes := PUBLISHED[task].evaluated_episodes:
            played = brainforge.evaluate(
                run,
                gym=document["env_settings"]["gym"],
                num_envs=EVALUATED_COPIES,
                episodes=episodes,
                deterministic=True,
                seed=1000 * seed,  # Copies count up from it, and so meet none of training's starts.
            )
            reward = played.behaviors[name].mean_reward
        kept.write_text(str(reward), encoding="utf-8")
    return float(kept.read_text(encoding="utf-8"))


if __name__ == "__main__":
    main()
