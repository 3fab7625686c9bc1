"""Writes a .demo file of right actions, for the rows that imitate."""

import io
from pathlib import Path

import numpy as np
from google.protobuf.proto import serialize_length_prefixed

from benchmarks.players.task import Quiz
from brainforge.unity_envs.scenes.codec import RequestEncoder
from brainforge.unity_envs.scenes.scene import Behavior, Entries
from brainforge.unity_envs.wire.proto import demo_pb2 as demo
from brainforge.unity_envs.wire.proto import exchange_pb2 as wire

RECORDS = 2048
METADATA_BYTES = 33


def record_expert(behavior: Behavior, path: Path) -> None:
    quiz = Quiz(behavior, RECORDS, np.random.default_rng(0))
    # The official trainer pairs an observation with the action before it. Sorted, neighbours have
    # nearly the same action, so that it has as much to learn from the file.
    order = np.lexsort(np.hstack(quiz.right).round(1).T)
    seen = [observations[order] for observations in quiz.observations]
    encoder = RequestEncoder(behavior, agents=1)
    encoded = encoder.request([Entries(np.zeros(RECORDS, int), seen, np.ones(RECORDS))])
    request = wire.Message.FromString(encoded + encoder.announcement()).request

    (header,) = request.hello.behaviors
    agents = request.step.agents[header.name].entries
    # A record holds the action that led to it.
    actions = [
        demo.Action(
            continuous=quiz.right.continuous[row].tobytes(), discrete=quiz.right.discrete[row]
        )
        for row in np.roll(order, 1)
    ]
    records = [
        demo.Record(agent=agent.SerializeToString(), action=action)
        for agent, action in zip(agents, actions, strict=True)
    ]
    with io.BytesIO() as file:
        serialize_length_prefixed(
            demo.Metadata(api_version=1, name="Expert", records=RECORDS), file
        )
        file.seek(METADATA_BYTES)
        for block in (header, *records):
            serialize_length_prefixed(block, file)
        path.write_bytes(file.getvalue())
