"""Lets a test dictate every message of a player, over a real socket.

    puppet = stage.start()
    turn = puppet.step({"Ball": [agent(7, vector(1, 2))]})
    stage.pool.reply(...)
    puppet.rl_input().actions["Ball?team=0"]

The pool starts a real process for each puppet. That only reports its arguments and exits on cue;
the calls are made from the test, so that their order is never left to chance.
"""

import ast
import io
import socket
import struct
import sys
import uuid
from contextlib import ExitStack, suppress
from typing import NamedTuple

import grpc
import numpy as np
import psutil
from PIL import Image

from brainforge.config.settings import RunSettings
from brainforge.unity_envs.players.env_pool import EnvPool
from brainforge.unity_envs.pool import Turn
from brainforge.unity_envs.steps import Actions
from brainforge.unity_envs.wire.side_channels import link_factory
from support import api4_player, fields
from support.waiting import is_alive, wait_until

STEP, RESET = 0, 1
PATIENCE = 30

_PROCESS_SCRIPT = """
import os, socket, sys
cues = socket.socket()
cues.connect(("127.0.0.1", int(sys.argv[1])))
cues.sendall(ascii([os.getpid(), *sys.argv[2:]]).encode() + b"\\n")
sys.exit(int(cues.recv(3) or 0))
"""


def vector(*values, name="Vector"):
    return raw(values, [len(values)], [1], name=name)


def raw(values, shape, properties=(), name="Raw", goal=False):
    data = np.asarray(values, "<f4").tobytes()
    return _observation(shape, properties, name) | {4: {1: data}, 7: goal}


