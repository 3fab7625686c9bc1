"""Handles players that someone else starts, which brainforge knows only by their calls."""

import logging

from google.protobuf.message import DecodeError

from brainforge.config.errors import UserError
from brainforge.unity_envs.players.player import NO_DECISION_HINT, Player, PlayerContext
from brainforge.unity_envs.wire.connection import Connection, ParsedRequest, ProtocolError
from brainforge.unity_envs.wire.server import Call

logger = logging.getLogger(__name__)

TAKEOVER_SECONDS = 2.0
"""A player counts as dead after this much silence, if another is waiting on its port."""


class ExternalPlayer(Player):
    """Keeps a port open for the whole run, for whichever player dials it next."""

    def __init__(self, index: int, port: int, context: PlayerContext) -> None:
        super().__init__(index, port, context)
        self._successor: Call | None = None  # the handshake of a second player, still unanswered
        self._calls_since_successor = 0
        self._peer = ""
        self._old_peers: set[str] = set()  # If one wakes up, its steps must be refused.
        self.is_overdue = False
        """Whether no player has called on this port for `timeout_wait`."""

    @property
    def _connection_hint(self) -> str:
        return f"Start it with --mlagents-port {self.port} once brainforge is waiting"

    @property
    def is_playing(self) -> bool:
        return bool(self.has_played and self._connection) and not self._is_told_to_quit

    @property
    def _is_needed(self) -> bool:
        """Return whether the run must end if this player is lost."""
        return self._context.settings.env_settings.max_lifetime_restarts == 0

    def read_request(self, call: Call) -> ParsedRequest | None:
        if self._old_peers and call.peer in self._old_peers and not self._is_handshake(call):
            call.refuse("This player was given up.")
            return None
        parsed = super().read_request(call)
        if parsed and self._successor:
            self._calls_since_successor += 1
            if self._calls_since_successor > 1:  # The first may have been sent before a crash.
                self._refuse_successor()
        return parsed

    def _on_connection(self) -> None:
        assert self._call
        self._peer, self.is_overdue = self._call.peer, False
        self._old_peers.discard(self._peer)
        logger.info("%s has connected on port %d.", self.name, self.port)

    def _refuse(self, call: Call) -> None:
        if self._is_needed or not self._is_handshake(call):
            super()._refuse(call)
        else:
            self._refuse_successor()
            self._successor, self._calls_since_successor = call, 0

    def _refuse_successor(self) -> None:
        if self._successor:
            super()._refuse(self._successor)
        self._successor = None

    def _is_handshake(self, call: Call) -> bool:
        try:
            self._parse_handshake(call)
        except (ProtocolError, DecodeError, UserError):
            return False
        return True

    def handle_close(self, is_alone: bool) -> bool:
        self.send_quit()
        if self.has_played and (is_alone or self._is_needed):
            return True
        logger.info("%s has left. Port %d stays open for another.", self.name, self.port)
        self._disconnect()
        return False

    def _handle_silence(self) -> None:
        fault = self._timeout_fault()
        if self._successor and (fault or self._silent_seconds > TAKEOVER_SECONDS):
            logger.warning("%s has gone silent, and another takes over its port.", self.name)
            self._disconnect()
        elif fault and self._is_needed:
            raise UserError(self._describe(fault))
        elif fault and not self.is_overdue:
            logger.warning("%s Its port stays open.", self._describe(fault))
            self._disconnect()
            self.is_overdue = True
            self._channel_link.leave()

    def _disconnect(self) -> None:
        if self._connection:
            self._old_peers.add(self._peer)
            self._start_new_round()
            self._await_connection()
        if successor := self._successor:
            self._successor = None
            self.read_request(successor)
            self.reply({})

    def close(self) -> None:
        self.send_quit(self._successor)


class SoleExternalPlayer(ExternalPlayer):
    """Stands for the Unity Editor, unless a build dials the base port first."""

    _is_editor = True

    @property
    def name(self) -> str:
        return "The Unity Editor" if self._is_editor else super().name

    @property
    def _connection_hint(self) -> str:
        if not self._is_editor:
            return super()._connection_hint
        return "Press Play once brainforge is waiting, or give a build with --env"

    @property
    def _is_needed(self) -> bool:
        return self._is_editor or super()._is_needed

    def _on_connection(self) -> None:
        # In ML-Agents 0.4 the Editor and builds share a port.
        is_on_base_port = self.port == self._context.settings.env_settings.base_port
        if is_on_base_port and isinstance(self._connection, Connection):
            self._is_editor = False
        super()._on_connection()

    def handle_close(self, is_alone: bool) -> bool:
        if self._is_editor and not self.has_played:
            self.send_quit()
            raise UserError(
                "The Unity Editor left Play mode before any agent asked for a decision. "
                + NO_DECISION_HINT
            )
        return super().handle_close(is_alone)
