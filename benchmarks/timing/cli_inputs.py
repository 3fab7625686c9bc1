"""Made-up inputs for timing the commands: runs, recordings and configurations."""

import io
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from google.protobuf.message import Message
from google.protobuf.proto import serialize_length_prefixed
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from brainforge.trainers.metrics.tags import ENTROPY, REWARD
from brainforge.unity_envs.wire.proto import demo_pb2 as demo
from brainforge.unity_envs.wire.proto import exchange_pb2 as wire

SUMMARY_STEPS = 50_000
_TAGS = (REWARD, ENTROPY, *(f"Game/Statistic {number}" for number in range(15)))
_OBSERVATIONS, _ACTIONS, _EPISODE_LENGTH = 100, 2, 100
_METADATA_BYTES = 33


def write_behaviors(path: Path, settings: dict[str, Any], count: int = 1) -> None:
    """`Ball` and copies of it, each written out in full."""
    names = ["Ball", *(f"Ball{number}" for number in range(1, count))]
    section = yaml.safe_dump(settings)
    path.write_text(yaml.safe_dump({"behaviors": {n: yaml.safe_load(section) for n in names}}))


def write_runs(folder: Path, count: int, summaries: int) -> None:
    """Runs that hold only curves, 17 each."""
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
    """A noisy linear policy. Its records are repeated until the file has `least_bytes`."""
    random = np.random.default_rng(0)
    observations = random.normal(size=(records, _OBSERVATIONS)).astype("<f4")
    chosen = 0.3 * observations[:, :_ACTIONS] + random.normal(0, 0.1, (records, _ACTIONS))
    previous = np.roll(chosen.clip(-1, 1), 1, axis=0).astype("<f4")
    block = b"".join(
        _framed(_record(seen, action, number % _EPISODE_LENGTH == 0))
        for number, (seen, action) in enumerate(zip(observations, previous, strict=True), 1)
    )

    repeats = least_bytes // len(block) + 1
    metadata = demo.Metadata(api_version=1, name="Ball", records=records * repeats)
    behavior = wire.Behavior(name="Ball", action_spec=wire.ActionSpec(continuous_size=_ACTIONS))
    with path.open("wb") as file:
        file.write(_framed(metadata).ljust(_METADATA_BYTES, b"\0") + _framed(behavior))
        file.writelines([block] * repeats)
        file.write(metadata.SerializeToString())


def _framed(message: Message) -> bytes:
    serialize_length_prefixed(message, output := io.BytesIO())
    return output.getvalue()


def _record(seen: np.ndarray, previous_action: np.ndarray, done: bool) -> demo.Record:
    observation = wire.Observation(shape=seen.shape, floats=wire.Floats(data=seen.tobytes()))
    agent = wire.Agent(reward=0.1, done=done, observations=[observation])
    action = demo.Action(continuous=previous_action.tobytes())
    return demo.Record(agent=agent.SerializeToString(), action=action)
