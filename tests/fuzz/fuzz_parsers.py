"""Fuzzes one of our parsers with atheris. pytest does not run it.

    PYTHONPATH=tests python tests/fuzz/fuzz_parsers.py wire -max_total_time=30

A parser may refuse its input with a clear error. Any other exception, 5 s spent on one input, or
1 GiB of memory is a finding, and libFuzzer writes that input to the working folder.
"""

import json
import logging
import struct
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris
import numpy as np
from google.protobuf.message import DecodeError

with atheris.instrument_imports(include=["brainforge"]):
    from brainforge.config.errors import UserError
    from brainforge.config.json_policy.policy_file import PolicyFile
    from brainforge.config.settings import RunSettings
    from brainforge.unity_envs.demos.demo_file import DemoFile
    from brainforge.unity_envs.demos.recording import RecordingReader
    from brainforge.unity_envs.wire.api4.connection import Api4Connection
    from brainforge.unity_envs.wire.connection import Connection, ProtocolError
    from brainforge.unity_envs.wire.side_channels import ChannelLink, SideChannels

from mlagents_envs.base_env import ActionSpec, BehaviorSpec, ObservationSpec
from PIL import Image

from support import api4_player, fields, puppet, recordings
from support.policies import make_policy

SETTINGS, NO_CHANNELS = RunSettings(), ChannelLink({}, bytes)
BETWEEN_REQUESTS = b"<next>"
PIXELS = np.arange(2 * 4 * 3, dtype=np.uint8).reshape(2, 4, 3)
STAT = puppet.frame(
    "a1d8f7b7-cec8-50f9-b78b-d3e165a78520", puppet.text("Key") + struct.pack("<fi", 1, 2)
)


def converse(connection, data):
    with suppress(ProtocolError, DecodeError):  # `Player` explains both.
        for request in data.split(BETWEEN_REQUESTS):
            parsed = connection.read_request(request, 0)
            connection.reply(puppet.idle_actions(parsed), parsed.wants_reset)


def conversation(*outputs):
    return BETWEEN_REQUESTS.join(fields.encode({1: {1: 200}, 2: output}) for output in outputs)


def wire_samples():
    for sensor in (
        puppet.vector(1, 2),
        puppet.raw(PIXELS, [3, 2, 4], [1, 2, 2]),
        puppet.pngs(PIXELS, [3, 2, 4]),
        puppet.pngs(PIXELS, [1, 2, 4], mapping=[0, 0, -1]),
    ):
        agents = [puppet.agent(i, sensor, done=i, forbidden=[0, 1], group=(1, 1)) for i in (0, 1)]
        step = {2: [{1: "A?team=0", 2: {1: agents}}], 3: STAT}
        for spec in (puppet.action_spec(1, [2]), puppet.old_action_spec([2], False)):
            hello = {2: {2: "1.5.0", 7: "4.0.1"}}
            yield conversation(hello, None, {1: step, 2: {5: [spec | {7: "A?team=0"}]}})


def api4_samples():
    picture = api4_player.jpeg(Image.fromarray(PIXELS))
    for brain, pictures in (
        (api4_player.brain("A"), []),
        (api4_player.brain("A", states=3, choices=2), []),
        (api4_player.brain("A", cameras=[(4, 2, True)]), [picture]),
    ):
        entries = [api4_player.entry(1, [1], pictures, done=done) for done in (False, True)]
        steps = [api4_player.step({"A": [entry]}) for entry in entries]
        yield conversation(api4_player.hello([brain], {"wind": 1}), None, *steps)


def read_demo(data):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "any.demo")
        path.write_bytes(data)
        file = DemoFile(path)
    if next(file.records(), None):
        RecordingReader(file).read()


def demo_samples():
    entries = [recordings.Entry([PIXELS, np.ones(2)], (), (1,), done=done) for done in (0, 1)]
    for generation in recordings.GENERATIONS:
        for closed in (True, False):
            yield recordings.demo_bytes(entries, (0, [2]), generation, closed)


def read_policy(data):
    spec = BehaviorSpec([ObservationSpec((1,), (1,), 0, "Vector")], ActionSpec(1, (2,)))
    PolicyFile.parse(data, Path("any.json")).rows_for(spec, None)


def policy_samples():
    heads = [{"type": "continuous", "size": 1, "index": 0}, {"type": "bernoulli"}]
    for policy in (make_policy(1, 1, 3), make_policy(1, 2, heads=heads, rl={"actionClip": 1})):
        yield json.dumps(policy).encode()


PARSERS = {
    "wire": (lambda data: converse(Connection(SETTINGS, 0, NO_CHANNELS), data), wire_samples),
    "api4": (lambda data: converse(Api4Connection(SETTINGS, 0), data), api4_samples),
    "channels": (
        lambda data: SideChannels(SETTINGS.engine_settings, NO_CHANNELS).receive(data),
        lambda: [STAT * 2 + puppet.frame("0" * 32, b"own")],
    ),
    "demo": (read_demo, demo_samples),
    "policy": (read_policy, policy_samples),
}


def main():
    program, name, *flags = sys.argv
    parse, samples = PARSERS[name]

    def try_one(data):
        with suppress(UserError):
            parse(data)

    logging.disable()
    corpus = Path(f"corpus-{name}")
    corpus.mkdir(exist_ok=True)
    for number, sample in enumerate(samples()):
        parse(sample)  # A refused sample would leave the fuzzer at the door.
        (corpus / f"sample-{number}").write_bytes(sample)
    limits = ["-seed=1", "-timeout=5", "-rss_limit_mb=1024"]
    atheris.Setup([program, str(corpus), *limits, *flags], try_one)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
