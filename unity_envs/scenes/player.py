"""Plays a scene for a trainer, as a build made with Unity's package 4.0 does."""

import argparse
import logging
from collections.abc import Callable
from typing import NoReturn

import grpc

from brainforge.unity_envs.scenes.academy import Academy
from brainforge.unity_envs.scenes.codec import SceneCodec
from brainforge.unity_envs.scenes.scene import Scene
from brainforge.unity_envs.wire.proto import exchange_pb2 as wire
from brainforge.unity_envs.wire.protocol import API_VERSION, CAPABILITIES, METHOD, STATUS_OK

CHANNEL_OPTIONS = [
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),
    ("grpc.minimal_stack", 1),
]
HEADER = wire.Header(status=STATUS_OK)
HELLO = wire.PlayerHello(
    name="AcademySingleton",
    api_version=API_VERSION,
    package_version="4.0.0",
    capabilities=CAPABILITIES,
)
Exchange = Callable[[bytes], bytes]

logger = logging.getLogger(__name__)


class ScenePlayer:
    """Builds a scene once the trainer has sent the seed, and steps it until told to quit.

    ScenePlayer(Ball).play(port=5005)
    ScenePlayer(functools.partial(Ball, agents=256)).play(port=5005)
    """

    def __init__(self, make_scene: Callable[[Academy], Scene]) -> None:
        self._make_scene = make_scene

    def play(self, port: int) -> None:
        """Play until the trainer closes or cannot be reached."""
        with grpc.insecure_channel(f"127.0.0.1:{port}", CHANNEL_OPTIONS) as channel:
            try:
                self.play_over(channel.unary_unary(METHOD))
            except grpc.RpcError as error:
                logger.warning("No trainer answers on port %d: %s", port, error.details())

    def play_over(self, exchange: Exchange) -> None:
        """Play through any client that can call `METHOD`, until the trainer closes."""
        try:
            self._run(exchange)
        except _TrainerClosed:
            logger.info("The trainer closed the connection.")

    def _run(self, exchange: Exchange) -> NoReturn:
        handshake = wire.Message(header=HEADER, request=wire.Request(hello=HELLO))
        hello = _ask(exchange, handshake.SerializeToString()).hello
        academy = Academy(hello.seed, areas=max(hello.num_areas, 1))
        rl_input = _ask(exchange, wire.Message(header=HEADER).SerializeToString()).rl_input
        academy.receive(rl_input.side_channel)

        scene = self._make_scene(academy)
        logger.info("Playing %s with %d agents.", scene.behavior.name, scene.agents)
        codec = SceneCodec(scene.behavior, scene.agents)
        entries = [scene.reset()]
        request = codec.request(entries, academy.take_outgoing()) + codec.announcement()
        while True:
            rl_input = _ask(exchange, request).rl_input
            if frames := rl_input.side_channel:
                academy.receive(frames)
            if rl_input.command == wire.RLInput.RESET:
                entries = [scene.reset()]
            else:
                entries = scene.step(codec.actions(rl_input.actions, entries[-1].ids))
            request = codec.request(entries, academy.take_outgoing())


def unity_arguments() -> argparse.ArgumentParser:
    """Return a parent parser with the arguments that a trainer passes to every build."""
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("--mlagents-port", dest="port", type=int, required=True)
    parser.add_argument("--port", dest="api4_port", help="ignored")
    parser.add_argument("-logFile", "-logfile", dest="log_file")
    parser.add_argument("-nographics", "-batchmode", action="store_true", help="ignored")
    return parser


class _TrainerClosed(Exception):
    """The trainer has told the player to quit."""


def _ask(exchange: Exchange, request: bytes) -> wire.Reply:
    answer = wire.Message.FromString(exchange(request))
    reply = answer.reply
    if answer.header.status != STATUS_OK or reply.rl_input.command == wire.RLInput.QUIT:
        raise _TrainerClosed
    return reply
