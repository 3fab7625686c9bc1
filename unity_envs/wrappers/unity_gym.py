"""Presents one behaviour of a Unity game as a Gymnasium environment or vector environment."""

from collections.abc import Iterable
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space, iterate
from mlagents_envs.base_env import ActionTuple, DecisionSteps, TerminalStep

from brainforge.config.errors import UserError
from brainforge.unity_envs.wrappers.unity_env import UnityEnv
from brainforge.unity_envs.wrappers.unity_spaces import Spaces


class UnityVectorEnv(VectorEnv):
    """Treats each agent as one environment, which restarts in the step that ends its episode."""

    def __init__(self, unity: UnityEnv, behavior: str | None = None) -> None:
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP, "render_modes": []}
        self._unity, self._name = unity, _choose_behavior(list(unity.behavior_specs), behavior)
        self.spaces = Spaces(unity.behavior_specs[self._name])
        decisions, _ = self._await_decisions()
        self._ids = sorted(decisions.agent_id.tolist())
        self.num_envs = len(self._ids)
        self.single_observation_space = self.spaces.observation_space
        self.single_action_space = self.spaces.action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._assign_slots(decisions, free=())

    def reset(self, *, seed: Any = None, options: dict | None = None) -> tuple[Any, dict]:
        if options and "reset_mask" in options:
            raise UserError("Unity resets all of its agents at once. Leave reset_mask out.")
        super().reset(seed=seed)
        self._unity.reset(seed)
        decisions, _ = self._await_decisions()
        self._ids = [-1] * self.num_envs
        self._assign_slots(decisions, free=range(self.num_envs))
        return self._observe(decisions)

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict]:
        chosen, slots = self.spaces.actions(actions, self.num_envs), np.argsort(self._rows)
        ordered = ActionTuple(chosen.continuous[slots], chosen.discrete[slots])
        self._unity.set_actions(self._name, ordered)
        self._unity.step()
        decisions, ends = self._await_decisions()
        ended = {slot: ends[id_] for slot, id_ in enumerate(self._ids) if id_ in ends}
        self._assign_slots(decisions, free=ended)

        observations, infos = self._observe(decisions)
        rewards = (decisions.reward + decisions.group_reward)[self._rows].astype(float)
        terminated, truncated = np.zeros((2, self.num_envs), bool)
        final_observations = np.full(self.num_envs, None, object)
        for slot, end in ended.items():
            rewards[slot] = end.reward + end.group_reward
            terminated[slot], truncated[slot] = not end.interrupted, end.interrupted
            final_observations[slot] = self.spaces.observation(end.obs)
        if ended:
            infos |= {"final_obs": final_observations, "_final_obs": terminated | truncated}
            infos |= {"final_info": {}, "_final_info": terminated | truncated}
        return observations, rewards, terminated, truncated, infos

    def close_extras(self, **options: Any) -> None:
        self._unity.close()

    def _await_decisions(self) -> tuple[DecisionSteps, dict[int, TerminalStep]]:
        """Step until this behaviour asks for decisions. Agents of other behaviours stay idle."""
        ends: dict[int, TerminalStep] = {}
        while True:
            decisions, terminals = self._unity.get_steps(self._name)
            ends = dict(terminals) | ends
            if decisions:
                return decisions, ends
            self._unity.step()

    def _assign_slots(self, decisions: DecisionSteps, free: Iterable[int]) -> None:
        """Find each slot's row in `decisions`. A new agent takes the slot of one that left."""
        rows = {id_: row for row, id_ in enumerate(decisions.agent_id.tolist())}
        vacant = [slot for slot in free if self._ids[slot] not in rows]
        for slot, id_ in zip(vacant, sorted(rows.keys() - self._ids), strict=False):
            self._ids[slot] = id_
        if rows.keys() != set(self._ids):
            raise UserError(
                f"A vector environment needs its {self.num_envs} agents to decide together, but "
                f"{self._name!r} now asks for {len(rows)} decisions, not one for each. Give the "
                "agents one Decision Period and Decision Step, or use UnityParallelEnv."
            )
        self._rows = np.array([rows[id_] for id_ in self._ids])

    def _observe(self, decisions: DecisionSteps) -> tuple[Any, dict[str, Any]]:
        infos = {}
        if decisions.action_mask:
            allowed = ~np.concatenate(decisions.action_mask, axis=1)[self._rows]
            infos = {"action_mask": allowed, "_action_mask": np.ones(self.num_envs, bool)}
        return self.spaces.observation([column[self._rows] for column in decisions.obs]), infos


class UnityGymEnv(gymnasium.Env):
    """Presents a behaviour with exactly one agent as a `gymnasium.Env`."""

    def __init__(self, unity: UnityEnv, behavior: str | None = None) -> None:
        self._vector = vector = UnityVectorEnv(unity, behavior)
        if vector.num_envs != 1:
            raise UserError(f"The behaviour has {vector.num_envs} agents. Use UnityVectorEnv.")
        self.observation_space = vector.single_observation_space
        self.action_space = vector.single_action_space
        self._next_start: tuple[Any, dict] | None = None

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, dict]:
        """Start an episode, or return the one that Unity began when the last one ended."""
        super().reset(seed=seed)
        start, self._next_start = self._next_start, None
        return start if start and seed is None else self._unbatch(*self._vector.reset(seed=seed))

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        observations, rewards, terminated, truncated, infos = self._vector.step(action)
        observation, info = self._unbatch(observations, infos)
        self._next_start = None
        if "final_obs" in infos:
            self._next_start, observation, info = (observation, info), infos["final_obs"][0], {}
        return observation, float(rewards[0]), bool(terminated[0]), bool(truncated[0]), info

    def close(self) -> None:
        self._vector.close()

    def _unbatch(self, observations: Any, infos: dict[str, Any]) -> tuple[Any, dict]:
        [observation] = iterate(self._vector.observation_space, observations)
        masks = infos.get("action_mask")
        return observation, {} if masks is None else self._vector.spaces.mask_info(masks[0])


def _choose_behavior(names: list[str], wanted: str | None) -> str:
    fitting = [name for name in names if wanted in (None, name, name.partition("?")[0])]
    if len(fitting) != 1:
        raise UserError(f"Give one of the game's behaviours: {', '.join(map(repr, names))}.")
    return fitting[0]
