"""Implements the trainer's side of communicator API 1.0 to 1.5, for one player."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from brainforge.config.errors import UserError
from brainforge.config.sections.parameters import Sampler
from brainforge.config.settings import RunSettings
from brainforge.config.versions import release
from brainforge.unity_envs.steps import Actions, Brain, Steps
from brainforge.unity_envs.wire.codec import ActionWriter, AgentReader
from brainforge.unity_envs.wire.proto import exchange_pb2 as wire
from brainforge.unity_envs.wire.protocol import API_VERSION, CAPABILITIES, METHOD, STATUS_OK
from brainforge.unity_envs.wire.side_channels import ChannelLink, GameStat, SideChannels


@dataclass
class ParsedRequest:
    """Holds the content of one request. A brain's terminal steps come before its decisions."""

    steps: list[Steps] = field(default_factory=list)
    stats: list[GameStat] = field(default_factory=list)
    vanished: list[int] = field(default_factory=list)
    wants_reset: bool = False
    """Whether the reply must be a reset, in which case `steps` holds no decisions."""
    closing: bool = False


class ProtocolError(Exception):
    """A request does not fit the state of the protocol, so it comes from another program."""


class Connection:
    """Tracks one player's protocol state. Each `read_request` is followed by one `reply`."""

    method = METHOD.encode()

    def __init__(self, settings: RunSettings, seed: int, custom: ChannelLink) -> None:
        self._settings = settings.env_settings
        self._hello = wire.TrainerHello(
            seed=seed,
            api_version=API_VERSION,
            package_version="1.1.0",  # the ML-Agents trainer that we stand in for
            capabilities=CAPABILITIES,
            num_areas=self._settings.num_areas,
        )
        self._channels = SideChannels(settings.engine_settings, custom)
        self._package_version = ""
        self._announced: dict[str, wire.Behavior] = {}
        self._readers: dict[str, AgentReader] = {}
        self._writers: dict[Brain, tuple[str, ActionWriter]] = {}  # each with its name on the wire
        self._requests = 0

    def set_parameters(self, samplers: Mapping[str, Sampler]) -> None:
        self._channels.set_parameters(samplers)

    def read_request(self, request: bytes, id_offset: int) -> ParsedRequest:
        message = wire.Message.FromString(request)
        body = message.request
        hello = body.hello if body.HasField("hello") else None
        if bool(hello and hello.api_version) != (self._requests == 0):
            raise ProtocolError
        if message.header.status != STATUS_OK:
            return ParsedRequest(closing=True)
        self._requests += 1
        if hello:
            self._read_hello(hello)

        parsed, step = ParsedRequest(), body.step
        if frames := step.side_channel:
            parsed.stats = self._channels.receive(frames)
        # Sorted, because the order of a map differs between runs, and seeded runs must not.
        for key in sorted(step.agents):
            if entries := step.agents[key].entries[:]:
                reader = self._readers.get(key) or self._add_behavior(key, entries[0])
                if terminals := [entry for entry in entries if entry.done]:
                    parsed.steps.append(reader.read(_first_of_each(terminals), True, id_offset))
                    entries = [entry for entry in entries if not entry.done]
                if entries:
                    parsed.steps.append(reader.read(entries, False, id_offset))
        return parsed

    def reply(self, actions: Mapping[Brain, Actions], reset: bool) -> bytes:
        message = wire.Message()
        message.header.status = STATUS_OK
        if self._requests == 1:
            message.reply.hello.CopyFrom(self._hello)
            return message.SerializeToString()
        rl_input = message.reply.rl_input
        rl_input.SetInParent()  # Without it Unity hands later actions to the wrong agents.
        if reset or self._requests == 2:
            rl_input.command = wire.RLInput.RESET
        rl_input.side_channel = self._channels.take_outgoing()
        for brain, chosen in actions.items():
            key, writer = self._writers[brain]
            rl_input.actions[key] = writer.write(chosen)
        return message.SerializeToString()

    def _read_hello(self, hello: wire.PlayerHello) -> None:
        if self._requests == 1:
            if release(hello.api_version)[:1] != (1,):
                raise unknown_protocol(hello.api_version)
            self._package_version = hello.package_version
        self._announced |= {behavior.name: behavior for behavior in hello.behaviors}

    def _add_behavior(self, key: str, first: wire.Agent) -> AgentReader:
        if key not in self._announced:
            raise UserError(
                f"The player sent agents of {key!r} without announcing that behaviour. "
                "Restart it: it may have been connected to another trainer."
            )
        reader = self._readers[key] = AgentReader(
            self._announced[key], first, self._package_version, self._settings.raw_image_order
        )
        self._writers[reader.brain] = key, ActionWriter(reader.brain.spec.action_spec)
        return reader


def _first_of_each(terminals: list[wire.Agent]) -> list[wire.Agent]:
    """Keep each agent's first terminal entry: ending twice between decisions is one episode."""
    firsts: dict[int, wire.Agent] = {}
    for entry in terminals:
        firsts.setdefault(entry.id, entry)
    return list(firsts.values())


def unknown_protocol(version: str) -> UserError:
    return UserError(
        f"The player speaks the protocol version {version!r}, and brainforge speaks 1.0 to "
        f"{API_VERSION} and API-4. Build the game with ML-Agents package 1.0 or later."
    )
