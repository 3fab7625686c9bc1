"""Count the steps in which the reference player's `ball` reaches 9.5, with and without lag."""

from argparse import ArgumentParser, Namespace

import numpy as np

from benchmarks.harness import flags
from benchmarks.harness.local_cluster import LocalCluster
from benchmarks.harness.reference_player import ReferencePlayer
from benchmarks.harness.trainers import brainforge
from benchmarks.learning.curves import learning_curves

GOAL = 9.5
STRETCH = 1.5  # The scene's max_steps grows by this factor, so that a slower run still gets there.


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

    report("one-machine")
    report("threaded", threaded=True)
    with LocalCluster() as cluster:
        cluster.add_node()
        report("two-nodes", "--ray-address", cluster.address)
