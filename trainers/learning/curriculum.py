"""Keeps the lesson of each environment parameter, and decides when the next one starts."""

import logging
from collections.abc import Mapping
from typing import Any, NamedTuple

from brainforge.config.sections.parameters import CompletionCriteria, Sampler
from brainforge.config.settings import RunSettings
from brainforge.trainers.checkpoints.checkpoint import Checkpoint
from brainforge.trainers.data.episodes import Episodes
from brainforge.trainers.data.returns import ReturnWindow

logger = logging.getLogger(__name__)


class Measures(NamedTuple):
    """A behaviour's values for the measures that do not come from its episodes."""

    progress: float
    elo: float | None


class Curriculum:
    def __init__(self, settings: RunSettings) -> None:
        self._parameters, self._seed = settings.environment_parameters, settings.env_settings.seed
        self.lessons = dict.fromkeys(self._parameters, 0)
        """The number of the lesson that each parameter is in."""
        self._smoothed: dict[str, float] = {}
        self._returns = self._empty_windows()

    @property
    def lesson(self) -> int:
        """One number for the lessons of all parameters, which grows with every change."""
        return sum(self.lessons.values())

    @property
    def has_criteria(self) -> bool:
        return bool(self._returns)

    @property
    def is_in_last_lessons(self) -> bool:
        return all(self.lessons[n] == len(p.curriculum) - 1 for n, p in self._parameters.items())

    def samplers(self) -> dict[str, Sampler]:
        """Return the current values. A sampler without a seed gets one made from the run's."""
        samplers, place = {}, 0
        for name, parameter in self._parameters.items():
            sampler = parameter.curriculum[self.lessons[name]].value
            if sampler.seed == -1:
                seed = (self._seed + place + self.lessons[name]) % 2**31
                sampler = sampler.model_copy(update={"seed": seed})
            samplers[name], place = sampler, place + len(parameter.curriculum)
        return samplers

    def add_episodes(self, behavior: str, episodes: Episodes) -> None:
        """Count the episodes that began in the current lesson."""
        if behavior in self._returns:
            agents, groups = episodes.of_lesson(self.lesson)
            self._returns[behavior].add(agents.rewards, groups.returns)

    def advance(self, measures: Mapping[str, Measures]) -> list[CompletionCriteria]:
        """Start the next lesson of each parameter whose criteria are met, and return those."""
        met = []
        for name, parameter in self._parameters.items():
            lesson, *later = parameter.curriculum[self.lessons[name] :]
            criteria = lesson.completion_criteria
            if not (later and criteria and criteria.behavior in measures):
                continue
            value = self._measure(name, criteria, measures[criteria.behavior])
            if value is not None and value > criteria.threshold:
                self.lessons[name] += 1
                met.append(criteria)
                reason = f"the {criteria.measure} of {criteria.behavior} is {value:.4g}"
                message = "%s starts the lesson %r, because %s, above %g."
                logger.info(message, name, later[0].name, reason, criteria.threshold)
        if met:  # What was scored in one lesson says nothing of the next.
            self._smoothed.clear()
            self._returns = self._empty_windows()
        return met

    def skip_to(self, lessons: Mapping[str, int]) -> None:
        """Move parameters forward to these lessons, or to their last if they have fewer."""
        for name, parameter in self._parameters.items():
            lesson = min(lessons.get(name, 0), len(parameter.curriculum) - 1)
            self.lessons[name] = max(self.lessons[name], lesson)

    def state(self) -> dict[str, Any]:
        return {"lessons": dict(self.lessons)}

    def restore(self, checkpoint: Checkpoint) -> None:
        self.skip_to(checkpoint.state.get("lessons", {}))

    def _empty_windows(self) -> dict[str, ReturnWindow]:
        sizes: dict[str, int] = {}
        lessons = (lesson for each in self._parameters.values() for lesson in each.curriculum[:-1])
        for goal in filter(None, (lesson.completion_criteria for lesson in lessons)):
            sizes[goal.behavior] = max(sizes.get(goal.behavior, 1), goal.min_lesson_length)
        return {behavior: ReturnWindow(size) for behavior, size in sizes.items()}

    def _measure(self, name: str, criteria: CompletionCriteria, measures: Measures) -> float | None:
        returns = self._returns[criteria.behavior]
        if len(returns) < criteria.min_lesson_length:
            return None
        if criteria.measure in Measures._fields:
            return getattr(measures, criteria.measure)
        mean = returns.mean_reward if criteria.measure == "reward" else returns.mean_group_return
        if mean is None or not criteria.signal_smoothing:
            return mean
        # ML-Agents starts from 0, which for negative rewards would end a lesson unearned.
        self._smoothed[name] = 0.25 * self._smoothed.get(name, min(mean, 0.0)) + 0.75 * mean
        return self._smoothed[name]
