"""Players that someone else starts. All that brainforge knows of them is their calls."""

import logging

from google.protobuf.message import DecodeError

from brainforge.config.errors import UserError
from brainforge.unity_envs.players.player import NO_DECISIONS_CURE, Player, Terms
from brainforge.unity_envs.wire.connection import Connection, Heard, ProtocolError
from brainforge.unity_envs.wire.server import Call

logger = logging.getLogger(__name__)

HANDOVER_SECONDS = 2.0
"""A player that is silent for so long, while another waits on its port, is taken to be dead."""


class ExternalPlayer(Player):
    """Its port stays open for the whole run, for whichever player dials it next."""

    def __init__(self, index: int, port: int, terms: Terms) -> None:
        super().__init__(index, port, terms)
        self._heir: Call | None = None  # the greeting of a second player
        self._calls_since_heir = 0
        self._peer = ""
        self._ousted: set[str] = set()  # Should one wake, its steps must not pass for its heir's.
        self.is_overdue = False
        """Whether nobody has been heard on its port for `timeout_wait`."""

    @property
    def _connection_cure(self) -> str:
        return f"Start it with --mlagents-port {self.port} once brainforge is waiting"

    @property
    def is_playing(self) -> bool:
        return bool(self.has_played and self._dialogue) and not self._is_dismissed

    @property
    def _is_needed(self) -> bool:
        """Whether the run cannot go on without this very player."""
        return self._terms.settings.env_settings.max_lifetime_restarts == 0

    def hear(self, call: Call) -> Heard | None:
        if self._ousted and call.peer in self._ousted and not self._is_greeting(call):
            call.refuse("This player was given up.")
            return None
        heard = super().hear(call)
        if heard and self._heir:
            self._calls_since_heir += 1
            if self._calls_since_heir > 1:  # The first may have been sent before a crash.
                self._refuse_heir()
        return heard

    def _on_connection(self) -> None:
        assert self._call
        self._peer, self.is_overdue = self._call.peer, False
        self._ousted.discard(self._peer)
        logger.info("%s has connected on port %d.", self.name, self.port)

    def _turn_away(self, call: Call) -> None:
        if self._is_needed or not self._is_greeting(call):
            super()._turn_away(call)
        else:
            self._refuse_heir()
            self._heir, self._calls_since_heir = call, 0

    def _refuse_heir(self) -> None:
        if self._heir:
            super()._turn_away(self._heir)
        self._heir = None

    def _is_greeting(self, call: Call) -> bool:
        try:
            self._begin_dialogue(call)
        except (ProtocolError, DecodeError, UserError):
            return False
        return True

    def part(self, is_alone: bool) -> bool:
        self.dismiss()
        if self.has_played and (is_alone or self._is_needed):
            return True
        logger.info("%s has left. Port %d stays open for another.", self.name, self.port)
        self._vacate()
        return False

    def check(self, elapsed: float) -> None:
        if self._call:  # It waits for us.
            return
        self._silence += elapsed
        fault = self._silence_fault()
        if self._heir and (fault or self._silence > HANDOVER_SECONDS):
            logger.warning("%s has gone silent, and another takes over its port.", self.name)
            self._vacate()
        elif fault and self._is_needed:
            raise UserError(f"{self.name} {fault}{self._loss_hint()}")
        elif fault and not self.is_overdue:
            logger.warning("%s %s%s Its port stays open.", self.name, fault, self._loss_hint())
            self._vacate()
            self.is_overdue = True
            self._custom.leave()

    def _vacate(self) -> None:
        if self._dialogue:
            self._ousted.add(self._peer)
            self._abandon()
            self._await_connection()
        if heir := self._heir:
            self._heir = None
            self.hear(heir)
            self.reply({})

    def close(self) -> None:
        self.dismiss(self._heir)


class SoleExternalPlayer(ExternalPlayer):
    """The Editor, unless a build dials the base port first."""

    _is_editor = True

    @property
    def name(self) -> str:
        return "The Unity Editor" if self._is_editor else super().name

    @property
    def _connection_cure(self) -> str:
        if not self._is_editor:
            return super()._connection_cure
        return "Press Play once brainforge is waiting, or give a build with --env"

    @property
    def _is_needed(self) -> bool:
        return self._is_editor or super()._is_needed

    def _on_connection(self) -> None:
        # In ML-Agents 0.4 the Editor and builds share a port.
        is_on_base_port = self.port == self._terms.settings.env_settings.base_port
        if is_on_base_port and isinstance(self._dialogue, Connection):
            self._is_editor = False
        super()._on_connection()

    def part(self, is_alone: bool) -> bool:
        if self._is_editor and not self.has_played:
            self.dismiss()
            raise UserError(
                "The Unity Editor left Play mode before any agent asked for a decision. "
                + NO_DECISIONS_CURE
            )
        return super().part(is_alone)
