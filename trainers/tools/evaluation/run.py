"""One contender's time in a game, alone or against an opponent."""

import logging
import re
import time
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from brainforge.config.errors import UserError
from brainforge.models.onnx.policy import OnnxPolicy
from brainforge.trainers.tools.evaluation.candidates import Candidate
from brainforge.trainers.acting.exported_policy import IdleSeat, ModelSeat
from brainforge.trainers.tools.evaluation.tally import Outcome, Tally
from brainforge.unity_envs.pool import Pool, Turn
from brainforge.unity_envs.steps import Brain

logger = logging.getLogger(__name__)

_REPORT_SECONDS = 15.0
_LATE_CURE = "If its behaviour appears later in the game, name it with --behavior."


class Rules(NamedTuple):
    episodes: int
    max_episode_steps: int
    deterministic: bool
    seed: int
    patience: float  # seconds to wait for a behaviour that has not appeared
    behavior_is_named: bool


class EvaluationRun:
    def __init__(
        self,
        rules: Rules,
        contender: Candidate,
        opponent: Candidate | None = None,
        *,
        plays_first_team: bool = True,
    ) -> None:
        self._rules, self._contender, self._opponent = rules, contender, opponent
        self._plays_first_team = plays_first_team
        self._scored: dict[str, Path] = {}
        self._opposing: dict[str, Path] = {}
        self._first_team = 0
        self._seats: dict[Brain, ModelSeat | IdleSeat] = {}
        self._tallies: dict[str, Tally] = {}
        self._counted: set[Brain] = set()
        self._was_opposed = False

    def play(self, pool: Pool) -> dict[tuple[str, Path], list[Outcome]]:
        """The episodes that count, by behaviour and model."""
        began = reported = time.monotonic()
        while not self._is_over(time.monotonic() - began):
            if pool.closed:
                raise UserError(
                    f"The game closed after {self._progress() or 'no episodes'}. Those that end "
                    "first are the short ones, so they give no score. Lower --episodes."
                )
            if not self._seats:  # The time until Play is pressed does not count.
                began = reported = time.monotonic()
            self._play_turn(pool)
            if time.monotonic() - reported > _REPORT_SECONDS:
                reported = time.monotonic()
                logger.info("So far: %s", self._progress() or "no agent of the model")
        self._check_all_played()
        return {(name, self._scored[name]): tally.outcomes for name, tally in self._tallies.items()}

    def _play_turn(self, pool: Pool) -> None:
        turn = pool.wait()
        if turn.steps and not self._seats:
            self._cast([steps.brain for steps in turn.steps])
        actions = {}
        for steps in turn.steps:
            if steps.brain not in self._seats:
                self._seats[steps.brain] = self._seat(steps.brain)
            if steps.done:
                self._seats[steps.brain].finish(steps)
            else:
                actions[steps.brain] = self._seats[steps.brain].act(steps)
        pool.reply(actions)
        self._count(turn)

    def _count(self, turn: Turn) -> None:
        counted = [steps for steps in turn.steps if steps.brain in self._counted]
        for name, tally in self._tallies.items():
            tally.add([steps for steps in counted if steps.brain.name == name])
            if turn.vanished or turn.abandoned:
                tally.forget(turn.vanished, turn.abandoned)

    def _cast(self, brains: Sequence[Brain]) -> None:
        """Settles, by the first turn's brains, which behaviours a lone file plays."""
        self._first_team = min(brain.team for brain in brains)
        self._scored = self._contender.scored or _roles(self._contender.source, brains)
        if opponent := self._opponent:
            self._opposing = opponent.company | (opponent.scored or _roles(opponent.source, brains))
        present = sorted({brain.name for brain in brains})
        models = self._contender.company | self._scored
        if not (self._rules.behavior_is_named or models.keys() & present):
            raise UserError(
                f"{self._contender.source} plays {', '.join(map(repr, self._scored))}, but the "
                f"game has {', '.join(map(repr, present))}. Give the game that it was trained in. "
                + _LATE_CURE
            )

    def _seat(self, brain: Brain) -> ModelSeat | IdleSeat:
        rules, name = self._rules, brain.name
        file = self._scored.get(name) or self._contender.company.get(name)
        is_own_team = (brain.team == self._first_team) == self._plays_first_team
        if name in self._opposing and not (file and is_own_team):
            file, self._was_opposed = self._opposing[name], True
        elif name in self._scored:
            self._counted.add(brain)
            if name not in self._tallies:
                self._tallies[name] = Tally(rules.episodes, rules.max_episode_steps, rules.seed)
        if not file:
            logger.warning("There is no model for %s, whose agents get actions of 0.", name)
            return IdleSeat()
        seed = zlib.crc32(f"{rules.seed} {name} {brain.team}".encode())
        return ModelSeat(OnnxPolicy(file, seed, rules.deterministic), brain)

    def _is_over(self, seconds: float) -> bool:
        if not (self._seats and all(tally.is_full for tally in self._tallies.values())):
            return False
        return not self._absent() or seconds > self._rules.patience

    def _absent(self) -> list[str]:
        return sorted(self._scored.keys() - {brain.name for brain in self._seats})

    def _progress(self) -> str:
        return ", ".join(
            f"{len(tally.outcomes)} of {self._rules.episodes} episodes of {name}"
            for name, tally in self._tallies.items()
        )

    def _check_all_played(self) -> None:
        if self._opponent and not self._was_opposed:
            raise UserError(
                f"The game has no other team that {self._opponent.source} can play. Give the teams "
                "different Team Ids in Behavior Parameters, or leave out --against."
            )
        if absent := self._absent():
            fault = (
                f"No agent of {', '.join(map(repr, absent))} appeared within "
                f"{self._rules.patience} s. Check the name, or raise --timeout-wait."
            )
            if not self._tallies:
                raise UserError(fault)
            logger.warning("%s", fault)


def _roles(file: Path, brains: Sequence[Brain]) -> dict[str, Path]:
    """The behaviour that the file is named after, or else all that it fits."""
    stem, names = unquote(file.stem), {brain.name for brain in brains}
    for name in (stem, re.sub("-([0-9]+|best)$", "", stem)):
        if name in names:
            return {name: file}
    policy = OnnxPolicy(file, seed=0)
    misfits = {brain.name: policy.misfit(brain.spec) for brain in brains}
    if all(misfits.values()):
        reasons = " ".join(f"It cannot play {name!r}: {why}." for name, why in misfits.items())
        raise UserError(f"{file} does not fit the game. {reasons} {_LATE_CURE}")
    return {name: file for name, misfit in misfits.items() if not misfit}
