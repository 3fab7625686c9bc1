"""Plays one candidate in a game, alone or against an opponent."""

import logging
import re
import time
import zlib
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from brainforge.config.errors import UserError
from brainforge.config.sections.run import EnvSettings
from brainforge.trainers.acting.collector import LocalCollector, PolicySlot
from brainforge.trainers.acting.exported_policy import ExportedPolicy
from brainforge.trainers.acting.policy import IdlePolicy, Policy
from brainforge.trainers.data.episodes import BrainKey, GroupEpisodes, join_rows
from brainforge.trainers.tools.evaluation.candidates import Candidate, ModelFiles
from brainforge.trainers.tools.evaluation.episode_sampler import EpisodeSampler
from brainforge.unity_envs.steps import Brain

logger = logging.getLogger(__name__)

_REPORT_SECONDS = 15.0
_LATE_CURE = "If its behaviour appears later in the game, name it with --behavior."


class EvaluationOptions(NamedTuple):
    episodes: int
    deterministic: bool
    checkpoints: bool
    against: Path | None
    behavior: str | None
    max_episode_steps: int


class EvaluationSetup(NamedTuple):
    options: EvaluationOptions
    game: EnvSettings
    files: ModelFiles


class EvaluationRun:
    """Plays the team with the lowest id if `side` is 0, and otherwise the other teams."""

    def __init__(
        self,
        setup: EvaluationSetup,
        episodes: int,
        own: Candidate,
        opponent: Candidate | None = None,
        side: int = 0,
    ) -> None:
        self._options, self._game, self._files = setup
        self._wanted, self._plays_first_team = episodes, side == 0
        self._candidate, self._opponent = own, opponent
        self.brains: list[Brain] = []
        self._scored: dict[str, Path] = {}
        self._opposing: dict[str, Path] = {}
        self._first_team = 0
        self._slots: dict[BrainKey, PolicySlot] = {}
        self._samplers: dict[str, EpisodeSampler] = {}
        self._counted: list[BrainKey] = []
        self._was_opposed = False

    def play(self, collector: LocalCollector) -> dict[tuple[str, Path], GroupEpisodes]:
        """Play until there are enough episodes, and return them by behaviour and model."""
        began = reported = time.monotonic()
        while not self._is_over(time.monotonic() - began):
            if collector.game.closed:
                raise UserError(
                    f"The game closed after {self._progress() or 'no episodes'}. Those that end "
                    "first are the short ones, so they give no score. Lower --episodes."
                )
            if not self._slots:  # The time until Play is pressed does not count.
                began = reported = time.monotonic()
            result = collector.collect(self._slots)
            for turn in result.new_brains:
                self.add_brains([steps.brain for steps in turn.steps])
            for name, sampler in self._samplers.items():
                brains = [brain for brain in self._counted if brain[0] == name]
                ended = [episodes.groups for brain, episodes in result.episodes if brain in brains]
                sampler.update(ended, [*chain(*map(collector.tracker.open_groups, brains))])
            if time.monotonic() - reported > _REPORT_SECONDS:
                reported = time.monotonic()
                logger.info("So far: %s", self._progress() or "no agent of the model")
        self._check_all_played()
        samplers = self._samplers.items()
        return {(name, self._scored[name]): join_rows(s.episodes) for name, s in samplers}

    def add_brains(self, brains: Sequence[Brain]) -> None:
        if not self._slots:
            self._assign_files(brains)
        for brain in brains:
            if brain.key not in self._slots:
                self.brains.append(brain)
                self._slots[brain.key] = PolicySlot(self._add_policy(brain))

    def _assign_files(self, brains: Sequence[Brain]) -> None:
        """Decide from the first turn's brains which behaviours a single file plays."""
        self._first_team = min(brain.team for brain in brains)
        self._scored = behaviors_of(self._candidate, brains, self._files)
        if opponent := self._opponent:
            self._opposing = opponent.run_models | behaviors_of(opponent, brains, self._files)
        present = sorted({brain.name for brain in brains})
        models = self._candidate.run_models | self._scored
        if not (self._options.behavior or models.keys() & present):
            raise UserError(
                f"{self._candidate.source} plays {', '.join(map(repr, self._scored))}, but the "
                f"game has {', '.join(map(repr, present))}. Give the game that it was trained in. "
                + _LATE_CURE
            )

    def _add_policy(self, brain: Brain) -> Policy:
        options, name = self._options, brain.name
        file = self._scored.get(name) or self._candidate.run_models.get(name)
        is_own_team = (brain.team == self._first_team) == self._plays_first_team
        if name in self._opposing and not (file and is_own_team):
            file, self._was_opposed = self._opposing[name], True
        elif name in self._scored:
            self._counted.append(brain.key)
            if name not in self._samplers:
                self._samplers[name] = EpisodeSampler(self._wanted, self._game.seed)
        if not file:
            logger.warning("There is no model for %s, whose agents get actions of 0.", name)
            return IdlePolicy()
        seed = zlib.crc32(f"{self._game.seed} {name} {brain.team}".encode())
        return ExportedPolicy(self._files.open(file, seed, options.deterministic), brain)

    def _is_over(self, seconds: float) -> bool:
        if not (self._slots and all(sampler.is_full for sampler in self._samplers.values())):
            return False
        return not self._absent() or seconds > self._game.late_behavior_wait

    def _absent(self) -> list[str]:
        return sorted(self._scored.keys() - {name for name, _ in self._slots})

    def _progress(self) -> str:
        wanted, samplers = self._wanted, self._samplers.items()
        return ", ".join(f"{s.count} of {wanted} episodes of {name}" for name, s in samplers)

    def _check_all_played(self) -> None:
        if self._opponent and not self._was_opposed:
            raise UserError(
                f"The game has no other team that {self._opponent.source} can play. Give the teams "
                "different Team Ids in Behavior Parameters, or leave out --against."
            )
        if absent := self._absent():
            fault = (
                f"No agent of {', '.join(map(repr, absent))} appeared within "
                f"{self._game.late_behavior_wait:g} s. Check the name, or raise --timeout-wait."
            )
            if not self._samplers:
                raise UserError(fault)
            logger.warning("%s", fault)


def behaviors_of(one: Candidate, brains: Sequence[Brain], files: ModelFiles) -> dict[str, Path]:
    """Return its scored models. A file plays the behaviour of its name, or else all it fits."""
    if one.scored:
        return one.scored
    file = one.source
    stem, names = unquote(file.stem), {brain.name for brain in brains}
    for name in (stem, re.sub("-([0-9]+|best)$", "", stem)):
        if name in names:
            return {name: file}
    policy = files.open(file, seed=0)
    misfits = {brain.name: policy.misfit(brain.spec) for brain in brains}
    if all(misfits.values()):
        reasons = " ".join(f"It cannot play {name!r}: {why}." for name, why in misfits.items())
        raise UserError(f"{file} does not fit the game. {reasons} {_LATE_CURE}")
    return {name: file for name, misfit in misfits.items() if not misfit}
