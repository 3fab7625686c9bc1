"""Compare learning with and without lag: on one machine, with `threaded`, and on two nodes.

For the reference player's `ball` it counts the steps to a reward of 9.5. For three built-in scenes
it gives the last summary's score.
"""

import re
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

import numpy as np

from benchmarks.harness import flags
from benchmarks.harness.local_cluster import LocalCluster
from benchmarks.harness.reference_player import ReferencePlayer
from benchmarks.harness.trainers import brainforge, temporary_run
from benchmarks.learning.curves import learning_curves

GOAL = 9.5
STRETCH = 1.5  # The scene's max_steps grows by this factor, so that a slower run still gets there.
SCENES = {  # The cluster's tests train these for as many steps, and check the same figure.
    "recall": (40_000, "Mean Reward"),
    "escape": (80_000, "Mean Group Reward"),
    "duel": (40_000, "ELO"),
}


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_reference_player(parser)
    flags.add_seeds(parser, 5)
    flags.add_results(parser, "results/lag")


def run(options: Namespace) -> None:
    player = ReferencePlayer(options.player, options.configs)

    def report(name: str, *cluster_flags: str, threaded: bool = False) -> None:
        document = player.document("ball")
        ball = document["behaviors"]["Ball"]
        ball |= {"max_steps": round(STRETCH * ball["max_steps"]), "threaded": threaded}
        arguments, steps = ["--num-envs", "2", *cluster_flags, *player.flags("ball")], []
        for seed in options.seeds:
            folder = options.results / f"{name}-ball-{seed}"
            (curve,) = learning_curves(brainforge(), folder, document, seed, arguments).values()
            steps.append(min(curve.steps[curve.scores >= GOAL].tolist(), default=np.inf))
        print(f"{name}: {np.mean(steps):,.0f} steps, from {steps}", flush=True)
        for scene in [] if threaded else SCENES:
            scores = [_last_score(scene, seed, cluster_flags) for seed in options.seeds]
            print(f"{name}, {scene}: {np.mean(scores):.3f}, from {scores}", flush=True)

    report("one-machine")
    report("threaded", threaded=True)
    with LocalCluster() as cluster:
        cluster.add_node()
        report("two-nodes", "--ray-address", cluster.address)


def _last_score(scene: str, seed: int, cluster_flags: Sequence[str]) -> float:
    steps, figure = SCENES[scene]
    arguments = ["--scene", scene, "--max-steps", str(steps), "--num-envs", "2", *cluster_flags]
    with temporary_run(scene) as run:
        brainforge().train(run, {}, seed, arguments)
        log = run.with_suffix(".log").read_text(encoding="utf-8")
    return float(re.findall(rf"Step: .* {figure}: (-?\d+\.\d+)", log)[-1])
