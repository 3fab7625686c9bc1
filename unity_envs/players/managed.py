"""Handles players whose processes brainforge starts, replaces and ends."""

import logging
import math
import time
from collections.abc import Callable

from brainforge.config.errors import UserError
from brainforge.unity_envs.players.launch import PlayerProcess
from brainforge.unity_envs.players.player import Player, PlayerContext, PlayerStartupError

logger = logging.getLogger(__name__)

QUIT_SECONDS = 5.0


class ManagedPlayer(Player):
    """Runs a build, and restarts it after a failure as often as the settings allow."""

    def __init__(
        self, index: int, port: int, context: PlayerContext, launch: Callable[[], PlayerProcess]
    ) -> None:
        super().__init__(index, port, context)
        self._launch = launch
        self._restarts: list[float] = []
        self._killed: list[PlayerProcess] = []
        self.process = launch()

    @property
    def is_playing(self) -> bool:
        return bool(self.has_played and self._connection) and self.process.exit_code is None

    @property
    def _connection_hint(self) -> str:
        return "Check that its scene has an agent whose Behavior Type is Default"

    def _on_connection(self) -> None:
        self.process.track_descendants()

    def handle_close(self, is_alone: bool) -> bool:
        self.send_quit()  # As in ML-Agents, one build of several is replaced once it has exited.
        return self.has_played and (is_alone or bool(self._restart_obstacle()))

    def _handle_silence(self) -> None:
        if self._timeout == math.inf:
            self._notice_pause()
        if not (fault := self._exit_fault() or self._timeout_fault()):
            return
        trouble = self._describe(fault) + self.process.log_tail()
        if not self.has_played:
            raise PlayerStartupError(trouble)
        self.process.kill(wait=False)  # The others play on while a large one is torn down.
        if obstacle := self._restart_obstacle():
            raise UserError(f"{trouble}\n{obstacle}")
        logger.warning("%s\nStarting another.", trouble)
        self._restarts.append(time.monotonic())
        self._killed = [old for old in [*self._killed, self.process] if old.exit_code is None]
        self._start_new_round()
        self._await_connection()
        self.process = self._launch()

    def _exit_fault(self) -> str | None:
        if (code := self.process.exit_code) is None:
            return None
        when = "in mid-run" if self.has_played else "before it played"
        how = "quit" if self._is_told_to_quit else "exited"
        return f"{how} with code {code} {when}. Its log may say why."

    def _restart_obstacle(self) -> str | None:
        limits, now = self._context.settings.env_settings, time.monotonic()
        recent = [at for at in self._restarts if now - at < limits.restarts_rate_limit_period_s]
        if 0 <= limits.max_lifetime_restarts <= len(self._restarts):
            return "It has no restart left; see --max-lifetime-restarts."
        if 0 <= limits.restarts_rate_limit_n <= len(recent):
            return "It fails too often to restart; see --restarts-rate-limit-n."
        return None

    def retire(self) -> None:
        """Tell the player to quit for good, without waiting for it to exit."""
        self.is_retired, self._silent_seconds = True, 0.0
        self.send_quit()
        self._channel_link.leave()
        self._context.rounds.abandon(self.round)

    def reap(self, elapsed: float) -> bool:
        """Kill a retired player that cannot or will not quit, and return whether it is gone."""
        self._silent_seconds += elapsed
        has_exited = self.process.exit_code is not None
        if has_exited or not self._connection or self._silent_seconds > QUIT_SECONDS:
            self.process.kill(wait=False)  # and with it, whatever it has started
        return has_exited and all(old.exit_code is not None for old in self._killed)

    def close(self) -> None:
        for process in [*self._killed, self.process]:
            process.kill()
