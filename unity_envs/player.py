"""One seat in the pool: a port, the process that dials it, and whether all is well there."""

import logging
import time
from collections.abc import Callable, Mapping

from google.protobuf.message import DecodeError

from brainforge.config.errors import UserError
from brainforge.config.settings import RunSettings, Sampler
from brainforge.unity_envs.api4.dialogue import Api4Dialogue
from brainforge.unity_envs.dialogue import FAREWELL, Dialogue, Heard, Stranger
from brainforge.unity_envs.launch import PlayerProcess
from brainforge.unity_envs.rounds import Rounds
from brainforge.unity_envs.server import MAX_MESSAGE_BYTES, Call
from brainforge.unity_envs.side_channels import Link
from brainforge.unity_envs.steps import PLAYER_SHIFT, Actions, Brain

logger = logging.getLogger(__name__)

QUIT_SECONDS = 5.0
MAX_REPLY_BYTES = 4 << 20
"""Unity quits without a word on a larger one."""
NO_DECISIONS_CURE = "Give the agents a Decision Requester, and set their Behavior Type to Default."


class Player:
    def __init__(
        self,
        index: int,
        port: int,
        settings: RunSettings,
        launch: Callable[[], PlayerProcess | None],
        link: Callable[[int], Link],
        rounds: Rounds,
    ) -> None:
        self.index, self.port = index, port
        self._rounds, self.round = rounds, rounds.begin()
        """Differs between players, and changes whenever this one's episodes are abandoned."""
        self.has_played = self.is_retired = False
        self._settings = settings
        self._launch, self._link = launch, link
        self._parameters: dict[str, Sampler] = {}
        self._restarts: list[float] = []
        self._start()

    def _start(self) -> None:
        self._dialogue: Dialogue | Api4Dialogue | None = None
        self._call: Call | None = None
        self._silence = 0.0
        self.wants_reset = self._is_dismissed = self.has_lost_request = False
        self._custom = self._link(self.index)
        self.process = self._launch()

    def set_parameters(self, samplers: Mapping[str, Sampler]) -> None:
        self._parameters.update(samplers)
        if self._dialogue:
            self._dialogue.set_parameters(samplers)

    def request_reset(self) -> None:
        # One that has yet to connect begins with a reset in any case.
        self.wants_reset = self._dialogue is not None

    def hear(self, call: Call) -> Heard | None:
        """What the call holds, or None if it comes from another program and was refused."""
        if self._call is None:
            self._call = call
            try:
                return self._understand(call)
            except Stranger:
                self._call = None
            except DecodeError as error:
                raise UserError(
                    f"Something on port {call.port} sent a message that is not ML-Agents'. "
                    "Check that the game is built with the ML-Agents package."
                ) from error
        logger.warning("Refused a call on port %d that is not from its player.", call.port)
        call.refuse("This port serves another player.")
        return None

    def _understand(self, call: Call) -> Heard:
        dialogue = self._dialogue or self._new_dialogue(call.method)
        if call.method != dialogue.method:
            raise Stranger
        heard = dialogue.hear(call.request, self.round << PLAYER_SHIFT)
        if not self._dialogue:
            self._dialogue, self._silence, self.port = dialogue, 0.0, call.port
            dialogue.set_parameters(self._parameters)
            if self.process:
                self.process.note_family()
        if heard.steps:
            self.has_played, self._silence, self.has_lost_request = True, 0.0, False
        return heard

    def _new_dialogue(self, method: bytes) -> Dialogue | Api4Dialogue:
        # A replacement gets a new seed, or it would play the same episodes again.
        seed = (self._settings.env_settings.seed + self.round) % 2**31
        if method != Api4Dialogue.method:
            return Dialogue(self._settings, seed, self._custom)
        if self._custom.channels:
            raise UserError("Games made with ML-Agents 0.4 have no side channels. Leave them out.")
        return Api4Dialogue(self._settings, seed)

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

    def reset(self) -> int:
        """Answers the waiting call with a reset, and returns the round that is over."""
        self.reply({}, reset=True)
        self.wants_reset = False
        return self.begin_round()

    def dismiss(self, call: Call | None = None) -> None:
        """Answers a waiting call with the order to quit."""
        if call := call or self._call:
            call.answer(FAREWELL)
            self._call, self._is_dismissed = None, True

    def begin_round(self) -> int:
        """Gives all agents new ids, and returns the round that is over."""
        ended, self.round = self.round, self._rounds.begin()
        return self._rounds.end(ended)

    def retire(self) -> int:
        """Sends it away for good without waiting, and returns the round that is over."""
        self.is_retired, self._silence = True, 0.0
        self.dismiss()
        return self._rounds.end(self.round)

    def has_left(self, elapsed: float) -> bool:
        """For a retired player, which is killed if it cannot be told to quit or does not."""
        assert self.process
        self._silence += elapsed
        has_exited = self.process.exit_code is not None
        if has_exited or not self._dialogue or self._silence > QUIT_SECONDS:
            self.process.kill(wait=False)  # and with it, whatever it has started
        return has_exited

    def trouble(self, elapsed: float) -> str | None:
        """What is wrong, as a cause and a cure, now that `elapsed` more seconds have passed."""
        if self._call:  # It waits for us.
            return None
        self._silence += elapsed
        patience = self._settings.env_settings.timeout_wait
        if self.process and (code := self.process.exit_code) is not None:
            when = "in mid-run" if self.has_played else "before it played"
            how = "quit" if self._is_dismissed else "exited"
            fault = f"{how} with code {code} {when}. Its log may say why."
        elif self._silence < patience:
            return None
        elif self._dialogue is None:
            cure = (
                "Check that its scene has an agent whose Behavior Type is Default"
                if self.process
                else "Press Play once brainforge is waiting, or give a build with --env"
            )
            fault = (
                f"did not connect to port {self.port} within {patience} s. {cure}; "
                "if it only starts slowly, raise --timeout-wait."
            )
        elif not self.has_played:
            fault = (
                f"connected, but no agent asked for a decision within {patience} s. "
                + NO_DECISIONS_CURE
            )
        else:
            fault = (
                f"stalled: it sent no step for {patience} s. If it was paused or is only slow, "
                "raise --timeout-wait."
            )
        if self.has_lost_request:
            fault += (
                f" Its last request broke off, or was refused for exceeding "
                f"{MAX_MESSAGE_BYTES >> 20} MiB: if so, put fewer agents in the scene."
            )
        return f"{self.name} {fault}{self.process.log_tail() if self.process else ''}"

    @property
    def is_playing(self) -> bool:
        if not (self.has_played and self._dialogue):
            return False
        return self.process.exit_code is None if self.process else not self._is_dismissed

    @property
    def name(self) -> str:
        if not self.process:
            return "The Unity Editor"
        is_alone = self.index == 0 and self._settings.env_settings.num_envs == 1
        return "The player" if is_alone else f"Player {self.index}"

    def replace(self, trouble: str) -> None:
        """Starts a new process in place of a failed one, or raises if that is not allowed."""
        if not (self.process and self.has_played):
            raise UserError(trouble)
        self.process.kill()
        if obstacle := self.obstacle_to_restart():
            raise UserError(f"{trouble}\n{obstacle}")
        logger.warning("%s\nStarting another.", trouble)
        self._restarts.append(time.monotonic())
        self._start()

    def obstacle_to_restart(self) -> str | None:
        limits, now = self._settings.env_settings, time.monotonic()
        recent = [at for at in self._restarts if now - at < limits.restarts_rate_limit_period_s]
        if 0 <= limits.max_lifetime_restarts <= len(self._restarts):
            return "It has no restart left; see --max-lifetime-restarts."
        if 0 <= limits.restarts_rate_limit_n <= len(recent):
            return "It fails too often to restart; see --restarts-rate-limit-n."
        return None
