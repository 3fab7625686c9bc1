"""Counts the steps in which the reference player's `ball` reaches 9.5, with and without lag."""

import argparse
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness.local_cluster import LocalCluster
from benchmarks.harness.reference_player import ReferencePlayer
from benchmarks.harness.trainers import Contender, brainforge
from benchmarks.learning.curves import Entrant, read_run, train

GOAL = 9.5
STRETCH = 1.5  # of the scene's max_steps, so that a slower run still gets there


@dataclass(frozen=True)
class Overlapping(Entrant):
    threaded: bool = False

    def document(self, config: Path) -> dict[str, Any]:
        document = super().document(config)
        ball = document["behaviors"]["Ball"]
        ball |= {key: round(STRETCH * ball[key]) for key in ("max_steps", "summary_freq")}
        ball["threaded"] = self.threaded
        return document


def with_flags(*flags: str) -> Contender:
    return replace(brainforge(), command=[*brainforge().command, *flags])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("player", type=Path, help="the reference player")
    parser.add_argument("configs", type=Path, help="its folder of configs")
    parser.add_argument("--results", type=Path, default=Path("results/lag"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3, 4, 5])
    arguments = parser.parse_args()
    player = ReferencePlayer(arguments.player, arguments.configs)

    def report(entrant: Entrant) -> None:
        steps = []
        for seed in arguments.seeds:
            (curve,) = read_run(train(player, entrant, "ball", seed, arguments.results)).values()
            steps.append(min(curve.steps[curve.scores >= GOAL].tolist(), default=np.inf))
        print(f"{entrant.name}: {np.mean(steps):,.0f} steps, from {steps}", flush=True)

    two = ("--num-envs", "2")
    report(Overlapping("one-machine", with_flags(*two)))
    report(Overlapping("threaded", with_flags(*two), threaded=True))
    with LocalCluster() as cluster:
        cluster.add_node()
        report(Overlapping("two-nodes", with_flags(*two, "--ray-address", cluster.address)))


if __name__ == "__main__":
    main()
