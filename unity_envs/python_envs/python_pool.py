"""Steps copies of a Gymnasium or PettingZoo environment as a pool, in this process."""

import itertools
import logging
import re
import traceback
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np
import yaml

from brainforge.config.errors import UserError
from brainforge.config.plugins import allow_imports_from_working_folder
from brainforge.config.sections.parameters import Sampler
from brainforge.config.settings import RunSettings
from brainforge.unity_envs.pool import Pool, Rounds, Turn
from brainforge.unity_envs.python_envs.adapters import SpaceAdapter
from brainforge.unity_envs.steps import PLAYER_SHIFT, Actions, Brain, Steps

logger = logging.getLogger(__name__)


def find_env_factory(gym: str | Callable[..., Any], arguments: Sequence[str]) -> Callable[[], Any]:
    """Return a function that makes `gym` with the KEY=VALUE `arguments`. An id is tried once."""
    try:
        keywords = dict(map(_read_argument, arguments))
        if callable(gym):
            return partial(gym, **keywords)
        if ":" in gym:
            allow_imports_from_working_folder()
        make = partial(gymnasium.make, gym, **keywords)
        make().close()
    except (gymnasium.error.Error, ImportError, TypeError, ValueError, yaml.YAMLError) as error:
        cure = "Check --gym and --env-args. If a module must register it first, write MODULE:ID."
        if line := _failing_line(error):
            cure = f"Its own code fails, at {line}."
        cause = str(error).rstrip(".")
        raise UserError(f"Gymnasium cannot make {gym!r}: {cause}. {cure}") from error
    return make


def _failing_line(error: BaseException) -> str | None:
    """Return where the module or the constructor of a user's environment raised `error`."""
    error = error.__context__ or error  # Gymnasium raises some anew.
    library = str(Path(gymnasium.__file__).parent)
    for frame in traceback.extract_tb(error.__traceback__):
        if frame.name in ("<module>", "__init__") and not frame.filename.startswith(library):
            return f"{frame.filename}, line {frame.lineno}"
    return None


def _read_argument(argument: str) -> tuple[str, Any]:
    key, equals, text = argument.partition("=")
    if not equals:
        raise ValueError(f"{argument!r} is not KEY=VALUE")
    for number in (int, float):  # YAML would take 1e-3 for text.
        with suppress(ValueError):
            return key, number(text)
    return key, yaml.safe_load(text)


class _Agent(NamedTuple):
    env: Any
    name: Any
    number: int
    brain: Brain
    adapter: SpaceAdapter

    def step(self, observations: Mapping[Any, Any], infos: Mapping[Any, Any]) -> "_AgentStep":
        seen, info = observations[self.name], infos.get(self.name, {})
        return _AgentStep(self, self.adapter.observe(seen), self.adapter.allowed(seen, info))


class _AgentStep(NamedTuple):
    agent: _Agent
    observations: list[np.ndarray]
    allowed: np.ndarray
    reward: float = 0.0
    interrupted: bool = False


