"""Keeps NaN and infinity from passing between the game and the policies, in either direction."""

import logging
from collections import defaultdict
from dataclasses import dataclass, field, replace

import numpy as np

from brainforge.config.errors import UserError
from brainforge.unity_envs.steps import Steps

logger = logging.getLogger(__name__)

LARGEST = 1e12
"""A larger number, such as float.MaxValue, counts as infinite, because its square overflows."""
_BAD_NUMBERS = "NaN, infinity or a number beyond ±1e12"

# One accident can hit every agent at once, and must not look like most of the run. So the more
# agents are invalid at one time, the longer the window is.
_FEWEST_EPISODES, _EPISODES_FOR_EACH = 40, 4
_STEPS_FOR_EACH = 10_000  # for games whose episodes never end


class Diverged(UserError):
    """A behaviour's networks give NaN or infinity."""

    def __init__(self, behavior: str) -> None:
        super().__init__(
            f"The networks of {behavior!r} have diverged, and give NaN or infinity. They are not "
            "saved, and the game got no such action. Lower learning_rate or the scale of the "
            "observations and rewards, then go on from the last checkpoint with --resume."
        )
        self.behavior = behavior

    def __reduce__(self) -> tuple:
        return Diverged, (self.behavior,)  # Ray pickles it on its way from a worker.


@dataclass
class _Window:
    """Counts a behaviour's invalid episodes and steps since the last check."""

    episodes: int = 0
    invalid_episodes: int = 0
    steps: int = 0
    invalid_steps: int = 0
    most_at_once: int = 1

    def invalid_share(self) -> float | None:
        """Return the share that was invalid, or None while there are too few to tell."""
        if self.episodes >= max(_FEWEST_EPISODES, _EPISODES_FOR_EACH * self.most_at_once):
            return self.invalid_episodes / self.episodes
        if self.steps >= _STEPS_FOR_EACH * self.most_at_once:
            return self.invalid_steps / self.steps
        return None


@dataclass
class _Incidents:
    sources: set[str] = field(default_factory=set)
    invalid_ids: set[int] = field(default_factory=set)  # of episodes that are under way
    window: _Window = field(default_factory=_Window)


class NanGuard:
    """Marks the steps that hold bad numbers, and stops a run in which most episodes do."""

    def __init__(self) -> None:
        self._incidents: dict[str, _Incidents] = defaultdict(_Incidents)

    def screen(self, steps: Steps) -> tuple[Steps, np.ndarray | None]:
        """Return the steps with zeros for bad numbers, and which rows had any, or else None."""
        columns = [*steps.observations, steps.rewards, steps.group_rewards]
        invalid = None if all(map(_is_surely_finite, columns)) else self._find(steps, columns)
        if steps.brain.name in self._incidents:
            self._check_share(steps, [] if invalid is None else steps.ids[invalid].tolist())
        if invalid is None:
            return steps, None
        *seen, own, shared = [np.where(abs(column) <= LARGEST, column, 0) for column in columns]
        return replace(steps, observations=seen, rewards=own, group_rewards=shared), invalid

    def forget(self, ids: np.ndarray) -> None:
        for incidents in self._incidents.values():
            incidents.invalid_ids.difference_update(ids.tolist())

    def _find(self, steps: Steps, columns: list[np.ndarray]) -> np.ndarray | None:
        names = [f"the sensor {sensor.name!r}" for sensor in steps.brain.spec.observation_specs]
        invalid = np.zeros(len(steps), bool)
        for name, column in zip([*names, "the reward", "the group reward"], columns, strict=True):
            bad = ~(abs(column) <= LARGEST).reshape(len(steps), -1).all(axis=1)
            if bad.any():
                self._report(steps, name, steps.ids[bad][0])
                invalid |= bad
        return invalid if invalid.any() else None

    def _report(self, steps: Steps, source: str, id_: np.int64) -> None:
        sources = self._incidents[steps.brain.name].sources
        if source not in sources:
            sources.add(source)
            logger.warning(  # The id's low bits are Unity's own id.
                f"{steps.brain.name}: agent {id_.astype(np.int32)} has {_BAD_NUMBERS} in {source}. "
                "Such steps are not learned from, and their episodes are not scored. Look for a "
                "division by zero in the game."
            )

    def _check_share(self, steps: Steps, invalid_ids: list[int]) -> None:
        incidents = self._incidents[steps.brain.name]
        incidents.invalid_ids.update(invalid_ids)
        window = incidents.window
        window.most_at_once = max(window.most_at_once, len(incidents.invalid_ids))
        window.steps += len(steps)
        window.invalid_steps += len(invalid_ids)
        if steps.done:
            ended = incidents.invalid_ids.intersection(steps.ids.tolist())
            incidents.invalid_ids -= ended
            window.episodes += len(steps)
            window.invalid_episodes += len(ended)

        if (share := window.invalid_share()) is None:
            return
        incidents.window = _Window()
        if share > 0.5:
            raise UserError(
                f"Most episodes of {steps.brain.name!r} have {_BAD_NUMBERS} in "
                f"{' or '.join(sorted(incidents.sources))}, so little is left to learn from. "
                "Mend that in the game, then go on with --resume."
            )


def check_policy(behavior: str, log_probs: np.ndarray) -> None:
    """Raise `Diverged` for a bad number anywhere in the actor, which shows in the log_probs."""
    if not (_is_surely_finite(log_probs) or np.isfinite(log_probs).all()):
        raise Diverged(behavior)


def _is_surely_finite(column: np.ndarray) -> bool:
    """Test the sum of squares, which is the quickest way, since this runs at every step."""
    return column.dtype == np.uint8 or np.vdot(column, column) < LARGEST**2
