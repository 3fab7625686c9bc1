"""Keeps freak values out of the updates, and stops a run whose gradients keep overflowing."""

import logging
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from brainforge.config.errors import UserError
from brainforge.trainers.checkpoints.checkpoint import Checkpoint
from brainforge.trainers.data.experience import Experience
from brainforge.trainers.data.outliers import OutlierLimit
from brainforge.trainers.optimization.optimizer import SKIPPED
from brainforge.unity_envs.steps import Brain

logger = logging.getLogger(__name__)

_STEPS_TO_JUDGE = 100  # gradient steps


class UpdateGuard:
    """Goes around each update of one behaviour: `clip` before it, and `count_skipped` after it."""

    def __init__(self, brain: Brain, variables: Sequence[keras.Variable]) -> None:
        self._name = brain.name
        sensors = [f"the sensor {sensor.name!r}" for sensor in brain.spec.observation_specs]
        self._sources = [*sensors, "the reward", "the group reward"]
        self._limits = [OutlierLimit() for _ in self._sources]
        self._reported: set[int] = set()
        self._skip_counters = [v for v in variables if v.name.startswith(SKIPPED)]
        self._step_counters = [v for v in variables if v.name == "iteration"]
        self._skipped = self._count_skipped()
        self._window: tuple[int, int] | None = None  # skipped and taken steps at its start

    def clip(self, block: Experience) -> Experience:
        """Return the block with its outliers clipped. The game's scores keep the true values."""
        own = block.rewards - block.group_rewards
        # One accident can show in a sensor for many turns, so there a whole block is one event.
        seen = [self._clip(index, column) for index, column in enumerate(block.inputs.observations)]
        rewards = self._clip(len(seen), own, block.turns)
        shared = self._clip(len(seen) + 1, block.group_rewards, block.turns)
        if rewards is not own or shared is not block.group_rewards:
            block = block._replace(rewards=rewards + shared, group_rewards=shared)
        return block._replace(inputs=block.inputs._replace(observations=tuple(seen)))

    def count_skipped(self) -> int:
        """Return how many gradient steps the last update skipped, or raise if most keep failing."""
        before, self._skipped = self._skipped, self._count_skipped()
        if self._skipped == before:
            return 0
        taken = max(int(counter.numpy()) for counter in self._step_counters)
        if not self._window:
            message = "%s: a gradient overflowed, so its step was skipped. %s"
            logger.warning(message, self._name, self._advice())
            self._window = before, taken
        skipped_since, taken_since = self._skipped - self._window[0], taken - self._window[1]
        if skipped_since + taken_since >= _STEPS_TO_JUDGE:
            if 2 * skipped_since >= taken_since:
                raise UserError(
                    f"The gradients of {self._name!r} keep overflowing, so it cannot learn. "
                    f"{self._advice()} Then go on with --resume, or start anew."
                )
            self._window = self._skipped, taken
        return self._skipped - before

    def state(self) -> dict[str, Any]:
        return {"largest_values": [limit.largest for limit in self._limits]}

    def restore(self, checkpoint: Checkpoint) -> None:
        saved = checkpoint.state.get("largest_values", [])
        for limit, largest in zip(self._limits, saved, strict=False):
            limit.largest = largest

    def _clip(self, source: int, values: np.ndarray, events: Any = None) -> np.ndarray:
        if values.dtype == np.uint8:
            return values
        clipped = self._limits[source].clip(values, events)
        if clipped is not values and source not in self._reported:
            peak = values.flat[abs(values - clipped).argmax()]
            if abs(peak) > 10 * abs(clipped[values != clipped]).min():
                self._reported.add(source)
                logger.warning(
                    f"{self._name}: {self._sources[source]} reached {peak:.3g}, far beyond its "
                    "usual size. Learning takes a smaller value in its place, unless such values "
                    "keep coming. If it is a fault, look for it in the game."
                )
        return clipped

    def _count_skipped(self) -> int:
        return sum(int(counter.numpy()) for counter in self._skip_counters)

    def _advice(self) -> str:
        sizes = (limit.largest for limit in self._limits)
        largest, source = max(zip(sizes, self._sources, strict=True))
        if largest < 1000:
            return "Lower learning_rate, or set max_grad_norm."
        cure = ", or set normalize: true" if "sensor" in source else ""
        cause = f"The likely cause is {source}, which reaches {largest:.3g}"
        return f"{cause}. Scale it to about -1 to 1{cure}."