class PythonPool(Pool):
    """Steps the copies that `make` returns, each a new `gymnasium.Env` or `ParallelEnv`."""

    def __init__(
        self, settings: RunSettings, make: Callable[[], Any], first_round: int = 0
    ) -> None:
        self._make = make
        self._agents: dict[tuple[int, Any], _Agent] = {}
        self._brains: dict[str, Brain] = {}
        self._entries: dict[tuple[bool, Brain], list[_AgentStep]] = defaultdict(list)
        self._actions: dict[int, dict[Any, Any]] = defaultdict(dict)
        self._envs: list[Any] = []  # all as parallel environments
        self._seeds = itertools.count(settings.env_settings.seed + first_round)
        self._first_seeds: dict[int, int] = {}  # of those that have yet to begin
        self._numbers, self._vanished = itertools.count(), list[int]()
        self._rounds, self._round, self._wants_reset = Rounds(first_round), -1, True
        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            self.resize(settings.env_settings.players_at_start)
            on_failure.pop_all()

    def resize(self, count: int) -> None:
        while len(self._envs) < count:
            self._envs.append(_as_parallel(self._make(), self._envs))
            self._first_seeds[id(self._envs[-1])] = next(self._seeds) % 2**31
        while len(self._envs) > count:
            env = self._envs.pop()
            self._first_seeds.pop(id(env), None)
            for key in [key for key in self._agents if key[0] == id(env)]:
                self._vanished.append(self._id_of(self._agents.pop(key)))
            env.close()

    def set_parameters(self, samplers: Mapping[str, Sampler]) -> None:
        if samplers and self._round < 0:
            logger.warning("Only Unity games read environment_parameters: they have no effect.")

    def reset(self) -> None:
        self._wants_reset = True

    def wait(self) -> Turn:
        turn, self._vanished = Turn(vanished=self._vanished), []
        self._entries.clear()
        if self._wants_reset:
            if self._round >= 0:
                self._rounds.abandon(self._round)
            self._round, turn.abandoned = self._rounds.begin(), self._rounds.take_abandoned()
        for env in self._envs:
            if self._wants_reset or id(env) in self._first_seeds:
                self._begin(env, self._first_seeds.pop(id(env), None))
            else:
                self._step(env, self._actions[id(env)], turn)
        self._wants_reset = False
        self._actions.clear()
        turn.steps = [self._as_steps(*key, entries) for key, entries in self._entries.items()]
        turn.steps.sort(key=lambda steps: not steps.done)
        return turn

    def reply(self, actions: Mapping[Brain, Actions]) -> None:
        for brain, chosen in actions.items():
            agents = [entry.agent for entry in self._entries[False, brain]]
            for agent, *row in zip(agents, chosen.continuous, chosen.discrete, strict=True):
                self._actions[id(agent.env)][agent.name] = agent.adapter.action(*row)

    def close(self) -> None:
        with ExitStack() as closing:  # all of them, even if one fails
            while self._envs:
                closing.callback(self._envs.pop().close)

    def _begin(self, env: Any, seed: int | None) -> None:
        observations, infos = env.reset(seed=seed)
        if not env.agents:
            raise UserError(f"{env} has no agents after a reset. Have reset() fill `agents`.")
        for name in env.agents:
            agent = self._agent(env, name)
            self._entries[False, agent.brain].append(agent.step(observations, infos))

    def _step(self, env: Any, actions: dict[Any, Any], turn: Turn) -> None:
        acted = list(actions)
        observations, rewards, terminated, truncated, infos = env.step(actions)
        living = dict.fromkeys(env.agents)
        for name in {**dict.fromkeys(acted), **living}:
            agent = self._agent(env, name)
            done = bool(terminated.get(name) or truncated.get(name))
            if done or name in living:
                step = agent.step(observations, infos)._replace(
                    reward=rewards.get(name, 0.0), interrupted=done and not terminated.get(name)
                )
                self._entries[done, agent.brain].append(step)
            else:
                turn.vanished.append(self._id_of(agent))
        if not living:
            self._begin(env, None)

    def _agent(self, env: Any, name: Any) -> _Agent:
        if (key := (id(env), name)) not in self._agents:
            adapter = SpaceAdapter(str(name), env.observation_space(name), env.action_space(name))
            brain = self._brain(str(name), adapter)
            self._agents[key] = _Agent(env, name, next(self._numbers), brain, adapter)
        return self._agents[key]

    def _brain(self, name: str, adapter: SpaceAdapter) -> Brain:
        """Return the brain of an agent: `walker_0` and `walker_1` share one if their spaces do."""
        for behavior in (re.sub(r"_\d+$|^\d+$", "", name) or "agent", name):
            own = Brain(behavior, 0, adapter.spec, package_version="")
            if (brain := self._brains.setdefault(behavior, own)).is_shaped_like(own):
                return brain
        raise UserError(f"Agents named {name!r} differ in their spaces. Give each kind a name.")

    def _id_of(self, agent: _Agent) -> int:
        return self._round << PLAYER_SHIFT | agent.number

    def _as_steps(self, done: bool, brain: Brain, entries: list[_AgentStep]) -> Steps:
        sensors = zip(*(entry.observations for entry in entries), strict=True)
        return Steps(
            brain,
            done,
            ids=np.array([self._id_of(entry.agent) for entry in entries], np.int64),
            observations=[np.array(column) for column in sensors],
            allowed=np.array([entry.allowed for entry in entries]),
            rewards=np.array([entry.reward for entry in entries], np.float32).reshape(len(entries)),
            interrupted=np.array([entry.interrupted for entry in entries]),
            group_ids=np.zeros(len(entries), np.int64),
            group_rewards=np.zeros(len(entries), np.float32),
        )


def _as_parallel(env: Any, earlier: Sequence[Any]) -> Any:
    is_parallel = callable(getattr(env, "action_space", None)) and not hasattr(env, "agent_iter")
    if not (isinstance(env, gymnasium.Env) or is_parallel):
        raise UserError(
            f"{type(env).__name__} is neither a Gymnasium environment nor a PettingZoo parallel "
            "one. Give a single gymnasium.Env, or PettingZoo's parallel_env in place of its env."
        )
    if any(env is (old.env if isinstance(old, _SingleAgentEnv) else old) for old in earlier):
        raise UserError(
            "num_envs asks for several copies, but there is one environment. Give a function "
            "that makes a new one at each call."
        )
    return _SingleAgentEnv(env) if isinstance(env, gymnasium.Env) else env


class _SingleAgentEnv:
    """Wraps a Gymnasium environment as a parallel one, whose only agent is named by its id."""

    def __init__(self, env: gymnasium.Env) -> None:
        self.env, self.close = env, env.close
        self._name = env.spec.id if env.spec else type(env.unwrapped).__name__
        self.agents: list[str] = []

    def observation_space(self, name: str) -> gymnasium.Space:
        return self.env.observation_space

    def action_space(self, name: str) -> gymnasium.Space:
        return self.env.action_space

    def reset(self, seed: int | None) -> list[dict[str, Any]]:
        self.agents = [self._name]
        return [{self._name: part} for part in self.env.reset(seed=seed)]

    def step(self, actions: Mapping[str, Any]) -> list[dict[str, Any]]:
        _, _, terminated, truncated, _ = outcome = self.env.step(actions[self._name])
        if terminated or truncated:
            self.agents = []
        return [{self._name: part} for part in outcome]
