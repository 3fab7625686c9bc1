"""Keeps bad numbers from passing between the game and the policies, in either direction."""

import logging
from collections import defaultdict
from dataclasses import dataclass, field, replace

import numpy as np

from brainforge.config.errors import UserError
from brainforge.unity_envs.steps import PLAYER_SHIFT, Steps

logger = logging.getLogger(__name__)

LARGEST = 1e12
"""Beyond it, as with float.MaxValue, squares and their sums overflow: it is as bad as infinity."""
_BAD_NUMBERS = "NaN, infinity or a number beyond ±1e12"

# One accident can spoil every agent at once, and must not look like most of the run. So the more
# agents are spoiled at one time, the longer the stretch that is judged.
_FEWEST_EPISODES, _EPISODES_FOR_EACH = 40, 4
_ENTRIES_FOR_EACH = 10_000  # for games whose episodes never end


class Diverged(UserError):
    """A behaviour's weights are past use."""

    def __init__(self, behavior: str) -> None:
        super().__init__(
            f"The networks of {behavior!r} have diverged, and give NaN or infinity. They are not "
            "saved, and the game got no such action. Lower learning_rate or the scale of the "
            "observations and rewards, then go on from the last checkpoint with --resume."
        )
        self.behavior = behavior

    def __reduce__(self) -> tuple:
        return Diverged, (self.behavior,)  # as it travels from a collector on a cluster


@dataclass
class _Stretch:
    """The part of a behaviour's run that will be judged next."""

    episodes: int = 0
    spoiled_episodes: int = 0
    entries: int = 0
    spoiled_entries: int = 0
    most_at_once: int = 1

    def spoiled_share(self) -> float | None:
        """None while it is too short to tell."""
        if self.episodes >= max(_FEWEST_EPISODES, _EPISODES_FOR_EACH * self.most_at_once):
            return self.spoiled_episodes / self.episodes
        if self.entries >= _ENTRIES_FOR_EACH * self.most_at_once:
            return self.spoiled_entries / self.entries
        return None


@dataclass
class _Record:
    culprits: set[str] = field(default_factory=set)
    spoiled_ids: set[int] = field(default_factory=set)  # of episodes that are under way
    stretch: _Stretch = field(default_factory=_Stretch)


class NanGuard:
    def __init__(self) -> None:
        self._records: dict[str, _Record] = defaultdict(_Record)

    def screen(self, steps: Steps) -> tuple[Steps, np.ndarray | None]:
        """The steps with zeros for bad observations, and which rows had bad numbers, if any did."""
        columns = [*steps.observations, steps.rewards, steps.group_rewards]
        spoiled = None if all(map(_is_surely_sound, columns)) else self._find(steps, columns)
        if steps.brain.name in self._records:
            self._judge(steps, [] if spoiled is None else steps.ids[spoiled].tolist())
        if spoiled is None:
            return steps, None
        cleaned = [np.where(abs(column) <= LARGEST, column, 0) for column in steps.observations]
        return replace(steps, observations=cleaned), spoiled

    def abandon(self, round_: int) -> None:
        for record in self._records.values():
            record.spoiled_ids = {i for i in record.spoiled_ids if i >> PLAYER_SHIFT != round_}

    def forget(self, ids: list[int]) -> None:
        for record in self._records.values():
            record.spoiled_ids.difference_update(ids)

    def _find(self, steps: Steps, columns: list[np.ndarray]) -> np.ndarray | None:
        names = [f"the sensor {sensor.name!r}" for sensor in steps.brain.spec.observation_specs]
        spoiled = np.zeros(len(steps), bool)
        for name, column in zip([*names, "the reward", "the group reward"], columns, strict=True):
            bad = ~(abs(column) <= LARGEST).reshape(len(steps), -1).all(axis=1)
            if bad.any():
                self._report(steps, name, steps.ids[bad][0])
                spoiled |= bad
        return spoiled if spoiled.any() else None

    def _report(self, steps: Steps, culprit: str, id_: np.int64) -> None:
        culprits = self._records[steps.brain.name].culprits
        if culprit not in culprits:
            culprits.add(culprit)
            logger.warning(
                "%s: agent %d has %s in %s. Such steps are not learned from, and their episodes "
                "are not scored. Look for a division by zero in the game.",
                *(steps.brain.name, id_.astype(np.int32), _BAD_NUMBERS, culprit),  # Unity's own id
            )

    def _judge(self, steps: Steps, spoiled_ids: list[int]) -> None:
        record = self._records[steps.brain.name]
        record.spoiled_ids.update(spoiled_ids)
        stretch = record.stretch
        stretch.most_at_once = max(stretch.most_at_once, len(record.spoiled_ids))
        stretch.entries += len(steps)
        stretch.spoiled_entries += len(spoiled_ids)
        if steps.done:
            ended = record.spoiled_ids.intersection(steps.ids.tolist())
            record.spoiled_ids -= ended
            stretch.episodes += len(steps)
            stretch.spoiled_episodes += len(ended)

        if (share := stretch.spoiled_share()) is None:
            return
        record.stretch = _Stretch()
        if share > 0.5:
            raise UserError(
                f"Most episodes of {steps.brain.name!r} have {_BAD_NUMBERS} in "
                f"{' or '.join(sorted(record.culprits))}, so little is left to learn from. "
                "Mend that in the game, then go on with --resume."
            )


def check_policy(behavior: str, log_probs: np.ndarray) -> None:
    """A bad number anywhere on the way to an action, discrete ones too, shows in its chance."""
    if not (_is_surely_sound(log_probs) or np.isfinite(log_probs).all()):
        raise Diverged(behavior)


def _is_surely_sound(column: np.ndarray) -> bool:
    """The sum of squares is the quickest test there is, and this runs at every step."""
    return column.dtype == np.uint8 or np.vdot(column, column) < LARGEST**2
