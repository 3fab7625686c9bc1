"""Which lesson each environment parameter is in, and when the next one starts."""

import logging
from collections import deque
from collections.abc import Mapping
from statistics import fmean
from typing import NamedTuple

from brainforge.config.settings import CompletionCriteria, RunSettings, Sampler

logger = logging.getLogger(__name__)


class Standing(NamedTuple):
    """How far a behaviour has come."""

    progress: float
    elo: float | None


class Change(NamedTuple):
    needs_reset: bool


class Curriculum:
    def __init__(self, settings: RunSettings, lessons: dict[str, int]) -> None:
        """`lessons` holds each parameter's lesson number, and is kept up to date."""
        self._parameters, self._seed = settings.environment_parameters, settings.env_settings.seed
        self._smoothed: dict[str, float] = {}
        self.lessons = lessons
        lengths: dict[str, int] = {}
        for parameter in self._parameters.values():
            for criteria in filter(
                None, (x.completion_criteria for x in parameter.curriculum[:-1])
            ):
                longest = lengths.get(criteria.behavior, 1)
                lengths[criteria.behavior] = max(longest, criteria.min_lesson_length)
        self._returns = {
            (behavior, measure): deque[float](maxlen=length)
            for behavior, length in lengths.items()
            for measure in ("reward", "group_reward")
        }

    @property
    def has_criteria(self) -> bool:
        return bool(self._returns)

    @property
    def is_in_last_lessons(self) -> bool:
        return all(self.lessons[n] == len(p.curriculum) - 1 for n, p in self._parameters.items())

    def samplers(self) -> dict[str, Sampler]:
        """The present values. Those without a seed get the run's plus their place among all."""
        samplers, place = {}, 0
        for name, parameter in self._parameters.items():
            sampler = parameter.curriculum[self.lessons[name]].value
            if sampler.seed == -1:
                seed = (self._seed + place + self.lessons[name]) % 2**31
                sampler = sampler.model_copy(update={"seed": seed})
            samplers[name], place = sampler, place + len(parameter.curriculum)
        return samplers

    def note_episodes(
        self, behavior: str, rewards: list[float], group_returns: list[float]
    ) -> None:
        if (behavior, "reward") in self._returns:
            self._returns[behavior, "reward"].extend(rewards)
            self._returns[behavior, "group_reward"].extend(group_returns)

    def advance(self, standings: Mapping[str, Standing]) -> Change | None:
        """Moves on each parameter whose lesson is complete, and tells whether any was."""
        resets = []
        for name, parameter in self._parameters.items():
            lesson, *later = parameter.curriculum[self.lessons[name] :]
            criteria = lesson.completion_criteria
            if not (later and criteria and criteria.behavior in standings):
                continue
            value = self._measure(name, criteria, standings[criteria.behavior])
            if value is not None and value > criteria.threshold:
                self.lessons[name] += 1
                resets.append(criteria.require_reset)
                logger.info(
                    "%s starts the lesson %r, because the %s of %s is %.4g, above %g.",
                    *(name, later[0].name, criteria.measure, criteria.behavior),
                    *(value, criteria.threshold),
                )
        if not resets:
            return None
        # What was scored in one lesson says nothing of the next.
        self._smoothed.clear()
        for returns in self._returns.values():
            returns.clear()
        return Change(any(resets))

    def _measure(self, name: str, criteria: CompletionCriteria, standing: Standing) -> float | None:
        if len(self._returns[criteria.behavior, "reward"]) < criteria.min_lesson_length:
            return None
        if criteria.measure in Standing._fields:
            return getattr(standing, criteria.measure)
        if not (returns := self._returns[criteria.behavior, criteria.measure]):
            return None
        if not criteria.signal_smoothing:
            return fmean(returns)
        # ML-Agents starts from 0, which for negative rewards would end a lesson unearned.
        mean = fmean(returns)
        self._smoothed[name] = 0.25 * self._smoothed.get(name, min(mean, 0.0)) + 0.75 * mean
        return self._smoothed[name]
