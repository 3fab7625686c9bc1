"""Presents a whole Unity game as a PettingZoo parallel environment."""

from collections import Counter
from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space
from mlagents_envs.base_env import DecisionStep
from pettingzoo import ParallelEnv

from brainforge.unity_envs.wrappers.unity_env import UnityEnv
from brainforge.unity_envs.wrappers.unity_spaces import Spaces

_Key = tuple[str, int]  # a behaviour, and an agent's id


class _StepResult(NamedTuple):
    observation: Any
    info: dict[str, Any]
    reward: float = 0.0
    terminated: bool = False
    truncated: bool = False


class UnityParallelEnv(ParallelEnv):
    """Lets each agent play one episode between resets. Agents that Unity adds later join in."""

    def __init__(self, unity: UnityEnv) -> None:
        self.metadata = {"name": "unity", "render_modes": []}
        self.render_mode = None
        self._unity = unity
        self.possible_agents: list[str] = []
        self._spaces: dict[str, Spaces] = {}
        self._latest: dict[str, _StepResult] = {}
        self._begin()

    def observation_space(self, agent: str) -> Space:
        return self._spaces[agent].observation_space

    def action_space(self, agent: str) -> Space:
        return self._spaces[agent].action_space

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        self._unity.reset(seed)
        return _by_field(self._begin(), "observation", "info")

    def step(self, actions: Mapping[str, Any]) -> Any:
        for name, (behavior, id_) in self._living.items():
            if name in actions and self._latest[name].info["is_deciding"]:
                action = self._spaces[name].actions(actions[name], 1)
                self._unity.set_action_for_agent(behavior, id_, action)
        self._unity.step()
        steps = {name: self._unity.get_steps(name) for name in self._unity.behavior_specs}

        results = {}
        for name, (behavior, id_) in list(self._living.items()):
            decisions, terminals = steps[behavior]
            if id_ in terminals.agent_id_to_index:
                end = terminals[id_]
                seen, cut = self._spaces[name].observation(end.obs), bool(end.interrupted)
                reward = float(end.reward + end.group_reward)
                info = {"is_deciding": False}
                results[name] = _StepResult(seen, info, reward, terminated=not cut, truncated=cut)
                del self._living[name]
            elif id_ in decisions.agent_id_to_index:
                results[name] = self._decision_result(name, decisions[id_])
            else:
                seen = deepcopy(self._latest[name].observation)
                results[name] = _StepResult(seen, info={"is_deciding": False})
        if self._living:
            results |= self._add_new_agents()
        self.agents, self._latest = list(self._living), results
        return _by_field(results, "observation", "reward", "terminated", "truncated", "info")

    def close(self) -> None:
        self._unity.close()

    def _begin(self) -> dict[str, _StepResult]:
        self._living: dict[str, _Key] = {}
        self._known: set[_Key] = set()
        self._counts: Counter[str] = Counter()
        self._latest = dict(self._add_new_agents())
        self.agents = list(self._living)
        return self._latest

    def _add_new_agents(self) -> Iterator[tuple[str, _StepResult]]:
        for behavior, spec in sorted(self._unity.behavior_specs.items()):
            decisions, _ = self._unity.get_steps(behavior)
            stem = behavior.removesuffix("?team=0").replace("?team=", "_team")
            for id_ in sorted(decisions.agent_id.tolist()):
                if (behavior, id_) in self._known:
                    continue
                name = f"{stem}_{self._counts[stem]}"
                self._counts[stem] += 1
                self._known.add((behavior, id_))
                self._living[name] = behavior, id_
                if name not in self._spaces:
                    self._spaces[name] = Spaces(spec)
                    self.possible_agents.append(name)
                # The reward that comes with a first decision was earned by no action.
                yield name, self._decision_result(name, decisions[id_])._replace(reward=0.0)

    def _decision_result(self, name: str, step: DecisionStep) -> _StepResult:
        spaces, reward = self._spaces[name], float(step.reward + step.group_reward)
        allowed = step.action_mask and ~np.concatenate(step.action_mask)
        info = {"is_deciding": True} | ({} if allowed is None else spaces.mask_info(allowed))
        return _StepResult(spaces.observation(step.obs), info, reward)


def _by_field(results: Mapping[str, _StepResult], *fields: str) -> Any:
    """Return a tuple with one dict for each field, keyed by agent."""
    return tuple({name: getattr(each, f) for name, each in results.items()} for f in fields)
