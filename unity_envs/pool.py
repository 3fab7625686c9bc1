"""Any number of players behind one interface that deals in batches.

with EnvPool(settings, command, logs) as pool:
    while not pool.closed:
        turn = pool.wait()
        pool.reply({steps.brain: policy(steps) for steps in turn.steps if not steps.done})
"""

import logging
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Self

from brainforge.config.errors import UserError
from brainforge.config.settings import RunSettings, Sampler
from brainforge.config.text import describe_spec
from brainforge.unity_envs.custom_channels import Linker, linker
from brainforge.unity_envs.dialogue import FAREWELL
from brainforge.unity_envs.guardian import Guardian
from brainforge.unity_envs.launch import PlayerProcess
from brainforge.unity_envs.player import NO_DECISIONS_CURE, QUIT_SECONDS, Player
from brainforge.unity_envs.rounds import Rounds
from brainforge.unity_envs.server import Call, Server
from brainforge.unity_envs.side_channels import Aggregation, GameStat
from brainforge.unity_envs.steps import Actions, Brain, Steps, join_steps

logger = logging.getLogger(__name__)

EDITOR_PORT, API4_EDITOR_PORT = 5004, 5005
_CHECK_SECONDS = 0.1
_EDITOR_QUIT_SECONDS = 1.0


@dataclass
class Turn:
    """All that the ready players sent. Terminal steps come before decisions."""

    steps: list[Steps] = field(default_factory=list)
    stats: list[GameStat] = field(default_factory=list)
    abandoned: list[int] = field(default_factory=list)
    """Rounds whose unfinished episodes will never go on: their player was reset or lost."""
    vanished: list[int] = field(default_factory=list)
    """Single agents that have left in mid-episode, with no terminal step."""


