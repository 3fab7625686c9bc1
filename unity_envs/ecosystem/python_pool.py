"""Copies of a Gymnasium or PettingZoo environment as a pool, stepped in this process."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from brainforge.config.errors import UserError
from brainforge.config.settings import RunSettings, Sampler
from brainforge.unity_envs.ecosystem.adapters import Adapter
from brainforge.unity_envs.pool import Pool, Turn
from brainforge.unity_envs.steps import PLAYER_SHIFT, Actions, Brain, Steps

logger = logging.getLogger(__name__)


class _Agent(NamedTuple):
    env: Any
    name: Any
    number: int
    brain: Brain
    adapter: Adapter


class _Entry(NamedTuple):
    agent: _Agent
    observations: list[np.ndarray]
    allowed: np.ndarray
    reward: float
    interrupted: bool


class PythonPool(Pool):
    """`make` returns a new `gymnasium.Env` or `pettingzoo.ParallelEnv` at each call."""

    def __init__(self, settings: RunSettings, make: Callable[[], Any]) -> None:
        self._agents: dict[tuple[int, Any], _Agent] = {}
        self._brains: dict[str, Brain] = {}
        self._entries: dict[tuple[bool, Brain], list[_Entry]] = defaultdict(list)
        self._actions: dict[int, dict[Any, Any]] = defaultdict(dict)
        self._seed, self._round, self._wants_reset = settings.env_settings.seed, -1, True
        with ExitStack() as opened:
            made: list[Any] = []
            for _ in range(settings.env_settings.num_envs):
                made.append(_checked(make(), made))
                opened.callback(made[-1].close)
            self._envs = [_Solo(env) if isinstance(env, gymnasium.Env) else env for env in made]
            self._opened = opened.pop_all()

    def set_parameters(self, samplers: Mapping[str, Sampler]) -> None:
        if samplers and self._round < 0:
            logger.warning("Only Unity games read environment_parameters: they have no effect.")

    def reset(self) -> None:
        self._wants_reset = True

    def wait(self) -> Turn:
        turn = Turn()
        self._entries.clear()
        if self._wants_reset:
            turn.abandoned = [self._round] if self._round >= 0 else []
            self._round, self._wants_reset = self._round + 1, False
            for index, env in enumerate(self._envs):
                self._begin(env, None if self._round else (self._seed + index) % 2**31)
        else:
            for env in self._envs:
                self._step(env, self._actions[id(env)], turn)
        self._actions.clear()
        turn.steps = [self._as_steps(*key, entries) for key, entries in self._entries.items()]
        turn.steps.sort(key=lambda steps: not steps.done)
        return turn

    def reply(self, actions: Mapping[Brain, Actions]) -> None:
        for brain, chosen in actions.items():
            for (agent, *_), *row in zip(self._entries[False, brain], *chosen, strict=True):
                self._actions[id(agent.env)][agent.name] = agent.adapter.action(*row)

    def close(self) -> None:
        self._opened.close()

    def _begin(self, env: Any, seed: int | None) -> None:
        observations, infos = env.reset(seed=seed)
        if not env.agents:
            raise UserError(f"{env} has no agents after a reset. Have reset() fill `agents`.")
        for name in env.agents:
            self._note(self._agent(env, name), observations[name], infos.get(name, {}))

    def _step(self, env: Any, actions: dict[Any, Any], turn: Turn) -> None:
        acted = list(actions)
        observations, rewards, terminated, truncated, infos = env.step(actions)
        living = dict.fromkeys(env.agents)
        for name in {**dict.fromkeys(acted), **living}:
            agent = self._agent(env, name)
            done = bool(terminated.get(name) or truncated.get(name))
            if done or name in living:
                interrupted = done and not terminated.get(name)
                reward, info = rewards.get(name, 0.0), infos.get(name, {})
                self._note(agent, observations[name], info, reward, done, interrupted)
            else:
                turn.vanished.append(self._round << PLAYER_SHIFT | agent.number)
        if not living:
            self._begin(env, None)

    def _note(
        self,
        agent: _Agent,
        observation: Any,
        info: Mapping[str, Any],
        reward: float = 0.0,
        done: bool = False,
        interrupted: bool = False,
    ) -> None:
        seen, allowed = agent.adapter.observe(observation), agent.adapter.allowed(observation, info)
        self._entries[done, agent.brain].append(_Entry(agent, seen, allowed, reward, interrupted))

    def _agent(self, env: Any, name: Any) -> _Agent:
        if (key := (id(env), name)) not in self._agents:
            adapter = Adapter(str(name), env.observation_space(name), env.action_space(name))
            brain = self._brain(str(name), adapter)
            self._agents[key] = _Agent(env, name, len(self._agents), brain, adapter)
        return self._agents[key]

    def _brain(self, name: str, adapter: Adapter) -> Brain:
        """`walker_0` and `walker_1` share the behaviour `walker`, unless their spaces differ."""
        for behavior in (re.sub(r"_\d+$|^\d+$", "", name) or "agent", name):
            own = Brain(behavior, 0, adapter.spec, package_version="")
            if (brain := self._brains.setdefault(behavior, own)).is_shaped_like(own):
                return brain
        raise UserError(f"Agents named {name!r} differ in their spaces. Give each kind a name.")

    def _as_steps(self, done: bool, brain: Brain, entries: list[_Entry]) -> Steps:
        agents, observations, allowed, rewards, interrupted = zip(*entries, strict=True)
        return Steps(
            brain,
            done,
            ids=np.array([self._round << PLAYER_SHIFT | a.number for a in agents], np.int64),
            observations=[np.array(column) for column in zip(*observations, strict=True)],
            allowed=np.array(allowed),
            rewards=np.array(rewards, np.float32).reshape(len(entries)),
            interrupted=np.array(interrupted),
            group_ids=np.zeros(len(entries), np.int64),
            group_rewards=np.zeros(len(entries), np.float32),
        )


def _checked(env: Any, earlier: Sequence[Any]) -> Any:
    is_parallel = callable(getattr(env, "action_space", None)) and not hasattr(env, "agent_iter")
    if not (isinstance(env, gymnasium.Env) or is_parallel):
        raise UserError(
            f"{type(env).__name__} is neither a Gymnasium environment nor a PettingZoo parallel "
            "one. Give a single gymnasium.Env, or PettingZoo's parallel_env in place of its env."
        )
    if any(env is other for other in earlier):
        raise UserError(
            "num_envs asks for several copies, but there is one environment. Give a function "
            "that makes a new one at each call."
        )
    return env


class _Solo:
    """A Gymnasium environment as a parallel one whose only agent bears its id."""

    def __init__(self, env: gymnasium.Env) -> None:
        self._env = env
        self._name = env.spec.id if env.spec else type(env.unwrapped).__name__
        self.agents: list[str] = []

    def observation_space(self, name: str) -> gymnasium.Space:
        return self._env.observation_space

    def action_space(self, name: str) -> gymnasium.Space:
        return self._env.action_space

    def reset(self, seed: int | None) -> list[dict[str, Any]]:
        self.agents = [self._name]
        return [{self._name: part} for part in self._env.reset(seed=seed)]

    def step(self, actions: Mapping[str, Any]) -> list[dict[str, Any]]:
        _, _, terminated, truncated, _ = outcome = self._env.step(actions[self._name])
        if terminated or truncated:
            self.agents = []
        return [{self._name: part} for part in outcome]
