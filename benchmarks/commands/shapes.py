"""Time both trainers on shapes drawn at random, at a usual size and at ten times that size.

The large size has ten times the agents, the observation's width and the buffer. For it, the last
columns say how much brainforge's time for a step grew beside the weights that each step passes
through, and how much its peak memory grew beside the observations that a buffer holds.
"""

import random
from argparse import ArgumentParser, Namespace
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from benchmarks.harness import flags
from benchmarks.harness.table import MarkdownTable
from benchmarks.harness.trainers import brainforge
from benchmarks.timing.measure import Measurement, measure
from benchmarks.timing.plan import plan_for
from benchmarks.workloads import BALL, Workload, vectors

GROWTH = 10
STEPS = 8192  # or as many more as two updates take
HEADINGS = ["Draw", "Agents", "Width", "Buffer", "Steps/s", "Official", "Ratio", "Peak MiB"]
GROWTH_HEADINGS = ["Time, weights", "MiB more, buffer"]


@dataclass(frozen=True)
class RandomShape:
    """The sizes of a PPO behaviour and of its network."""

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
    def draw(seed: int) -> "RandomShape":
        chance = random.Random(seed)
        branches = tuple(chance.randint(2, 9) for _ in range(chance.randint(0, 3)))
        memory = {
            "sequence_length": chance.randint(8, 40),
            "memory_size": 2 * chance.randint(16, 96),
        }
        return RandomShape(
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

    def grown(self) -> "RandomShape":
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


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("draws", nargs="*", type=int, default=[1, 2, 3, 4, 5], help="their seeds")
    flags.add_official(parser)
    flags.add_official_configs(parser)


def run(options: Namespace) -> None:
    shapes = {seed: RandomShape.draw(seed) for seed in options.draws}
    print(*(f"{seed}: {shape}" for seed, shape in shapes.items()), "", sep="\n")
    table = MarkdownTable(*HEADINGS, *GROWTH_HEADINGS)
    for seed, usual in shapes.items():
        before, cells = _measure_shape(usual, seed, options)
        table.add(*cells, "", "")
        after, cells = _measure_shape(usual.grown(), seed, options)
        table.add(*cells, *_growth(usual, before, after))


def _measure_shape(shape: RandomShape, seed: int, options: Namespace) -> tuple[Measurement, list]:
    """Return brainforge's measurement, and the cells under `HEADINGS`."""
    plan = plan_for(f"draw-{seed}", shape.workload(), options.configs)
    ours = measure(brainforge(), plan, seed)
    speeds = [f"{ours.steps_per_second:,.0f}", "", ""]
    if options.official:
        theirs = measure(options.official, plan, seed).steps_per_second
        speeds[1:] = f"{theirs:,.0f}", f"{ours.steps_per_second / theirs:.1f}x"
    sizes = [seed, shape.agents, sum(shape.widths), shape.buffer]
    return ours, [*sizes, *speeds, f"{ours.peak_bytes / 2**20:,.0f}"]


def _growth(usual: RandomShape, before: Measurement, after: Measurement) -> list[str]:
    large = usual.grown()
    time, work = before.steps_per_second / after.steps_per_second, large.weights / usual.weights
    held, buffered = after.peak_bytes - before.peak_bytes, large.buffer_bytes - usual.buffer_bytes
    return [f"{time:.2f}x, {work:.2f}x", f"{held / 2**20:.0f}, {buffered / 2**20:.0f}"]
