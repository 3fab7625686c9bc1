"""Times both trainers on shapes drawn at random, at a usual size and at ten times that size.

The large size has ten times the agents, the observation's width and the buffer. For it, the last
columns say how much brainforge's time for a step grew beside the weights that each step passes
through, and how much its peak memory grew beside the observations that a buffer holds.
"""

import argparse
import random
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from benchmarks.commands.speed import CONFIGS, Table
from benchmarks.harness.trainers import brainforge, official
from benchmarks.timing.measure import Measurement, measure
from benchmarks.timing.plan import plan_for
from benchmarks.workloads import BALL, Workload, vectors

GROWTH = 10
STEPS = 8192  # or as many more as two updates take
HEADINGS = ["Draw", "Agents", "Width", "Buffer", "Steps/s", "Official", "Ratio", "Peak MiB"]
GROWTH_HEADINGS = ["Time, weights", "MiB more, buffer"]


@dataclass(frozen=True)
class Shape:
    agents: int
    widths: tuple[int, ...]
    buffer: int
    continuous: int
    branches: tuple[int, ...]
    batch: int
    layers: tuple[int, ...]
    normalize: bool
    memory: dict[str, int] | None

    @staticmethod
    def draw(seed: int) -> "Shape":
        chance = random.Random(seed)
        branches = tuple(chance.randint(2, 9) for _ in range(chance.randint(0, 3)))
        memory = {
            "sequence_length": chance.randint(8, 40),
            "memory_size": 2 * chance.randint(16, 96),
        }
        return Shape(
            agents=chance.randint(8, 24),
            widths=tuple(chance.randint(4, 50) for _ in range(chance.randint(1, 3))),
            buffer=chance.randint(1000, 1600),
            continuous=chance.randint(1, 12) if not branches or chance.random() < 0.4 else 0,
            branches=branches,
            batch=chance.randint(48, 400),
            layers=(chance.randint(48, 320),) * chance.randint(1, 3),
            normalize=chance.random() < 0.5,
            memory=memory if chance.random() < 1 / 3 else None,
        )

    def grown(self) -> "Shape":
        widths = tuple(GROWTH * width for width in self.widths)
        return replace(
            self, agents=GROWTH * self.agents, widths=widths, buffer=GROWTH * self.buffer
        )

    @property
    def weights(self) -> int:
        sizes, recurrent = [sum(self.widths), *self.layers], 0
        if self.memory:
            units = self.memory["memory_size"] // 2
            recurrent = (sizes[-1] + units) * 4 * units
        return sum(inputs * outputs for inputs, outputs in pairwise(sizes)) + recurrent

    @property
    def buffer_bytes(self) -> int:
        return 4 * self.buffer * sum(self.widths)

    def workload(self) -> Workload:
        behavior = replace(
            BALL.behavior,
            sensors=vectors(*self.widths),
            continuous_size=self.continuous,
            branch_sizes=self.branches,
        )
        overrides: dict[str, Any] = {
            "hyperparameters.batch_size": self.batch,
            "hyperparameters.buffer_size": self.buffer,
            "network_settings.hidden_units": self.layers[0],
            "network_settings.num_layers": len(self.layers),
            "network_settings.normalize": self.normalize,
        }
        if self.memory:
            overrides["network_settings.memory"] = self.memory
        return Workload(BALL.config, behavior, self.agents, STEPS, overrides)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("draws", nargs="*", type=int, default=[1, 2, 3, 4, 5], help="their seeds")
    parser.add_argument(
        "--official", type=Path, help="path of mlagents-learn; without it, only ours runs"
    )
    parser.add_argument("--configs", type=Path, default=CONFIGS, help="the official config folder")
    arguments = parser.parse_args()

    def run(seed: int, shape: Shape, usual: tuple[Shape, Measurement] | None) -> Measurement:
        plan = plan_for(f"draw-{seed}", shape.workload(), arguments.configs)
        ours = measure(brainforge(), plan, seed, grpcio=False)
        speeds = [f"{ours.steps_per_second:,.0f}", "", ""]
        if arguments.official:
            theirs = measure(official(arguments.official), plan, seed, grpcio=False)
            ratio = ours.steps_per_second / theirs.steps_per_second
            speeds[1:] = f"{theirs.steps_per_second:,.0f}", f"{ratio:.1f}x"
        sizes = (seed, shape.agents, sum(shape.widths), shape.buffer)
        grew = growth(*usual, shape, ours) if usual else ["", ""]
        table.add([*map(str, sizes), *speeds, f"{ours.peak_bytes / 2**20:,.0f}", *grew])
        return ours

    shapes = {seed: Shape.draw(seed) for seed in arguments.draws}
    print(*(f"{seed}: {shape}" for seed, shape in shapes.items()), "", sep="\n")
    table = Table(HEADINGS + GROWTH_HEADINGS, first_width=4)
    for seed, shape in shapes.items():
        run(seed, shape.grown(), (shape, run(seed, shape, None)))


def growth(usual: Shape, before: Measurement, large: Shape, after: Measurement) -> list[str]:
    time, work = before.steps_per_second / after.steps_per_second, large.weights / usual.weights
    held, buffered = after.peak_bytes - before.peak_bytes, large.buffer_bytes - usual.buffer_bytes
    return [f"{time:.2f}x, {work:.2f}x", f"{held / 2**20:.0f}, {buffered / 2**20:.0f}"]


if __name__ == "__main__":
    main()
