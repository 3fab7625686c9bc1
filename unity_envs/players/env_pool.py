"""Batches the steps of the Unity players that are ready, and sends each its actions."""

import logging
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from brainforge.config.errors import UserError
from brainforge.config.sections.parameters import Sampler
from brainforge.config.settings import RunSettings
from brainforge.config.text import describe_spec
from brainforge.unity_envs.players.manager import PlayerManager
from brainforge.unity_envs.players.player import Player, PlayerContext
from brainforge.unity_envs.pool import Pool, Rounds, Turn
from brainforge.unity_envs.steps import Actions, Brain, Steps, join_steps
from brainforge.unity_envs.wire.protocol import CLOSE_REPLY
from brainforge.unity_envs.wire.server import Call, Server
from brainforge.unity_envs.wire.side_channels import LinkFactory, link_factory, unambiguous_stats

logger = logging.getLogger(__name__)

_CHECK_SECONDS = 0.1


class EnvPool(Pool):
    """Starts `command` once for each player or, without a command, waits for players to call.

    If a run has several pools, each needs its own ports and logs, and another multiple of
    `ROUNDS_PER_POOL` as its `first_round`.
    """

    def __init__(
        self,
        settings: RunSettings,
        command: Sequence[str] | None,
        logs: Path,
        make_link: LinkFactory | None = None,
        first_round: int = 0,
    ) -> None:
        self.players = settings.env_settings.players_at_start
        make_link = make_link or link_factory(())
        self._context = PlayerContext(settings, make_link, Rounds(first_round), parameters={})
        self._server = Server()
        self._manager = PlayerManager(self._server, self._context, command, logs)
        self._brains: dict[Brain, Brain] = {}  # from each player's own to the shared one
        self._waiting: list[tuple[Player, list[tuple[Brain, int]]]] = []
        self._checked_at, self._is_paused = time.monotonic(), False
        try:
            self._manager.open()
        except BaseException:
            self.close()
            raise

    def resize(self, count: int) -> None:
        self._manager.resize(count)
        self.players = count

    @property
    def is_changing(self) -> bool:
        return bool(self._manager.leaving) or not all(p.has_played for p in self._manager.players)

    @property
    def held_bytes(self) -> int:
        return sum(player.process.held_bytes for player in self._manager.managed)

    @property
    def index_of_round(self) -> dict[int, int]:
        return {player.round: player.index for player in self._manager.players}

    def set_parameters(self, samplers: Mapping[str, Sampler]) -> None:
        self._context.parameters.update(samplers)
        for player in self._manager.players:
            player.set_parameters(samplers)

    def reset(self) -> None:
        for player in self._manager.players:
            player.request_reset()

    @property
    def is_waiting(self) -> bool:
        """Return whether all players wait for actions. Several waits may precede one `reply`."""
        return len(self._waiting) == self.players

    def reset_waiting(self) -> None:
        """Reset the players that wait for actions, in place of a `reply`."""
        for player, _ in self._waiting:
            player.reset()
        self._waiting.clear()

    def wait(self) -> Turn:
        self._check_players()  # first, so that no steps are lost if it raises
        turn = Turn()
        parts: dict[tuple[bool, Brain], list[Steps]] = defaultdict(list)
        for call in self._receive_calls():
            for steps in self._handle_call(call, turn):
                parts[steps.done, steps.brain].append(steps)
        turn.steps = [join_steps(steps) for steps in parts.values()]
        turn.steps.sort(key=lambda steps: not steps.done)
        turn.abandoned = self._context.rounds.take_abandoned()
        was_paused, self._is_paused = self._is_paused, self._manager.is_paused
        turn.is_paused = self._is_paused and not was_paused
        return turn

    def _receive_calls(self) -> list[Call]:
        """Collect all calls before answering any, so that a fast player cannot starve others."""
        calls: list[Call] = []
        while call := self._server.receive(0 if calls else _CHECK_SECONDS):
            calls.append(call)
            if len(calls) >= len(self._manager.player_at):
                break
        return calls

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

    def _handle_call(self, call: Call, turn: Turn) -> list[Steps]:
        player = self._manager.player_at.get(call.port)
        if not player or player.is_retired:
            call.answer(CLOSE_REPLY)
            return []
        had_played = player.has_played
        if not (parsed := player.read_request(call)):
            return []
        if player.has_played and not had_played:  # Until then, another may take its place.
            self._manager.release_spare_ports(player)
        turn.stats += unambiguous_stats(parsed.stats, is_first_player=player.index == 0)
        if parsed.closing:
            if player.handle_close(is_alone=self.players == 1):
                logger.info("%s was closed.", player.name)
                self.closed = True
            return []
        if player.wants_reset and parsed.steps:
            player.reset()
            return []
        turn.vanished += parsed.vanished
        if parsed.wants_reset:
            player.reset()
        elif shares := [(steps.brain, len(steps)) for steps in parsed.steps if not steps.done]:
            self._waiting.append((player, shares))
        else:
            player.reply({})
        for steps in parsed.steps:
            steps.brain = self._brains.get(steps.brain) or self._shared_brain(steps.brain)
        return parsed.steps

    def _shared_brain(self, brain: Brain) -> Brain:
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

    def _check_players(self) -> None:
        now = time.monotonic()
        if now - self._checked_at >= _CHECK_SECONDS and not self.closed:
            # A long update, or a laptop's sleep, is not the players' fault.
            elapsed, self._checked_at = min(now - self._checked_at, 3 * _CHECK_SECONDS), now
            self._manager.check(elapsed)

    def close(self) -> None:
        with self._server:
            self._manager.close()
