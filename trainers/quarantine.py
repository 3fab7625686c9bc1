"""Keeps NaN and infinity that come from the game away from policies and from learning."""

import logging
from collections import defaultdict
from dataclasses import dataclass, field, replace

import numpy as np

from brainforge.config.errors import UserError
from brainforge.unity_envs.steps import PLAYER_SHIFT, Steps

logger = logging.getLogger(__name__)

_EPISODES_TO_JUDGE = 40
_ENTRIES_TO_JUDGE = 10_000  # for games whose episodes never end


@dataclass
class _Record:
    """One behaviour's recent past."""

    culprits: set[str] = field(default_factory=set)
    spoiled_ids: set[int] = field(default_factory=set)
    episodes: list[bool] = field(default_factory=list)
    entries: int = 0
    spoiled_entries: int = 0


class Quarantine:
    def __init__(self) -> None:
        self._records: dict[str, _Record] = defaultdict(_Record)

    def screen(self, steps: Steps) -> tuple[Steps, np.ndarray | None]:
        """The steps with zeros in place of bad numbers, and which rows had any, if some did."""
        columns = [*steps.observations, steps.rewards, steps.group_rewards]
        if all(column.dtype == np.uint8 or np.isfinite(column).all() for column in columns):
            if steps.brain.name in self._records:
                self._judge(steps, np.zeros(len(steps), bool))
            return steps, None

        names = [f"the sensor {sensor.name!r}" for sensor in steps.brain.spec.observation_specs]
        spoiled = np.zeros(len(steps), bool)
        for name, column in zip([*names, "the reward", "the group reward"], columns, strict=True):
            bad = ~np.isfinite(column).reshape(len(steps), -1).all(axis=1)
            if bad.any():
                self._report(steps, name, int(steps.ids[bad][0]))
                spoiled |= bad
        self._judge(steps, spoiled)
        cleaned = [np.nan_to_num(column, posinf=0, neginf=0) for column in steps.observations]
        return replace(steps, observations=cleaned), spoiled

    def _report(self, steps: Steps, culprit: str, id_: int) -> None:
        culprits = self._records[steps.brain.name].culprits
        if culprit not in culprits:
            culprits.add(culprit)
            logger.warning(
                "%s: agent %d has NaN or infinity in %s. Such steps are not learned from, and "
                "their episodes are not scored. Look for a division by zero in the game.",
                *(steps.brain.name, id_ % (1 << PLAYER_SHIFT), culprit),
            )

    def _judge(self, steps: Steps, spoiled: np.ndarray) -> None:
        record = self._records[steps.brain.name]
        record.spoiled_ids.update(steps.ids[spoiled].tolist())
        record.entries += len(steps)
        record.spoiled_entries += int(spoiled.sum())
        if steps.done:
            record.episodes += [id_ in record.spoiled_ids for id_ in steps.ids.tolist()]
            record.spoiled_ids.difference_update(steps.ids.tolist())

        share = 0.0
        if len(record.episodes) >= _EPISODES_TO_JUDGE:
            share, record.episodes = float(np.mean(record.episodes)), []
        elif record.entries >= _ENTRIES_TO_JUDGE:
            share = record.spoiled_entries / record.entries
            record.entries = record.spoiled_entries = 0
        if share > 0.5:
            raise UserError(
                f"Most episodes of {steps.brain.name!r} have NaN or infinity in "
                f"{' or '.join(sorted(record.culprits))}, so little is left to learn from. "
                "Mend that in the game, then go on with --resume."
            )
