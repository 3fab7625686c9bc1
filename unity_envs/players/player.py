"""One seat in the pool: a port, and the conversation with whoever dials it."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import NamedTuple

from google.protobuf.message import DecodeError

from brainforge.config.errors import UserError
from brainforge.config.settings import RunSettings, Sampler
from brainforge.unity_envs.rounds import Rounds
from brainforge.unity_envs.steps import PLAYER_SHIFT, Actions, Brain
from brainforge.unity_envs.wire.api4.connection import Api4Connection
from brainforge.unity_envs.wire.connection import FAREWELL, Connection, Heard, ProtocolError
from brainforge.unity_envs.wire.server import MAX_MESSAGE_BYTES, Call
from brainforge.unity_envs.wire.side_channels import Link

logger = logging.getLogger(__name__)

MAX_REPLY_BYTES = 4 << 20
"""Unity quits without a word on a larger one."""
NO_DECISIONS_CURE = "Give the agents a Decision Requester, and set their Behavior Type to Default."


class NeverPlayed(UserError):
    """A build has failed before its first step."""


class Terms(NamedTuple):
    """What all players of a pool share."""

    settings: RunSettings
    link: Callable[[int], Link]
    rounds: Rounds
    parameters: dict[str, Sampler]


class Player(ABC):
    def __init__(self, index: int, port: int, terms: Terms) -> None:
        self.index, self.port, self._terms = index, port, terms
        self.round = terms.rounds.begin()
        """Differs between players, and changes whenever this one's episodes are abandoned."""
        self.has_played = self.is_retired = False
        self._await_connection()

    @property
    @abstractmethod
    def is_playing(self) -> bool:
        """Whether it is worth waiting for, to tell it to quit."""

    @abstractmethod
    def check(self, elapsed: float) -> None:
        """Mends or raises what is wrong, now that `elapsed` more seconds have passed."""

    @abstractmethod
    def part(self, is_alone: bool) -> bool:
        """Answers its notice that it is closing, and returns whether that ends the run."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _on_connection(self) -> None: ...

    @property
    @abstractmethod
    def _connection_cure(self) -> str: ...

    @property
    def name(self) -> str:
        is_alone = self.index == 0 and self._terms.settings.env_settings.num_envs == 1
        return "The player" if is_alone else f"Player {self.index}"

    def _await_connection(self) -> None:
        self._dialogue: Connection | Api4Connection | None = None
        self._call: Call | None = None
        self._silence = 0.0
        self.wants_reset = self._is_dismissed = self.has_lost_request = False
        self._custom = self._terms.link(self.index)

    def set_parameters(self, samplers: Mapping[str, Sampler]) -> None:
        if self._dialogue:
            self._dialogue.set_parameters(samplers)

    def request_reset(self) -> None:
        # One that has yet to connect begins with a reset in any case.
        self.wants_reset = self._dialogue is not None

    def hear(self, call: Call) -> Heard | None:
        """What the call holds, or None if it comes from another program."""
        if self._call is None:
            self._call = call
            try:
                return self._understand(call)
            except ProtocolError:
                self._call = None
            except DecodeError as error:
                raise UserError(
                    f"Something on port {call.port} sent a message that is not ML-Agents'. "
                    "Check that the game is built with the ML-Agents package."
                ) from error
        self._turn_away(call)
        return None

    def _turn_away(self, call: Call) -> None:
        logger.warning("Refused a call on port %d that is not from its player.", call.port)
        call.refuse("This port serves another player.")

    def _understand(self, call: Call) -> Heard:
        if self._dialogue:
            heard = self._hear_in(self._dialogue, call)
        else:
            self._dialogue, heard = self._begin_dialogue(call)
            self._silence, self.port = 0.0, call.port
            self._dialogue.set_parameters(self._terms.parameters)
            self._on_connection()
        if heard.steps:
            self.has_played, self._silence, self.has_lost_request = True, 0.0, False
        return heard

    def _hear_in(self, dialogue: Connection | Api4Connection, call: Call) -> Heard:
        if call.method != dialogue.method:
            raise ProtocolError
        return dialogue.hear(call.request, self.round << PLAYER_SHIFT)

    def _begin_dialogue(self, call: Call) -> tuple[Connection | Api4Connection, Heard]:
        settings = self._terms.settings
        # A replacement gets a new seed, or it would play the same episodes again.
        seed = (settings.env_settings.seed + self.round) % 2**31
        dialogue: Connection | Api4Connection
        if call.method != Api4Connection.method:
            dialogue = Connection(settings, seed, self._custom)
        elif self._custom.channels:
            raise UserError("Games made with ML-Agents 0.4 have no side channels. Leave them out.")
        else:
            dialogue = Api4Connection(settings, seed)
        return dialogue, self._hear_in(dialogue, call)

    def reply(self, actions: Mapping[Brain, Actions], reset: bool = False) -> None:
        assert self._call and self._dialogue
        reply = self._dialogue.reply(actions, reset)
        if len(reply) > MAX_REPLY_BYTES:
            raise UserError(
                f"The actions for one step take {len(reply):,} bytes, and Unity accepts "
                f"{MAX_REPLY_BYTES:,}. Put fewer agents in the scene, and raise --num-envs. "
                "Side-channel messages count too."
            )
        self._call.answer(reply)
        self._call = None

    def reset(self) -> None:
        """Answers the waiting call with a reset."""
        self.reply({}, reset=True)
        self.wants_reset = False
        self._abandon()

    def dismiss(self, call: Call | None = None) -> None:
        """Answers a waiting call with the order to quit."""
        if call := call or self._call:
            call.answer(FAREWELL)
            self._call, self._is_dismissed = None, True

    def _abandon(self) -> None:
        """Gives all agents new ids."""
        self._terms.rounds.abandon(self.round)
        self.round = self._terms.rounds.begin()

    def _silence_fault(self) -> str | None:
        """A cause and a cure, once it has been silent for too long."""
        patience = self._terms.settings.env_settings.timeout_wait
        if self._silence < patience:
            return None
        if self._dialogue is None:
            return (
                f"did not connect to port {self.port} within {patience} s. "
                f"{self._connection_cure}; if it only starts slowly, raise --timeout-wait."
            )
        if not self.has_played:
            return (
                f"connected, but no agent asked for a decision within {patience} s. "
                + NO_DECISIONS_CURE
            )
        return (
            f"stalled: it sent no step for {patience} s. If it was paused or is only slow, "
            "raise --timeout-wait."
        )

    def _loss_hint(self) -> str:
        if not self.has_lost_request:
            return ""
        return (
            f" Its last request broke off, or was refused for exceeding "
            f"{MAX_MESSAGE_BYTES >> 20} MiB: if so, put fewer agents in the scene."
        )
