"""Run the players of `scale` on two Ray nodes on this machine, and print what a step costs.

Costs are CPU time over the timed steps. The network's share is the loopback traffic beyond that of
the same run without Ray, so nothing else may use loopback meanwhile. It runs on Linux.
"""

import threading
import time
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import psutil

from benchmarks.harness import flags
from benchmarks.harness.local_cluster import LocalCluster
from benchmarks.harness.trainers import brainforge
from benchmarks.players import sleeping
from benchmarks.timing.scaling import ScaleCase, measure_scale, threaded_settings

SECONDS_BETWEEN_SAMPLES = 1.0
PARTS = ("Learner", "Collectors", "Ray's own processes")
Sample = tuple[float, Counter[str]]  # the time, and the running totals


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--players", type=flags.positive(int), default=16)
    parser.add_argument("--milliseconds", type=flags.positive(float), default=40, help="step time")
    flags.add_official_configs(parser)


def run(options: Namespace) -> None:
    case = ScaleCase(options.players, options.milliseconds, threaded_settings(options.configs))
    alone = report("One machine", case, ray_address=None)
    with LocalCluster() as cluster:
        cluster.add_node()
        spread = report("Two nodes", case, cluster.address)
    print(f"Network: {spread['bytes'] - alone['bytes']:.0f} bytes a step")


def report(title: str, case: ScaleCase, ray_address: str | None) -> dict[str, float]:
    """Train once, and print and return how much each running total grew for a step."""
    with sampling() as samples:
        speed = measure_scale(brainforge(), case, ray_address)
    times, totals = zip(*samples, strict=True)
    steps = speed.steps_per_second * np.diff(speed.period).item()
    costs = {
        key: np.diff(np.interp(speed.period, times, [t[key] for t in totals])).item() / steps
        for key in (*PARTS, "bytes")
    }
    share = speed.steps_per_second / case.ceiling
    print(f"{title}: {speed.steps_per_second:,.0f} steps/s, {share:.1%} of the ceiling")
    for part in PARTS:
        print(f"  {part}: {costs[part] * 1e6:.1f} µs a step", flush=True)
    return costs


@contextmanager
def sampling() -> Iterator[list[Sample]]:
    samples: list[Sample] = []
    is_over = threading.Event()

    def sample() -> None:
        seconds: dict[tuple[str, int], float] = {}  # A process that has ended keeps its last.
        while not is_over.wait(SECONDS_BETWEEN_SAMPLES):
            for process in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    seconds[_part_of(process), process.pid] = sum(process.cpu_times()[:2])
            totals: Any = Counter(bytes=psutil.net_io_counters(pernic=True)["lo"].bytes_sent)
            for (part, _), spent in seconds.items():
                totals[part] += spent
            samples.append((time.time(), totals))

    thread = threading.Thread(target=sample)
    thread.start()
    try:
        yield samples
    finally:
        is_over.set()
        thread.join()


def _part_of(process: psutil.Process) -> str:
    command = process.cmdline()
    if sleeping.__name__ in command:
        return "Players"
    if "train" in command:
        return "Learner"
    return "Collectors" if process.name().startswith("ray::") else "Ray's own processes"
