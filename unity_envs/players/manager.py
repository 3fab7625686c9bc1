"""Assigns players to ports, and starts or awaits, monitors and stops them."""

import logging
import time
from collections.abc import Sequence
from functools import partial
from ipaddress import ip_address
from pathlib import Path

from brainforge.config.errors import UserError
from brainforge.unity_envs.players import managed
from brainforge.unity_envs.players.external import ExternalPlayer, SoleExternalPlayer
from brainforge.unity_envs.players.launch import PlayerProcess
from brainforge.unity_envs.players.managed import ManagedPlayer
from brainforge.unity_envs.players.player import Player, PlayerContext
from brainforge.unity_envs.players.watchdog import Watchdog
from brainforge.unity_envs.wire.server import Server

logger = logging.getLogger(__name__)

EDITOR_PORT, API4_EDITOR_PORT = 5004, 5005
_EXTERNAL_QUIT_SECONDS = 1.0


class PlayerManager:
    """Starts builds if there is a `command`, and otherwise waits for external players."""

    def __init__(
        self, server: Server, context: PlayerContext, command: Sequence[str] | None, logs: Path
    ) -> None:
        self._server, self._context, self._command, self._logs = server, context, command, logs
        self._settings = context.settings.env_settings
        self._watchdog: Watchdog | None = None
        self._ports: list[int] = []  # by index; one stays open when its player is retired
        self.managed: list[ManagedPlayer] = []
        self._external: list[ExternalPlayer] = []
        self.leaving: list[ManagedPlayer] = []
        self.player_at: dict[int, Player] = {}  # by port

    @property
    def players(self) -> Sequence[Player]:
        return self.managed or self._external

    @property
    def is_paused(self) -> bool:
        connected = [player for player in self.players if player.is_connected]
        return bool(connected) and all(player.is_paused for player in connected)

    def open(self) -> None:
        count = self._settings.players_at_start
        if self._command:
            self.resize(count)
        elif count > 1 or self._settings.listen:
            self._await_external(count)
        else:
            self._await_editor()

    def resize(self, count: int) -> None:
        while len(self.managed) > count:
            self.leaving.append(self.managed.pop())
            self.leaving[-1].retire()
        self._open_ports(count + len(self.leaving))  # all of them before any process
        for index, port in enumerate(self._ports):
            if len(self.managed) < count and port not in self.player_at:
                self._start_build(index, port)

    def _open_ports(self, count: int, host: str | None = None) -> None:
        base = self._settings.base_port
        while len(self._ports) < count:
            self._ports.append(self._server.listen(base and base + len(self._ports), host))

    def _start_build(self, index: int, port: int) -> None:
        assert self._command, "Only builds can be started."
        self._watchdog = self._watchdog or Watchdog()
        settings, is_main = self._context.settings, self._context.rounds.first == index == 0
        launch = partial(
            PlayerProcess, self._command, settings, index, port, self._logs, self._watchdog, is_main
        )
        self.managed.append(ManagedPlayer(index, port, self._context, launch))
        self.player_at[port] = self.managed[-1]

    def _await_external(self, count: int) -> None:
        host = self._settings.listen
        self._open_ports(count, host)
        for index, port in enumerate(self._ports):
            self._external.append(ExternalPlayer(index, port, self._context))
            self.player_at[port] = self._external[-1]
        if host and not ip_address(host).is_loopback:
            logger.warning(
                "Unity's protocol has no authentication: whoever can reach %s can feed this run "
                "its data, or stop it.",
                host,
            )
        message = "Listening on %s: start a player for each of these, with --mlagents-port: %s."
        logger.info(message, host or "loopback", self._port_list())
        is_sole = count == 1 and EDITOR_PORT not in self._ports
        if is_sole and self._open_spare_port(EDITOR_PORT, "the Unity Editor"):
            logger.info("Or press Play in the Unity Editor, which dials port %d.", EDITOR_PORT)

    def _port_list(self) -> str:
        return ", ".join(str(player.port) for player in self._external)

    def _await_editor(self) -> None:
        editor = SoleExternalPlayer(0, self._server.listen(EDITOR_PORT), self._context)
        self._external, self.player_at = [editor], {editor.port: editor}
        spares = {API4_EDITOR_PORT: "ML-Agents 0.4"}
        if self._settings.base_port not in (0, EDITOR_PORT):
            spares.setdefault(self._settings.base_port, "a build")
        for port, caller in spares.items():
            self._open_spare_port(port, caller)
        logger.info("Listening on port %d: press Play in the Unity Editor.", editor.port)

    def _open_spare_port(self, port: int, caller: str) -> bool:
        """Await the sole external player on one more port, and return whether that was free."""
        try:
            self.player_at[self._server.listen(port, self._settings.listen)] = self._external[0]
        except UserError:  # Another run is often there.
            logger.info("Port %d is in use, so %s cannot connect.", port, caller)
            return False
        return True

    def release_spare_ports(self, player: Player) -> None:
        """Free the other ports on which a sole external player was awaited."""
        if len(self._external) == 1:
            for spare in self.player_at.keys() - {player.port}:
                self._server.release(spare)
                del self.player_at[spare]

    def check(self, elapsed: float) -> None:
        while self._server.lost_requests:
            if sender := self.player_at.get(self._server.lost_requests.pop()):
                sender.has_lost_request = True
        for player in self.players:
            player.check(elapsed)
        for build in [build for build in self.leaving if build.reap(elapsed)]:
            self.leaving.remove(build)
            del self.player_at[build.port]
        if self._external and all(player.is_overdue for player in self._external):
            raise UserError(
                f"No player has been heard for {self._settings.timeout:.0f} s. Once brainforge "
                f"is waiting, start one for each of these, with --mlagents-port: "
                f"{self._port_list()}. Or give a build with --env, or raise --timeout-wait."
            )

    def close(self) -> None:
        """Tell each player to quit, and kill the builds that do not."""
        players = [*self.players, *self.leaving]
        try:
            self._ask_to_quit(players)
        finally:  # even if a second Ctrl-C cuts the wait short
            for player in players:
                player.close()
            if self._watchdog:
                self._watchdog.close()

    def _ask_to_quit(self, players: Sequence[Player]) -> None:
        for player in players:
            player.send_quit()
        timeout = managed.QUIT_SECONDS if self._command else _EXTERNAL_QUIT_SECONDS
        deadline = time.monotonic() + timeout
        while time.monotonic() < deadline and any(player.is_playing for player in players):
            if (call := self._server.receive(0.01)) and call.port in self.player_at:
                self.player_at[call.port].send_quit(call)
