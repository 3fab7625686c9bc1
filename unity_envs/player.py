"""One seat in the pool: a port, the process that dials it, and whether all is well there."""

import logging
import time
from collections.abc import Callable, Mapping

from google.protobuf.message import DecodeError

from brainforge.config.errors import UserError
from brainforge.config.settings import RunSettings, Sampler
from brainforge.unity_envs.dialogue import FAREWELL, METHOD, Dialogue, Heard, unknown_protocol
from brainforge.unity_envs.launch import PlayerProcess
from brainforge.unity_envs.server import Call
from brainforge.unity_envs.steps import PLAYER_SHIFT, Actions, Brain

logger = logging.getLogger(__name__)


class Player:
    def __init__(
        self,
        index: int,
        port: int,
        settings: RunSettings,
        launch: Callable[[], PlayerProcess | None],
    ) -> None:
        self.index, self.port = index, port
        self.round = index
        """Differs between players, and changes whenever this one's episodes are abandoned."""
        self.has_played = False
        self.wants_reset = False
        self._settings = settings
        self._launch = launch
        self._parameters: Mapping[str, Sampler] = {}
        self._restarts: list[float] = []
        self._start()

    def _start(self) -> None:
        self._dialogue: Dialogue | None = None
        self._call: Call | None = None
        self._silence = 0.0
        self.process = self._launch()

    def set_parameters(self, samplers: Mapping[str, Sampler]) -> None:
        self._parameters = samplers
        if self._dialogue:
            self._dialogue.set_parameters(samplers)

    def hear(self, call: Call) -> Heard:
        self._call = call
        try:
            dialogue = self._dialogue or self._greet(call)
            heard = dialogue.hear(call.request, self.round << PLAYER_SHIFT)
        except DecodeError as error:
            raise UserError(
                f"Something on port {self.port} sent a message that is not ML-Agents'. "
                "Check that the game is built with the ML-Agents package."
            ) from error
        if heard.steps:
            self.has_played, self._silence = True, 0.0
        return heard

    def _greet(self, call: Call) -> Dialogue:
        if call.method != METHOD:
            raise unknown_protocol(call.method.decode(errors="replace"))
        # A replacement gets a new seed, or it would play the same episodes again.
        seed = (self._settings.env_settings.seed + self.round) % 2**31
        self._dialogue, self._silence = Dialogue(self._settings, seed), 0.0
        self._dialogue.set_parameters(self._parameters)
        return self._dialogue

    def reply(self, actions: Mapping[Brain, Actions]) -> None:
        assert self._call and self._dialogue
        self._call.answer(self._dialogue.reply(actions, self.wants_reset))
        self._call, self.wants_reset = None, False

    def dismiss(self, call: Call | None = None) -> None:
        """Answers a waiting call with the order to quit."""
        if call := call or self._call:
            call.answer(FAREWELL)
        self._call = None

    def begin_round(self) -> int:
        """Gives all agents new ids, and returns the round that is over."""
        ended = self.round
        self.round += self._settings.env_settings.num_envs
        return ended

    def trouble(self, elapsed: float) -> str | None:
        """What is wrong, as a cause and a cure, now that `elapsed` more seconds have passed."""
        self._silence += elapsed
        patience = self._settings.env_settings.timeout_wait
        if self.process and (code := self.process.exit_code) is not None:
            when = "in mid-run" if self.has_played else "before it played"
            fault = f"exited with code {code} {when}. Its log may say why."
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
                f"connected, but no agent asked for a decision within {patience} s. Give the "
                "agents a Decision Requester, and set their Behavior Type to Default."
            )
        else:
            fault = (
                f"stalled: it sent no step for {patience} s. If it was paused or is only slow, "
                "raise --timeout-wait."
            )
        return f"{self.name} {fault}{self.process.log_tail() if self.process else ''}"

    @property
    def name(self) -> str:
        count = self._settings.env_settings.num_envs
        if not self.process:
            return "The Unity Editor"
        return f"Player {self.index} (one of {count})" if count > 1 else "The player"

    def replace(self, trouble: str) -> None:
        """Starts a new process in place of a failed one, or raises if that is not allowed."""
        if not (self.process and self.has_played):
            raise UserError(trouble)
        self.process.kill()
        limits, now = self._settings.env_settings, time.monotonic()
        recent = [at for at in self._restarts if now - at < limits.restarts_rate_limit_period_s]
        if 0 <= limits.max_lifetime_restarts <= len(self._restarts):
            raise UserError(f"{trouble}\nIt has no restart left; see --max-lifetime-restarts.")
        if 0 <= limits.restarts_rate_limit_n <= len(recent):
            raise UserError(
                f"{trouble}\nIt fails too often to restart; see --restarts-rate-limit-n."
            )
        logger.warning("%s\nStarting another.", trouble)
        self._restarts.append(now)
        self._start()