def pngs(planes, shape, properties=(), mapping=(), name="Camera"):
    """Build a compressed observation from uint8 [height, width, 3 * files], or the files' bytes."""
    if not isinstance(planes, bytes):
        planes = b"".join(map(png, np.split(planes, planes.shape[2] // 3, axis=2)))
    return _observation(shape, properties, name) | {2: 1, 3: planes, 5: fields.pack_ints(mapping)}


def png(pixels, **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG", **options)
    return file.getvalue()


def _observation(shape, properties, name):
    return {1: fields.pack_ints(shape), 6: fields.pack_ints(properties), 8: name}


def agent(id_, *observations, reward=0, done=False, interrupted=False, forbidden=(), group=(0, 0)):
    return {
        7: float(reward),
        8: done,
        9: interrupted,
        10: id_,
        11: fields.pack_ints(forbidden),
        13: list(observations or [vector(id_)]),
        14: group[0],
        15: float(group[1]),
    }


def action_spec(continuous=0, branches=()):
    return {9: {1: continuous, 2: len(branches), 3: fields.pack_ints(branches)}}


def old_action_spec(sizes, continuous):
    return {3: fields.pack_ints(sizes), 6: continuous}


def frame(channel, payload):
    return uuid.UUID(channel).bytes_le + struct.pack("<i", len(payload)) + payload


def text(value):
    return struct.pack("<i", len(value)) + value.encode()


def idle_actions(turn):
    """Return zeros for every decision of the turn."""
    return {
        steps.brain: Actions(
            np.zeros((len(steps), steps.brain.spec.action_spec.continuous_size), np.float32),
            np.zeros((len(steps), steps.brain.spec.action_spec.discrete_size), np.int32),
        )
        for steps in turn.steps
        if not steps.done
    }


class Action(NamedTuple):
    combined: list
    continuous: list
    discrete: list


class RLInput(NamedTuple):
    command: int
    actions: dict
    side_channel: bytes


class Puppet:
    method = "/communicator_objects.UnityToExternalProto/Exchange"

    def __init__(self, pool, port, host="127.0.0.1", method=None):
        self.pool, self.port, self.method = pool, port, method or self.method
        self.specs = {}
        """Action specs by behaviour. Without one, a behaviour has one continuous action."""
        self.process = self.arguments = self.cues = None
        # Each has a connection of its own, as a process would.
        options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
        self.channel = grpc.insecure_channel(f"{host}:{port}", options)
        self._announced = set()

    def send(self, output=None, status=200):
        self.send_bytes(fields.encode({1: {1: status}, 2: output}))

    def send_bytes(self, request):
        self._call = self.channel.unary_unary(self.method).future(request, timeout=PATIENCE)

    def await_delivery(self):
        """Wait until all sent calls have arrived: gRPC itself refuses a later, oversized one."""
        with suppress(grpc.RpcError):
            self.channel.unary_unary(self.method)(b"", PATIENCE, [("padding", "x" * 50_000)])

    def await_turn(self):
        """Run the pool until it has taken the last request, and return that turn."""
        while (turn := self.pool.wait()) == Turn() and not self.is_answered():
            pass
        return turn

    def is_answered(self):
        with suppress(grpc.FutureTimeoutError):
            self._call.exception(timeout=0.05)
        return self._call.done()

    def answer(self):
        """Return the status of the reply, and its input message."""
        message = fields.decode(self._call.result())
        return fields.last(fields.inner(message, 1), 1, 0), fields.inner(message, 3)

    def exchange(self, output=None, status=200):
        self.send(output, status)
        self.await_turn()
        return self.answer()

    def greet(self, api="1.5.0", package="4.0.0"):
        self.send({2: {1: "AcademySingleton", 2: api, 7: package, 8: {1: 1}}})

    def shake_hands(self, api="1.5.0", package="4.0.0"):
        self.greet(api, package)
        self.await_turn()
        return self.finish_handshake()

    def finish_handshake(self):
        status, reply = self.answer()
        assert status == 200
        self.trainer_hello = fields.inner(reply, 2)
        self.exchange()
        self.first_rl_input = self.rl_input()
        return self

    def send_step(self, agents, side_channel=b"", announce=True):
        keyed = {name if "?" in name else f"{name}?team=0": agents[name] for name in agents}
        new = [key for key in keyed if announce and keyed[key] and key not in self._announced]
        self._announced.update(new)
        specs = [self.specs.get(key.split("?")[0], action_spec(1)) | {7: key} for key in new]
        step = {2: [{1: key, 2: {1: entries}} for key, entries in keyed.items()], 3: side_channel}
        self.send({1: step, 2: {5: specs} if new else None})

    def step(self, agents, side_channel=b"", announce=True):
        self.send_step(agents, side_channel, announce)
        return self.await_turn()

    def play(self, agents, side_channel=b""):
        """Send a step, answer it with zeros, and return its turn."""
        turn = self.step(agents, side_channel)
        self.pool.reply(idle_actions(turn))
        self.answer()
        return turn

    def rl_input(self):
        status, reply = self.answer()
        rl_input = fields.inner(reply, 1)
        assert status == 200 and rl_input is not None
        actions = {
            key: [_action(fields.decode(entry)) for entry in fields.decode(entries)[1]]
            for key, entries in fields.pairs(rl_input, 1, b"").items()
        }
        return RLInput(fields.last(rl_input, 4, STEP), actions, fields.last(rl_input, 5, b""))

    def exit_once_answered(self):
        self._call.add_done_callback(lambda _: self.cues.sendall(b"0"))

    def exit(self, code):
        """End the process and wait for that, but leave its exit code for the pool to collect."""
        self.cues.sendall(b"%d" % code)
        wait_until(lambda: not is_alive(self.process))


def _action(entry):
    return Action(
        fields.unpack_floats(entry, 1), fields.unpack_floats(entry, 6), fields.unpack_ints(entry, 7)
    )


class Api4Puppet(Puppet):
    """Speaks API-4, for a game with the reset parameters `wind` and `mass`."""

    method = api4_player.METHOD

    def shake_hands(self, *brains, version="API-4"):
        hello = api4_player.hello(
            list(brains) or [api4_player.brain("Ball")], {"wind": 0, "mass": 1}, version
        )
        self.trainer_hello = fields.inner(self.exchange(hello)[1], 2)
        self.exchange()
        self.first_rl_input = self.rl_input()
        return self

    def play(self, *entries, global_done=False):
        """Send a step of the brain Ball, answer it with zeros, and return its turn."""
        self.send(api4_player.step({"Ball": list(entries)}, global_done))
        turn = self.await_turn()
        self.pool.reply(idle_actions(turn))
        self.answer()
        return turn

    def rl_input(self):
        return api4_player.read_rl_input(self.answer()[1])


def ports_of(pool):
    return list(pool._manager.player_at)


class Stage(ExitStack):
    """Opens a pool on free ports, and hands out the puppets that it starts."""

    def __init__(self, logs):
        super().__init__()
        self.logs = logs
        self._listener = self.enter_context(socket.create_server(("127.0.0.1", 0)))
        self._listener.settimeout(PATIENCE)
        self.command = [
            sys.executable,
            "-IS",
            "-c",
            _PROCESS_SCRIPT,
            str(self._listener.getsockname()[1]),
        ]

    def open(self, editor=False, sections=None, side_channels=(), first_round=0, **env_settings):
        self.settings = RunSettings.model_validate(
            {"env_settings": {"base_port": 0, "seed": 10} | env_settings} | (sections or {})
        )
        command = None if editor else self.command
        self.pool = EnvPool(
            self.settings, command, self.logs, link_factory(side_channels), first_round
        )
        return self.enter_context(self.pool)

    def set_timeout(self, seconds):
        """Change the open pool's patience, which frozen settings would not allow."""
        vars(self.settings.env_settings)["timeout_wait"] = seconds

    def dial(self, port, kind=Puppet, **options):
        """Return a puppet that has no process, like the Editor."""
        puppet = kind(self.pool, port, **options)
        self.enter_context(puppet.channel)
        return puppet

    def next_puppet(self, **options):
        cues = self.enter_context(self._listener.accept()[0])
        with cues.makefile() as lines:
            pid, *arguments = ast.literal_eval(lines.readline())
        puppet = self.dial(int(arguments[arguments.index("--mlagents-port") + 1]), **options)
        puppet.process, puppet.arguments, puppet.cues = psutil.Process(pid), arguments, cues
        return puppet

    def all_puppets(self):
        """Return every player's puppet, in the order of the players."""
        puppets = [self.next_puppet() for _ in ports_of(self.pool)]
        return sorted(puppets, key=lambda puppet: ports_of(self.pool).index(puppet.port))

    def start(self, package="4.0.0", **settings):
        """Open a pool, and return its only puppet after the handshake."""
        self.open(**settings)
        return self.next_puppet().shake_hands(package=package)

    def next_event(self):
        """Run the pool until it reports something or raises."""
        return wait_until(lambda: (turn := self.pool.wait()) != Turn() and turn)


def listening():
    """Return the (host, port) of each socket that this process listens on."""
    sockets = psutil.Process().net_connections("tcp")
    return {
        (each.laddr.ip.removeprefix("::ffff:"), each.laddr.port)
        for each in sockets
        if each.status == psutil.CONN_LISTEN
    }
