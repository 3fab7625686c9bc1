"""Any number of players behind one interface that deals in batches.

with EnvPool(settings, command, logs) as pool:
    while not pool.closed:
        turn = pool.wait()
        pool.reply({steps.brain: policy(steps) for steps in turn.steps if not steps.done})
"""

import logging
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Self

from brainforge.config.errors import UserError
from brainforge.config.settings import RunSettings, Sampler
from brainforge.config.text import describe_spec
from brainforge.unity_envs.launch import PlayerProcess
from brainforge.unity_envs.player import Player
from brainforge.unity_envs.server import Call, Server
from brainforge.unity_envs.side_channels import Aggregation, GameStat
from brainforge.unity_envs.steps import Actions, Brain, Steps, join_steps

logger = logging.getLogger(__name__)

EDITOR_PORT = 5004
_CHECK_SECONDS = 0.1
_QUIT_SECONDS = 5.0


@dataclass
class Turn:
    """All that the ready players sent. Terminal steps come before decisions."""

    steps: list[Steps] = field(default_factory=list)
    stats: list[GameStat] = field(default_factory=list)
    abandoned: list[int] = field(default_factory=list)
    """Rounds whose unfinished episodes will never go on: their player was reset or lost."""


class EnvPool:
    """Starts `command` once for each player or, without one, waits for the Editor."""

    def __init__(self, settings: RunSettings, command: Sequence[str] | None, logs: Path) -> None:
        self.closed = False
        """Whether the game was closed by its user."""
        self._server = Server()
        self._players: dict[int, Player] = {}
        self._brains: dict[Brain, Brain] = {}  # each player's own to the one that all share
        self._waiting: list[tuple[Player, list[tuple[Brain, int]]]] = []
        self._checked_at = time.monotonic()
        try:
            self._open(settings, command, logs)
        except BaseException:
            self.close()
            raise

    def _open(self, settings: RunSettings, command: Sequence[str] | None, logs: Path) -> None:
        if command is None:
            port = self._server.listen(EDITOR_PORT)
            self._players[port] = Player(0, port, settings, launch=lambda: None)
            logger.info("Listening on port %d: press Play in the Unity Editor.", port)
            return
        base, count = settings.env_settings.base_port, settings.env_settings.num_envs
        ports = [self._server.listen(base and base + index) for index in range(count)]
        for index, port in enumerate(ports):
            launch = partial(PlayerProcess, command, settings, index, port, logs)
            self._players[port] = Player(index, port, settings, launch)

    def set_parameters(self, samplers: Mapping[str, Sampler]) -> None:
        for player in self._players.values():
            player.set_parameters(samplers)

    def reset(self) -> None:
        """Has every player abandon its episodes at its next request."""
        for player in self._players.values():
            player.wants_reset = player.has_played

    def wait(self) -> Turn:
        """Returns as soon as a player is ready, or empty-handed after a moment."""
        turn = Turn()
        parts: dict[tuple[bool, Brain], list[Steps]] = defaultdict(list)
        for call in self._ready_calls():
            for steps in self._hear(call, turn):
                parts[steps.done, steps.brain].append(steps)
        turn.steps = [join_steps(steps) for steps in parts.values()]
        turn.steps.sort(key=lambda steps: not steps.done)
        self._check_players(turn)
        return turn

    def reply(self, actions: Mapping[Brain, Actions]) -> None:
        """Takes the actions for the last turn's decisions, and lets their players go on."""
        offsets = dict.fromkeys(actions, 0)
        for player, shares in self._waiting:
            own = {}
            for brain, count in shares:
                shared = self._brains[brain]
                rows = slice(offsets[shared], offsets[shared] + count)
                own[brain] = Actions(actions[shared][0][rows], actions[shared][1][rows])
                offsets[shared] = rows.stop
            player.reply(own)
        self._waiting.clear()

    def _ready_calls(self) -> list[Call]:
        calls: list[Call] = []
        while len(calls) < len(self._players):
            if not (call := self._server.receive(0 if calls else _CHECK_SECONDS)):
                break
            calls.append(call)
        return calls

    def _hear(self, call: Call, turn: Turn) -> list[Steps]:
        player = self._players[call.port]
        heard = player.hear(call)
        # A latest value is ambiguous between players, so only the first one's counts.
        turn.stats += [
            stat for stat in heard.stats if player.index == 0 or stat[2] != Aggregation.MOST_RECENT
        ]
        if heard.closing:
            player.dismiss()
            self._on_closing(player)
            return []
        if player.wants_reset:
            player.reply({})
            turn.abandoned.append(player.begin_round())
            return []
        shares = [(steps.brain, len(steps)) for steps in heard.steps if not steps.done]
        self._waiting.append((player, shares))
        for steps in heard.steps:
            steps.brain = self._brains.get(steps.brain) or self._share(steps.brain)
        return heard.steps

    def _on_closing(self, player: Player) -> None:
        if player.has_played:
            logger.info("%s was closed.", player.name)
            self.closed = True
        elif not player.process:
            raise UserError(
                "The Unity Editor left Play mode before any agent asked for a decision. Give the "
                "agents a Decision Requester, and set their Behavior Type to Default."
            )

    def _share(self, brain: Brain) -> Brain:
        namesakes = [known for known in self._brains.values() if known.name == brain.name]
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
        waiting = [player for player, _ in self._waiting]
        for player in self._players.values():
            if trouble := player not in waiting and player.trouble(elapsed):
                turn.abandoned.append(player.begin_round())
                player.replace(trouble)

    def close(self) -> None:
        """Tells each player to quit, and kills those that do not."""
        for player in self._players.values():
            player.dismiss()
        deadline = time.monotonic() + _QUIT_SECONDS
        playing = [p.process for p in self._players.values() if p.process and p.has_played]
        while time.monotonic() < deadline and any(p.exit_code is None for p in playing):
            if call := self._server.receive(0.01):
                self._players[call.port].dismiss(call)
        for player in self._players.values():
            if player.process:
                player.process.kill()
            elif player.has_played and not self.closed:
                player.dismiss(self._server.receive(1.0))
        self._server.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