class Pool(ABC):
    """Any source of steps. Each `wait` is followed by one `reply`."""

    closed = False
    """Whether the game was closed by its user."""
    players = 1
    """The games that step apart from each other, each in a round of its own."""

    @abstractmethod
    def set_parameters(self, samplers: Mapping[str, Sampler]) -> None:
        """Changes these parameters in every player, and leaves the others as they are."""

    @abstractmethod
    def reset(self) -> None:
        """Has every player abandon its episodes at its next request."""

    @abstractmethod
    def wait(self) -> Turn:
        """Returns as soon as a player is ready, or empty-handed after a moment."""

    @abstractmethod
    def reply(self, actions: Mapping[Brain, Actions]) -> None:
        """Takes the actions for the last turn's decisions, and lets their players go on."""

    def resize(self, count: int) -> None:
        """Starts or retires players until there are `count`, and waits for none of them.

        The next turn reports the unfinished episodes of those that were retired.
        """
        raise NotImplementedError

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class EnvPool(Pool):
    """Starts `command` once for each player or, without one, waits for the Editor.

    Of several pools in one run, each has a `first_round` that is another multiple of
    `ROUNDS_PER_POOL`, and ports and logs of its own.
    """

    def __init__(
        self,
        settings: RunSettings,
        command: Sequence[str] | None,
        logs: Path,
        link: Linker | None = None,
        first_round: int = 0,
    ) -> None:
        self._settings, self._command, self._logs = settings, command, logs
        self._link = link or linker(())
        self._rounds, self._has_first_player = Rounds(first_round), first_round == 0
        self._parameters: dict[str, Sampler] = {}
        self._seats: list[int] = []  # the port for each index; it stays open when its player leaves
        self._leaving: list[Player] = []
        self._abandoned: list[int] = []
        self._server = Server()
        self._guardian: Guardian | None = None
        self._players: list[Player] = []
        self._player_at: dict[int, Player] = {}  # by port
        self._brains: dict[Brain, Brain] = {}  # each player's own to the one that all share
        self._waiting: list[tuple[Player, list[tuple[Brain, int]]]] = []
        self._checked_at = time.monotonic()
        try:
            self._open(settings)
        except BaseException:
            self.close()
            raise

    def _open(self, settings: RunSettings) -> None:
        count = settings.env_settings.players_at_start
        if self._command is None:
            if count > 1:
                raise UserError(
                    f"--num-envs is {count}, but the Unity Editor is one player. Give a build "
                    "with --env, or leave --num-envs out."
                )
            self._await_editor(settings)
            return
        self.resize(count)

    def resize(self, count: int) -> None:
        while len(self._players) > count:
            self._leaving.append(self._players.pop())
            self._abandoned.append(self._leaving[-1].retire())
        base = self._settings.env_settings.base_port
        while len(self._seats) < count + len(self._leaving):  # all ports before any process
            self._seats.append(self._server.listen(base and base + len(self._seats)))
        for index, port in enumerate(self._seats):
            if len(self._players) < count and port not in self._player_at:
                self._start_player(index, port)
        self.players = count

    def _start_player(self, index: int, port: int) -> None:
        assert self._command
        self._guardian = self._guardian or Guardian()
        launch = partial(
            PlayerProcess,
            *(self._command, self._settings, index, port, self._logs, self._guardian),
            is_first=self._has_first_player and index == 0,
        )
        player = Player(index, port, self._settings, launch, self._link, self._rounds)
        player.set_parameters(self._parameters)
        self._players.append(player)
        self._player_at[port] = player

    def _await_editor(self, settings: RunSettings) -> None:
        port = self._server.listen(EDITOR_PORT)
        editor = Player(0, port, settings, lambda: None, self._link, self._rounds)
        self._players.append(editor)
        self._player_at[editor.port] = editor
        try:
            self._player_at[self._server.listen(API4_EDITOR_PORT)] = editor
        except UserError:  # It is also the first port of builds, so it is often busy.
            logger.info("Port %d is in use, so ML-Agents 0.4 cannot connect.", API4_EDITOR_PORT)
        logger.info("Listening on port %d: press Play in the Unity Editor.", editor.port)

    @property
    def ports(self) -> list[int]:
        return list(self._player_at)

    @property
    def index_of_round(self) -> dict[int, int]:
        return {player.round: player.index for player in self._players}

    def set_parameters(self, samplers: Mapping[str, Sampler]) -> None:
        self._parameters.update(samplers)
        for player in self._players:
            player.set_parameters(samplers)

    def reset(self) -> None:
        for player in self._players:
            player.request_reset()

    @property
    def is_waiting(self) -> bool:
        """Whether every player waits for actions. Several waits may go before one `reply`."""
        return len(self._waiting) == len(self._players)

    def reset_waiting(self) -> None:
        """In place of `reply`: resets the players that wait for actions."""
        for player, _ in self._waiting:
            player.reset()
        self._waiting.clear()

    def wait(self) -> Turn:
        turn, self._abandoned = Turn(abandoned=self._abandoned), []
        parts: dict[tuple[bool, Brain], list[Steps]] = defaultdict(list)
        for heard in range(len(self._player_at) or 1):
            if not (call := self._server.receive(0 if heard else _CHECK_SECONDS)):
                break
            for steps in self._hear(call, turn):
                parts[steps.done, steps.brain].append(steps)
        turn.steps = [join_steps(steps) for steps in parts.values()]
        turn.steps.sort(key=lambda steps: not steps.done)
        self._check_players(turn)
        return turn

    def reply(self, actions: Mapping[Brain, Actions]) -> None:
        offsets = dict.fromkeys(actions, 0)
        for player, shares in self._waiting:
            own = {}
            for brain, count in shares:
                shared = self._brains[brain]
                continuous, discrete = actions[shared]
                rows = slice(offsets[shared], offsets[shared] + count)
                own[brain] = Actions(continuous[rows], discrete[rows])
                offsets[shared] = rows.stop
            if not player.is_retired:
                player.reply(own)
        self._waiting.clear()

    def _hear(self, call: Call, turn: Turn) -> list[Steps]:
        player = self._player_at.get(call.port)
        if not player or player.is_retired:
            call.answer(FAREWELL)
            return []
        if not (heard := player.hear(call)):
            return []
        if not self._command and len(self._player_at) > 1:
            self._release_spare_port(player)
        for stat in heard.stats:
            # A latest value is ambiguous between players, so only the first one's counts.
            if player.index == 0 or stat[2] != Aggregation.MOST_RECENT:
                turn.stats.append(stat)
        if heard.closing:
            player.dismiss()
            self._on_closing(player)
            return []
        if player.wants_reset and heard.steps:
            turn.abandoned.append(player.reset())
            return []
        turn.vanished += heard.vanished
        if heard.wants_reset:
            turn.abandoned.append(player.reset())
        elif shares := [(steps.brain, len(steps)) for steps in heard.steps if not steps.done]:
            self._waiting.append((player, shares))
        else:
            player.reply({})
        for steps in heard.steps:
            steps.brain = self._brains.get(steps.brain) or self._share(steps.brain)
        return heard.steps

    def _release_spare_port(self, editor: Player) -> None:
        (spare,) = self._player_at.keys() - {editor.port}
        self._server.release(spare)
        del self._player_at[spare]

    def _on_closing(self, player: Player) -> None:
        """One build of several is replaced once it has exited, as in ML-Agents."""
        if player.has_played:
            if len(self._players) == 1 or player.obstacle_to_restart():
                logger.info("%s was closed.", player.name)
                self.closed = True
        elif not player.process:
            raise UserError(
                "The Unity Editor left Play mode before any agent asked for a decision. "
                + NO_DECISIONS_CURE
            )

    def _share(self, brain: Brain) -> Brain:
        namesakes = [b for b in self._brains.values() if b.name.lower() == brain.name.lower()]
        if namesakes and brain.name != namesakes[0].name:
            raise UserError(
                f"The behaviours {namesakes[0].name!r} and {brain.name!r} differ only in case, so "
                "on Windows and macOS each would overwrite the other's results. Rename one."
            )
        if namesakes and not brain.is_shaped_like(namesakes[0]):
            raise UserError(
                f"Agents of {brain.name!r} differ. Some have {describe_spec(namesakes[0].spec)}; "
                f"others have {describe_spec(brain.spec)}. Give each kind its own Behavior Name."
            )
        self._brains[brain] = next((b for b in namesakes if b.team == brain.team), brain)
        return self._brains[brain]

    def _check_players(self, turn: Turn) -> None:
        now = time.monotonic()
        if now - self._checked_at < _CHECK_SECONDS or self.closed:
            return
        # A long update, or a laptop's sleep, is not the players' fault.
        elapsed, self._checked_at = min(now - self._checked_at, 3 * _CHECK_SECONDS), now
        while self._server.lost_requests:
            if sender := self._player_at.get(self._server.lost_requests.pop()):
                sender.has_lost_request = True
        for player in self._players:
            if trouble := player.trouble(elapsed):
                turn.abandoned.append(player.begin_round())
                player.replace(trouble)
        for player in [player for player in self._leaving if player.has_left(elapsed)]:
            self._leaving.remove(player)
            del self._player_at[player.port]

    def close(self) -> None:
        """Tells each player to quit, and kills those that do not."""
        try:
            self._ask_players_to_quit()
        finally:  # even if a second Ctrl-C cuts the wait short
            for player in self._players + self._leaving:
                if player.process:
                    player.process.kill()
            if self._guardian:
                self._guardian.dismiss()
            self._server.close()

    def _ask_players_to_quit(self) -> None:
        players = self._players + self._leaving
        for player in players:
            player.dismiss()
        patience = QUIT_SECONDS if any(p.process for p in players) else _EDITOR_QUIT_SECONDS
        deadline = time.monotonic() + patience
        while time.monotonic() < deadline and any(player.is_playing for player in players):
            if (call := self._server.receive(0.01)) and call.port in self._player_at:
                self._player_at[call.port].dismiss(call)
