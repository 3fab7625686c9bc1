"""Defines a player: one slot of the pool, with a port and the connection to whoever dials it."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NamedTuple

from google.protobuf.message import DecodeError

from brainforge.config.errors import UserError
from brainforge.config.sections.parameters import Sampler
from brainforge.config.settings import RunSettings
from brainforge.unity_envs.pool import Rounds
from brainforge.unity_envs.steps import PLAYER_SHIFT, Actions, Brain
from brainforge.unity_envs.wire.api4.connection import Api4Connection
from brainforge.unity_envs.wire.connection import Connection, ParsedRequest, ProtocolError
from brainforge.unity_envs.wire.protocol import CLOSE_REPLY
from brainforge.unity_envs.wire.server import MAX_MESSAGE_BYTES, Call
from brainforge.unity_envs.wire.side_channels import LinkFactory

logger = logging.getLogger(__name__)

MAX_REPLY_BYTES = 4 << 20
"""Unity quits without any message if it receives a larger reply."""
PAUSE_SECONDS = 30.0
"""A player counts as paused after this much silence, or after `timeout_wait` if that is less."""
NO_DECISION_HINT = "Give the agents a Decision Requester, and set their Behavior Type to Default."


class PlayerStartupError(UserError):
    """A build has failed before its first step."""


class PlayerContext(NamedTuple):
    settings: RunSettings
    make_link: LinkFactory
    rounds: Rounds
    parameters: dict[str, Sampler]


class Player(ABC):
    """Reads and answers the calls on one port. Subclasses decide what follows a failure."""

    def __init__(self, index: int, port: int, context: PlayerContext) -> None:
        self.index, self.port, self._context = index, port, context
        self.round = context.rounds.begin()
        """The round differs between players, and changes whenever episodes are abandoned."""
        self.has_played = self.is_retired = False
        self._await_connection()

    @property
    @abstractmethod
    def is_playing(self) -> bool:
        """Return whether the player is likely to call again, so that it can be told to quit."""

    @abstractmethod
    def _handle_silence(self) -> None:
        """Replace the player or raise an error, if it has failed since its last call."""

    @abstractmethod
    def handle_close(self, is_alone: bool) -> bool:
        """Answer a player that says it is closing, and return whether that ends the run."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _on_connection(self) -> None: ...

    @property
    @abstractmethod
    def _connection_hint(self) -> str: ...
    @property
    def name(self) -> str:
        is_alone = self.index == 0 and self._context.settings.env_settings.num_envs == 1
        return "The player" if is_alone else f"Player {self.index}"

    @property
    def is_connected(self) -> bool:
        return self._connection is not None

    @property
    def _timeout(self) -> float:
        return self._context.settings.env_settings.timeout

    def _await_connection(self) -> None:
        self._connection: Connection | Api4Connection | None = None
        self._call: Call | None = None
        self._silent_seconds = 0.0
        self.wants_reset = self._is_told_to_quit = self.has_lost_request = self.is_paused = False
        self._channel_link = self._context.make_link(self.index)

    def check(self, elapsed: float) -> None:
        if not self._call:  # A player that waits for our reply is not at fault.
            self._silent_seconds += elapsed
            self._handle_silence()

    def _notice_pause(self) -> None:
        """Say once that a connected player has gone silent, and that the run waits for it."""
        seconds = min(PAUSE_SECONDS, self._timeout)
        if self._connection and not self.is_paused and self._silent_seconds >= seconds:
            self.is_paused = True
            hint = "" if self.has_played else f" If it is not paused: {NO_DECISION_HINT}"
            silence = self._describe(f"has sent no step for {seconds:.0f} s.")
            logger.warning("%s Waiting for it, as it may be paused.%s", silence, hint)

    def set_parameters(self, samplers: Mapping[str, Sampler]) -> None:
        if self._connection:
            self._connection.set_parameters(samplers)

    def request_reset(self) -> None:
        # A player that has yet to connect begins with a reset in any case.
        self.wants_reset = self._connection is not None

    def read_request(self, call: Call) -> ParsedRequest | None:
        """Parse a call, or refuse it and return None if it comes from another program."""
        if self._call is None:
            self._call = call
            try:
                return self._accept(call)
            except ProtocolError:
                self._call = None
            except DecodeError as error:
                raise UserError(
                    f"Something on port {call.port} sent a message that is not ML-Agents'. "
                    "Check that the game is built with the ML-Agents package."
                ) from error
        self._refuse(call)
        return None

    def _refuse(self, call: Call) -> None:
        logger.warning("Refused a call on port %d that is not from its player.", call.port)
        call.refuse("This port serves another player.")

    def _accept(self, call: Call) -> ParsedRequest:
        if self._connection:
            parsed = self._parse(self._connection, call)
        else:
            self._connection, parsed = self._parse_handshake(call)
            self._silent_seconds, self.port = 0.0, call.port
            self._connection.set_parameters(self._context.parameters)
            self._on_connection()
        if parsed.steps:
            if self.is_paused:
                logger.info("%s plays again.", self.name)
            self.has_played, self._silent_seconds = True, 0.0
            self.has_lost_request = self.is_paused = False
        return parsed

    def _parse(self, connection: Connection | Api4Connection, call: Call) -> ParsedRequest:
        if call.method != connection.method:
            raise ProtocolError
        return connection.read_request(call.request, self.round << PLAYER_SHIFT)

    def _parse_handshake(self, call: Call) -> tuple[Connection | Api4Connection, ParsedRequest]:
        settings = self._context.settings
        # A replacement gets a new seed, or it would play the same episodes again.
        seed = (settings.env_settings.seed + self.round) % 2**31
        connection: Connection | Api4Connection
        if call.method != Api4Connection.method:
            connection = Connection(settings, seed, self._channel_link)
        elif self._channel_link.channels:
            raise UserError("Games made with ML-Agents 0.4 have no side channels. Leave them out.")
        else:
            connection = Api4Connection(settings, seed)
        return connection, self._parse(connection, call)

    def reply(self, actions: Mapping[Brain, Actions], reset: bool = False) -> None:
        assert self._call and self._connection
        reply = self._connection.reply(actions, reset)
        if len(reply) > MAX_REPLY_BYTES:
            raise UserError(
                f"The actions for one step take {len(reply):,} bytes, and Unity accepts "
                f"{MAX_REPLY_BYTES:,}. Put fewer agents in the scene, and raise --num-envs. "
                "Side-channel messages count too."
            )
        self._call.answer(reply)
        self._call = None

    def reset(self) -> None:
        """Answer the waiting call with a reset."""
        self.reply({}, reset=True)
        self.wants_reset = False
        self._start_new_round()

    def send_quit(self, call: Call | None = None) -> None:
        """Answer `call`, or else the waiting call, with the command to quit."""
        if call := call or self._call:
            call.answer(CLOSE_REPLY)
            self._call, self._is_told_to_quit = None, True

    def _start_new_round(self) -> None:
        """Abandon the open episodes, which gives all agents new ids."""
        self._context.rounds.abandon(self.round)
        self.round = self._context.rounds.begin()

    def _timeout_fault(self) -> str | None:
        """Return what went wrong and how to fix it, if the player has been silent too long."""
        if self._silent_seconds < self._timeout:
            return None
        timeout = int(self._timeout)
        if self._connection is None:
            return (
                f"did not connect to port {self.port} within {timeout} s. "
                f"{self._connection_hint}; if it only starts slowly, raise --timeout-wait."
            )
        if not self.has_played:
            return (
                f"connected, but no agent asked for a decision within {timeout} s. "
                + NO_DECISION_HINT
            )
        return (
            f"stalled: it sent no step for {timeout} s. If it is only slow, raise --timeout-wait; "
            "to debug it, give -1."
        )

    def _describe(self, fault: str) -> str:
        if self.has_lost_request:
            fault += (
                f" Its last request broke off, or was refused for exceeding "
                f"{MAX_MESSAGE_BYTES >> 20} MiB: if so, put fewer agents in the scene."
            )
        return f"{self.name} {fault}"
