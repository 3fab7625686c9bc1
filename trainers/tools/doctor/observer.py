"""Gathers the figures of one behaviour while it plays."""

from typing import Any

import numpy as np
from mlagents_envs.base_env import ObservationSpec, ObservationType

from brainforge.trainers.data.agent_table import AgentTable
from brainforge.trainers.data.episodes import AgentEpisodes
from brainforge.unity_envs.steps import Brain, Steps, as_floats

_SENSOR_KINDS = {1: "vector", 2: "entities", 3: "picture"}


class Observer:
    def __init__(self, brain: Brain) -> None:
        self._spec = brain.spec
        self._sensors = [_SensorRange(spec) for spec in brain.spec.observation_specs]
        self._agents = AgentTable(has_acted=False)
        self._rewards: list[float] = []  # of each step, with the group's
        self._episodes: dict[str, list[float]] = {"reward": [], "group": [], "length": []}
        self._decisions = self._interrupted = 0
        self._has_masks = self.has_reward = False

    @property
    def has_episode(self) -> bool:
        return bool(self._episodes["length"])

    def add_steps(self, steps: Steps) -> None:
        for sensor, column in zip(self._sensors, steps.observations, strict=True):
            sensor.add(column)
        # A step's reward is what followed an action, so an episode's first decision has none.
        indices = self._agents.indices(steps.ids)
        acted = self._agents["has_acted"][indices]
        self._agents["has_acted"][indices] = not steps.done
        own, shared = steps.rewards[acted], steps.group_rewards[acted]
        with np.errstate(invalid="ignore"):
            self._rewards += (own.astype(float) + shared).tolist()
        self.has_reward |= bool(own.any() or shared.any())
        if steps.done:
            self._interrupted += int(steps.interrupted[acted].sum())
        else:
            self._decisions += len(steps)
            self._has_masks |= not steps.allowed.all()

    def add_episodes(self, episodes: AgentEpisodes) -> None:
        self._episodes["reward"] += episodes.rewards.tolist()
        self._episodes["group"] += episodes.group_rewards.tolist()
        self._episodes["length"] += episodes.lengths.tolist()

    def summary(self, seconds: float) -> dict[str, Any]:
        size, branches = self._spec.action_spec
        rewards = np.array(self._rewards)
        return {
            "sensors": [sensor.summary() for sensor in self._sensors],
            "actions": {"continuous": size, "branches": list(branches), "masked": self._has_masks},
            "steps": self._decisions,
            "steps_per_second": round(self._decisions / seconds),
            "step_reward": _spread(self._rewards),
            "rewarded_share": _rounded(np.count_nonzero(rewards) / max(1, len(rewards))),
            "non_finite_rewards": int((~np.isfinite(rewards)).sum()),
            "episodes": len(self._episodes["length"]),
            "interrupted_episodes": self._interrupted,
            "episode_length": _spread(self._episodes["length"]),
            "episode_reward": _spread(self._episodes["reward"]),
            "episode_group_reward": _spread(self._episodes["group"]),
        }


class _SensorRange:
    """Keeps the lowest and highest value of each of a sensor's numbers."""

    def __init__(self, spec: ObservationSpec) -> None:
        self._spec = spec
        self._low, self._high = (np.full(spec.shape, np.nan, np.float32) for _ in range(2))
        self._non_finite = np.zeros(spec.shape, bool)

    def add(self, column: np.ndarray) -> None:
        if column.dtype != np.uint8 and not (finite := np.isfinite(column)).all():
            self._non_finite |= ~finite.all(axis=0)
            column = np.where(finite, column, np.nan)
        self._low = np.fmin(self._low, as_floats(np.fmin.reduce(column)))  # fmin ignores NaN.
        self._high = np.fmax(self._high, as_floats(np.fmax.reduce(column)))

    def summary(self) -> dict[str, Any]:
        spec, known = self._spec, ~np.isnan(self._low)
        is_constant, is_vector = self._low == self._high, len(spec.shape) == 1
        is_goal = spec.observation_type == ObservationType.GOAL_SIGNAL
        return {
            "name": spec.name,
            "kind": "goal" if is_goal else _SENSOR_KINDS.get(len(spec.shape), "other"),
            "shape": list(spec.shape),
            "min": _rounded(self._low[known].min()) if known.any() else None,
            "max": _rounded(self._high[known].max()) if known.any() else None,
            "constant": bool(is_constant.size and is_constant.all()),
            "constant_indices": np.flatnonzero(is_constant).tolist() if is_vector else [],
            "non_finite": bool(self._non_finite.any()),
            "non_finite_indices": np.flatnonzero(self._non_finite).tolist() if is_vector else [],
        }


def _spread(values: list[float]) -> dict[str, float] | None:
    finite = np.array(values)[np.isfinite(values)]
    if not finite.size:
        return None
    figures = {"mean": finite.mean(), "std": finite.std(), "min": finite.min(), "max": finite.max()}
    return {name: _rounded(figure) for name, figure in figures.items()}


def _rounded(number: Any) -> float:
    return float(f"{number:.6g}")
