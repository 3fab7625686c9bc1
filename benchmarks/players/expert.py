"""Writes .demo files, among them the one of right actions for the workloads that imitate."""

import io
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from google.protobuf.message import Message
from google.protobuf.proto import serialize_length_prefixed

from benchmarks.players.task import SyntheticTask
from brainforge.unity_envs.scenes.codec import SceneCodec
from brainforge.unity_envs.scenes.scene import Behavior, Entries
from brainforge.unity_envs.wire.proto import demo_pb2 as demo
from brainforge.unity_envs.wire.proto import exchange_pb2 as wire

_RECORDS = 2048
_METADATA_BYTES = 33


def record_expert(behavior: Behavior, path: Path) -> None:
    task = SyntheticTask(behavior, _RECORDS, np.random.default_rng(0))
    # The official trainer pairs an observation with the action before it. Sorted, neighbours have
    # nearly the same action, so that it has as much to learn from the file.
    order = np.lexsort(np.hstack(task.right).round(1).T)
    seen = [observations[order] for observations in task.observations]
    encoder = SceneCodec(behavior, agents=1)
    encoded = encoder.request([Entries(np.zeros(_RECORDS, int), seen, np.ones(_RECORDS))])
    request = wire.Message.FromString(encoded + encoder.announcement()).request

    (header,) = request.hello.behaviors
    actions = [
        demo.Action(
            continuous=task.right.continuous[row].tobytes(), discrete=task.right.discrete[row]
        )
        for row in np.roll(order, 1)
    ]
    write_demo(path, header, zip(request.step.agents[header.name].entries, actions, strict=True))


def write_demo(
    path: Path,
    behavior: wire.Behavior,
    steps: Iterable[tuple[wire.Agent, demo.Action]],
    least_bytes: int = 0,
) -> None:
    """Write each step with the action that led to it, and repeat them all up to `least_bytes`."""
    records = [
        _framed(demo.Record(agent=agent.SerializeToString(), action=action))
        for agent, action in steps
    ]
    block = b"".join(records)
    repeats = least_bytes // len(block) + 1
    metadata = demo.Metadata(api_version=1, name="Expert", records=len(records) * repeats)
    with path.open("wb") as file:
        file.write(_framed(metadata).ljust(_METADATA_BYTES, b"\0") + _framed(behavior))
        file.writelines([block] * repeats)
        file.write(metadata.SerializeToString())


def _framed(message: Message) -> bytes:
    serialize_length_prefixed(message, output := io.BytesIO())
    return output.getvalue()
