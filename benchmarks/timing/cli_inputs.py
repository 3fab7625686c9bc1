"""Writes made-up inputs for timing the commands: runs, recordings and configurations."""

from pathlib import Path
from typing import Any

import numpy as np
import yaml
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from benchmarks.players.expert import write_demo
from brainforge.trainers.metrics.tags import ENTROPY, REWARD
from brainforge.unity_envs.wire.proto import demo_pb2 as demo
from brainforge.unity_envs.wire.proto import exchange_pb2 as wire

SUMMARY_STEPS = 50_000
_TAGS = (REWARD, ENTROPY, *(f"Game/Statistic {number}" for number in range(15)))
_OBSERVATIONS, _ACTIONS, _EPISODE_LENGTH = 100, 2, 100


def write_behaviors(path: Path, settings: dict[str, Any], count: int = 1) -> None:
    """Write a config of `Ball` and copies of it, each in full and without YAML's aliases."""
    names = ["Ball", *(f"Ball{number}" for number in range(1, count))]
    section = yaml.safe_dump(settings)
    path.write_text(yaml.safe_dump({"behaviors": {n: yaml.safe_load(section) for n in names}}))


def write_runs(folder: Path, count: int, summaries: int) -> None:
    """Write runs that hold nothing but 17 curves each."""
    for run in range(count):
        noise = np.random.default_rng(run).normal(0, 0.1, (summaries, len(_TAGS)))
        board = folder / f"run-{run}" / "Ball" / "events.out.tfevents.0"
        board.parent.mkdir(parents=True)
        writer = RecordWriter(board.open("wb"))
        for number, row in enumerate(noise + np.linspace(1, 10, summaries)[:, None], 1):
            values = [Summary.Value(tag=t, simple_value=v) for t, v in zip(_TAGS, row, strict=True)]
            step, summary = number * SUMMARY_STEPS, Summary(value=values)
            event = Event(wall_time=10 * number, step=step, summary=summary)
            writer.write(event.SerializeToString())
        writer.close()


def write_recording(path: Path, records: int, least_bytes: int = 0) -> None:
    """Record a noisy linear policy, and repeat its records until the file has `least_bytes`."""
    random = np.random.default_rng(0)
    observations = random.normal(size=(records, _OBSERVATIONS)).astype("<f4")
    chosen = 0.3 * observations[:, :_ACTIONS] + random.normal(0, 0.1, (records, _ACTIONS))
    previous = np.roll(chosen.clip(-1, 1), 1, axis=0).astype("<f4")
    steps = [
        (_agent(seen, number % _EPISODE_LENGTH == 0), demo.Action(continuous=action.tobytes()))
        for number, (seen, action) in enumerate(zip(observations, previous, strict=True), 1)
    ]
    behavior = wire.Behavior(name="Ball", action_spec=wire.ActionSpec(continuous_size=_ACTIONS))
    write_demo(path, behavior, steps, least_bytes)


def _agent(seen: np.ndarray, done: bool) -> wire.Agent:
    observation = wire.Observation(shape=seen.shape, floats=wire.Floats(data=seen.tobytes()))
    return wire.Agent(reward=0.1, done=done, observations=[observation])
