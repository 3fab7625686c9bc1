"""Handles players that someone else starts, which brainforge knows only by their calls."""

import logging

from google.protobuf.message import DecodeError

from brainforge.config.errors import UserError
from brainforge.unity_envs.players.player import NO_DECISION_HINT, Player, PlayerContext
from brainforge.unity_envs.wire.connection import Connection, ParsedRequest, ProtocolError
from brainforge.unity_envs.wire.server import Call, has_hung_up

logger = logging.getLogger(__name__)

TAKEOVER_SECONDS = 2.0
"""A player counts as dead after this much silence, if another is waiting on its port."""
_LOOK_SECONDS = 5.0  # between two looks at a silent player's socket, which take milliseconds


class ExternalPlayer(Player):
    """Keeps a port open for the whole run, for whichever player dials it next."""

    def __init__(self, index: int, port: int, context: PlayerContext) -> None:
        super().__init__(index, port, context)
        self._successor: Call | None = None  # the handshake of a second player, still unanswered
        self._calls_since_successor = 0
        self._peer, self._next_look = "", 0.0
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
        """Return whether the run must end if this player quits or stays away."""
        return not self._may_be_replaced

    @property
    def _may_be_replaced(self) -> bool:
        return self._context.settings.env_settings.max_lifetime_restarts != 0

    def read_request(self, call: Call) -> ParsedRequest | None:
        if self._old_peers and call.peer in self._old_peers and not self._is_handshake(call):
            call.refuse("This player was given up.")
            return None
        if not (parsed := super().read_request(call)):
            return None
        self._peer, self._next_look = call.peer, 0.0  # A player may connect anew between calls.
        if self._successor:
            self._calls_since_successor += 1
            if self._calls_since_successor > 1:  # The first may have been sent before a crash.
                self._refuse_successor()
        return parsed

    def _on_connection(self) -> None:
        assert self._call
        self.is_overdue = False
        self._old_peers.discard(self._call.peer)
        logger.info("%s has connected on port %d.", self.name, self.port)

    def _refuse(self, call: Call) -> None:
        if not (self._is_handshake(call) and self._yields_port()):
            super()._refuse(call)
        elif not has_hung_up(call.port, call.peer):  # It may have died waiting for an answer.
            self._refuse_successor()
            self._successor, self._calls_since_successor = call, 0

    def _yields_port(self) -> bool:
        return self._may_be_replaced or not self.has_played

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
        if self._successor and self._silent_seconds > min(TAKEOVER_SECONDS, self._timeout):
            logger.warning("%s has gone silent, and another takes over its port.", self.name)
            self._disconnect()
        elif not self._connection:
            self._handle_absence()
        elif self._has_died():
            fault = self._describe("has gone without notice. Its log may say why.")
            if not self._may_be_replaced:
                raise UserError(fault)
            logger.warning("%s Its port stays open. %s.", fault, self._connection_hint)
            self._disconnect()
        elif not self._successor:
            self._notice_pause()

    def _handle_absence(self) -> None:
        if (fault := self._timeout_fault()) and not self.is_overdue:
            if self._is_needed:
                raise UserError(self._describe(fault))
            logger.warning("%s Its port stays open.", self._describe(fault))
            self.is_overdue = True
            self._channel_link.leave()

    def _has_died(self) -> bool:
        """Return whether the timeout has passed, and the player is gone and not just paused."""
        if self._silent_seconds < max(self._timeout, self._next_look):
            return False
        self._next_look = self._silent_seconds + _LOOK_SECONDS
        return self._has_hung_up()

    def _has_hung_up(self) -> bool:
        return has_hung_up(self.port, self._peer)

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
        return (
            "Press Play once brainforge is waiting (in a container, with --listen 0.0.0.0), or "
            "give a build with --env"
        )

    @property
    def _is_needed(self) -> bool:
        return self._is_editor or super()._is_needed

    def _yields_port(self) -> bool:
        may_be_paused = self._is_editor and self.has_played and not self._has_hung_up()
        return super()._yields_port() and not may_be_paused

    def _on_connection(self) -> None:
        # In ML-Agents 0.4 the Editor and builds share a port.
        is_on_base_port = self.port == self._context.settings.env_settings.base_port
        self._is_editor = not (is_on_base_port and isinstance(self._connection, Connection))
        super()._on_connection()

    def handle_close(self, is_alone: bool) -> bool:
        if self._is_editor and not self.has_played:
            self.send_quit()
            raise UserError(
                "The Unity Editor left Play mode before any agent asked for a decision. "
                + NO_DECISION_HINT
            )
        return super().handle_close(is_alone)
