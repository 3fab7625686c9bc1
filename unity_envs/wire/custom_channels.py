"""Connects a user's own side channels to players, of which there may be many, and replacements."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

from brainforge.config.errors import UserError
from brainforge.unity_envs.wire.side_channels import ChannelLink, SideChannel, SideChannelManager

CustomChannels: TypeAlias = Sequence[SideChannel] | Callable[[int], Sequence[SideChannel]]
"""Channels that all players share, or a function that makes those of the player with an index."""
LinkFactory: TypeAlias = Callable[[int], ChannelLink]
"""Is called with a player's index whenever a process starts in that seat, in any pool."""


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
    return ChannelLink(
        by_id, SideChannelManager(list(by_id.values())).generate_side_channel_messages
    )


class _Broadcast:
    """Every player gets each message. A replacement gets those from before the run again."""

    def __init__(self, channels: Sequence[SideChannel]) -> None:
        self._shared = _link(channels)
        self._initial_frames = bytes(self._shared.take_outgoing())
        self._unsent: dict[int, bytes] = {}

    def join(self, index: int) -> ChannelLink:
        self._unsent[index] = self._initial_frames + self._unsent.get(index, b"")
        return ChannelLink(
            self._shared.channels,
            partial(self._take, index),
            partial(self._unsent.pop, index, None),
        )

    def _take(self, index: int) -> bytes:
        self._unsent.setdefault(index, self._initial_frames)  # if the seat has been empty
        if queued := self._shared.take_outgoing():
            for player in self._unsent:
                self._unsent[player] += queued
        frames, self._unsent[index] = self._unsent[index], b""
        return frames
