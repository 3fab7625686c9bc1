"""Runs the side channels: the engine's, the parameters', the statistics' and a user's own."""

import logging
import math
import struct
import sys
import types
import uuid
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

from brainforge.config.errors import UserError
from brainforge.config.sections.parameters import (
    ConstantSampler,
    GaussianSampler,
    MultiRangeSampler,
    Sampler,
    UniformSampler,
)
from brainforge.config.sections.run import EngineSettings
from brainforge.unity_envs.wire.protocol import split_frames

# mlagents_envs.side_channel imports one generated module that current protobuf refuses to load.
# It serves only Unity's usage telemetry, which we never send.
_telemetry = types.ModuleType("mlagents_envs.communicator_objects.training_analytics_pb2")
vars(_telemetry)["TrainingEnvironmentInitialized"] = None
sys.modules.setdefault(_telemetry.__name__, _telemetry)

from mlagents_envs.side_channel import IncomingMessage, OutgoingMessage, SideChannel  # noqa: E402
from mlagents_envs.side_channel import engine_configuration_channel as engine  # noqa: E402
from mlagents_envs.side_channel import environment_parameters_channel as parameters  # noqa: E402
from mlagents_envs.side_channel import stats_side_channel as stats  # noqa: E402
from mlagents_envs.side_channel.side_channel_manager import SideChannelManager  # noqa: E402

__all__ = ["IncomingMessage", "OutgoingMessage", "SideChannel"]


logger = logging.getLogger(__name__)

Aggregation: TypeAlias = stats.StatsAggregationMethod
GameStat = tuple[str, float, Aggregation]

CustomChannels: TypeAlias = Sequence[SideChannel] | Callable[[int], Sequence[SideChannel]]
"""Either channels that all players share, or a function from a player's index to its own."""
LinkFactory: TypeAlias = Callable[[int], "ChannelLink"]
"""A pool calls this with a player's index whenever it starts or awaits a process for it."""


def unambiguous_stats(stats: list[GameStat], is_first_player: bool) -> list[GameStat]:
    """Drop the MOST_RECENT statistics of all players but the first, since they would conflict."""
    return [stat for stat in stats if is_first_player or stat[2] != Aggregation.MOST_RECENT]


class ChannelLink(NamedTuple):
    """Connects one player to the user's own side channels, in both directions."""

    channels: Mapping[uuid.UUID, SideChannel]
    take_outgoing: Callable[[], bytes]
    leave: Callable[[], object] = lambda: None
    """Stops queueing messages for a player that has left."""


class SideChannels:
    def __init__(self, settings: EngineSettings, custom: ChannelLink) -> None:
        self._custom = custom
        self._parameters = parameters.EnvironmentParametersChannel()
        self._stats = stats.StatsSideChannel()
        self._unknown: set[uuid.UUID] = set()
        self._non_finite: set[str] = set()
        channel = engine.EngineConfigurationChannel()
        sent = settings.model_dump(include=set(engine.EngineConfig._fields))
        channel.set_configuration_parameters(**sent)
        self._outbox = SideChannelManager([self._parameters, channel])

    def set_parameters(self, samplers: Mapping[str, Sampler]) -> None:
        channel = self._parameters
        for name, sampler in samplers.items():
            match sampler:
                case ConstantSampler(value=value):
                    channel.set_float_parameter(name, value)
                case UniformSampler(min_value=low, max_value=high, seed=seed):
                    channel.set_uniform_sampler_parameters(name, low, high, seed)
                case GaussianSampler(mean=mean, st_dev=deviation, seed=seed):
                    channel.set_gaussian_sampler_parameters(name, mean, deviation, seed)
                case MultiRangeSampler(intervals=intervals, seed=seed):
                    channel.set_multirangeuniform_sampler_parameters(name, intervals, seed)

    def take_outgoing(self) -> bytes:
        return bytes(self._outbox.generate_side_channel_messages() + self._custom.take_outgoing())

    def receive(self, data: bytes) -> list[GameStat]:
        try:
            frames = list(split_frames(data))
            for channel_id, payload in frames:
                if channel_id == self._stats.channel_id:
                    self._stats.on_message_received(IncomingMessage(payload))
                elif channel_id not in self._unknown and channel_id not in self._custom.channels:
                    self._unknown.add(channel_id)
                    logger.warning("Ignoring the game's own side channel %s.", channel_id)
        except (struct.error, ValueError) as error:
            raise UserError(
                f"The game sent a side-channel message that cannot be read ({error}). "
                "Check that none of its own channels uses the id of one of Unity's."
            ) from error
        for channel_id, payload in frames:  # A user's channel must raise its own errors.
            if channel_id in self._custom.channels:
                self._custom.channels[channel_id].on_message_received(IncomingMessage(payload))
        finite = []
        for key, values in self._stats.get_and_reset_stats().items():
            for value, how in values:
                if math.isfinite(value):
                    finite.append((key, value, how))
                elif key not in self._non_finite:
                    self._non_finite.add(key)
                    logger.warning(
                        "The game's statistic %r has NaN or infinity, which is left out.", key
                    )
        return finite


def link_factory(channels: CustomChannels) -> LinkFactory:
    """Connect a user's own side channels to every player, replacements included."""
    if callable(channels):
        return lambda index: _link(channels(index))
    return _Broadcast(channels).join


def _link(channels: Sequence[SideChannel]) -> ChannelLink:
    by_id = {}
    for channel in channels:
        if not isinstance(channel, SideChannel):
            raise UserError(f"{channel!r} is no side channel. Give instances of SideChannel.")
        if channel.channel_id in by_id:
            raise UserError(f"Two side channels have the id {channel.channel_id}. Change one.")
        by_id[channel.channel_id] = channel
    manager = SideChannelManager(list(by_id.values()))
    return ChannelLink(by_id, manager.generate_side_channel_messages)


class _Broadcast:
    """Sends each message to every player, and repeats those from before the run to newcomers."""

    def __init__(self, channels: Sequence[SideChannel]) -> None:
        self._shared = _link(channels)
        self._initial_frames = bytes(self._shared.take_outgoing())
        self._unsent: dict[int, bytes] = {}

    def join(self, index: int) -> ChannelLink:
        self._unsent[index] = self._initial_frames + self._unsent.get(index, b"")
        leave = partial(self._unsent.pop, index, None)
        return ChannelLink(self._shared.channels, partial(self._take, index), leave)

    def _take(self, index: int) -> bytes:
        self._unsent.setdefault(index, self._initial_frames)  # if the player had left
        if queued := self._shared.take_outgoing():
            for player in self._unsent:
                self._unsent[player] += queued
        frames, self._unsent[index] = self._unsent[index], b""
        return frames
