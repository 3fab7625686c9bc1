"""Connects a user's own side channels to every player, replacements included."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

from brainforge.config.errors import UserError
from brainforge.unity_envs.wire.side_channels import ChannelLink, SideChannel, SideChannelManager

CustomChannels: TypeAlias = Sequence[SideChannel] | Callable[[int], Sequence[SideChannel]]
"""Either channels that all players share, or a function from a player's index to its own."""
LinkFactory: TypeAlias = Callable[[int], ChannelLink]
"""A pool calls this with a player's index whenever it starts or awaits a process for it."""


def link_factory(channels: CustomChannels) -> LinkFactory:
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
