"""Presents a Unity game through the `BaseEnv` interface of `mlagents_envs`."""

import logging
import weakref
from collections import defaultdict
from collections.abc import Mapping
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from mlagents_envs.base_env import ActionTuple, BaseEnv, BehaviorSpec, DecisionSteps, TerminalSteps

from brainforge.config.errors import UserError
from brainforge.config.loading import PRESETS, load_settings
from brainforge.config.sections.parameters import ConstantSampler
from brainforge.config.sections.run import EngineSettings
from brainforge.config.settings import RunSettings
from brainforge.unity_envs.games import find_game
from brainforge.unity_envs.players.env_pool import EnvPool
from brainforge.unity_envs.steps import (
    PLAYER_SHIFT,
    Brain,
    Steps,
    as_floats,
    idle_actions,
    join_steps,
)
from brainforge.unity_envs.wire.api4.reader import API_VERSION as API4
from brainforge.unity_envs.wire.side_channels import CustomChannels

logger = logging.getLogger(__name__)


class UnityEnv(BaseEnv, AbstractContextManager["UnityEnv"]):
    """Opens `build`, the built-in `scene`, or else the Editor, and waits for its first agents.

    `options` are keys of env_settings and engine_settings:

        with UnityEnv("Builds/Ball", no_graphics=True, parameters={"gravity": 9.8}) as env:
            decisions, terminals = env.get_steps("Ball?team=0")
    """

    def __init__(
        self,
        build: str | Path | None = None,
        *,
        scene: str | None = None,
        parameters: Mapping[str, float] | None = None,
        side_channels: CustomChannels = (),
        logs: str | Path | None = None,
        **options: Any,
    ) -> None:
        self._settings = _settings(options | {"env_path": build and str(build)}, scene)
        self._side_channels = side_channels
        self._scene, self._logs, self._is_editor = scene, logs, not (build or scene)
        self._brains: dict[str, Brain] = {}
        self._parameters = dict(parameters or {})
        self._pool: EnvPool | None = None
        self._opened = ExitStack()
        weakref.finalize(self, self._opened.close)  # A player must not outlive its script.
        self._open()

    @property
    def behavior_specs(self) -> Mapping[str, BehaviorSpec]:
        return {name: brain.spec for name, brain in self._brains.items()}

    def set_parameters(self, parameters: Mapping[str, float]) -> None:
        """Change environment parameters. They reach the game with the next step or reset."""
        samplers = {name: ConstantSampler(value=value) for name, value in parameters.items()}
        self._live_pool().set_parameters(samplers)
        self._parameters |= parameters

    def reset(self, seed: int | None = None) -> None:
        """Reset all agents. A seed restarts the build, since Unity takes one only at start."""
        pool = self._live_pool()
        if seed is None or self._is_editor:
            if seed is not None:
                logger.warning("The Editor, or a player that you start, keeps its first seed.")
            pool.reset_waiting()
            self._gather()
        else:
            self.close()
            self._settings = self._settings.with_env_settings(seed=int(seed))
            self._open()

    def step(self) -> None:
        """Send the actions, and wait until an agent of each player asks for a decision."""
        actions = {self._brains[name]: chosen for name, chosen in self._actions.items()}
        self._live_pool().reply(actions)
        self._gather()

    def close(self) -> None:
        self._pool = None
        self._opened.close()

    def get_steps(self, behavior_name: str) -> tuple[DecisionSteps, TerminalSteps]:
        spec = self._spec(behavior_name)
        decisions, terminals = DecisionSteps.empty(spec), TerminalSteps.empty(spec)
        if steps := self._steps.get((behavior_name, False)):
            ends = np.cumsum(spec.action_spec.discrete_branches, dtype=int)
            masks = np.split(~steps.allowed, ends, axis=1)[:-1] or None
            decisions = DecisionSteps(action_mask=masks, **self._columns(steps))
        if steps := self._steps.get((behavior_name, True)):
            terminals = TerminalSteps(interrupted=steps.interrupted, **self._columns(steps))
        return decisions, terminals

    def set_actions(self, behavior_name: str, action: ActionTuple) -> None:
        self._set(behavior_name, np.arange(len(self._decision_ids(behavior_name))), action)

    def set_action_for_agent(self, behavior_name: str, agent_id: int, action: ActionTuple) -> None:
        rows = np.flatnonzero(self._decision_ids(behavior_name) == agent_id)
        if not rows.size:
            raise UserError(
                f"Agent {agent_id} of {behavior_name!r} has not asked for a decision. "
                "Use an id from the latest get_steps."
            )
        self._set(behavior_name, rows, action)

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _open(self) -> None:
        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            # Windows cannot delete the log of a player that is still running at exit.
            temporary = TemporaryDirectory(ignore_cleanup_errors=True)
            self._opened.enter_context(temporary)
            logs = Path(self._logs or temporary.name)
            logs.mkdir(parents=True, exist_ok=True)
            pool = find_game(self._settings, self._scene, self._side_channels)(logs)
            self._opened.enter_context(pool)
            assert isinstance(pool, EnvPool)
            self._pool = pool
            self.set_parameters(self._parameters)
            self._gather()
            on_failure.pop_all()

    def _live_pool(self) -> EnvPool:
        if not self._pool or self._pool.closed:
            raise UserError("The game has been closed. Open a new UnityEnv.")
        return self._pool

    def _gather(self) -> None:
        parts: dict[tuple[str, bool], list[Steps]] = defaultdict(list)
        while not (pool := self._live_pool()).is_waiting:
            for steps in pool.wait().steps:
                parts[self._register_brain(steps.brain), steps.done].append(steps)
        self._index_of_round = pool.index_of_round
        self._steps = {key: join_steps(steps) for key, steps in parts.items()}
        self._actions = {
            name: idle_actions(s) for (name, done), s in self._steps.items() if not done
        }

    def _register_brain(self, brain: Brain) -> str:
        if brain.package_version == API4:
            raise UserError("UnityEnv needs ML-Agents package 1.0 or later. Update the game's.")
        name = f"{brain.name}?team={brain.team}"
        self._brains[name] = brain
        return name

    def _spec(self, name: str) -> BehaviorSpec:
        if name not in self._brains:
            known = ", ".join(map(repr, self._brains))
            raise UserError(f"The game has shown no behaviour {name!r}. Use one of {known}.")
        return self._brains[name].spec

    def _decision_ids(self, name: str) -> np.ndarray:
        steps = self._steps.get((name, False))
        return self._stable_ids(steps.ids) if steps else np.zeros(0, np.int32)

    def _set(self, name: str, rows: np.ndarray, action: ActionTuple) -> None:
        size, branches = self._spec(name).action_spec
        continuous, discrete = action.continuous, action.discrete
        shapes = [(len(rows), size), (len(rows), len(branches))]
        if (given := [np.shape(continuous), np.shape(discrete)]) != shapes:
            raise UserError(
                f"{name!r} needs continuous and discrete actions of the shapes {shapes}, "
                f"and got {given}. Give one row for each agent that asks for a decision."
            )
        if not (np.isfinite(continuous).all() and ((discrete >= 0) & (discrete < branches)).all()):
            raise UserError(
                f"An action for {name!r} is out of range. Keep continuous ones finite, and "
                f"discrete ones from 0 to below the branch sizes {list(branches)}."
            )
        if len(rows):
            self._actions[name].continuous[rows] = continuous
            self._actions[name].discrete[rows] = discrete

    def _columns(self, steps: Steps) -> dict[str, Any]:
        return {
            "obs": [np.array(as_floats(column)) for column in steps.observations],
            "reward": steps.rewards,
            "agent_id": self._stable_ids(steps.ids),
            "group_id": self._stable_ids(steps.group_ids),
            "group_reward": steps.group_rewards,
        }

    def _stable_ids(self, ids: np.ndarray) -> np.ndarray:
        """Return ids that differ between players but survive resets, as Unity's own do."""
        players = self._settings.env_settings.players_at_start
        rounds, own = np.divmod(ids, 1 << PLAYER_SHIFT)
        # The id 0, which is no group, has no round.
        indexes = [self._index_of_round.get(round_, 0) for round_ in rounds.tolist()]
        return (own * players + indexes).astype(np.int32)


def _settings(options: Mapping[str, Any], scene: str | None) -> RunSettings:
    if scene and scene not in PRESETS:
        raise UserError(f"There is no scene {scene!r}. Choose from: {', '.join(sorted(PRESETS))}.")
    engine = {key: value for key, value in options.items() if key in EngineSettings.model_fields}
    players = {key: value for key, value in options.items() if key not in engine}
    # A replaced player would begin new episodes, and the caller could not tell.
    players = {"base_port": 0, "seed": 0} | players | {"max_lifetime_restarts": 0, "gym": None}
    sections = {"env_settings": players, "engine_settings": engine}
    settings = load_settings(None, sections, preset=PRESETS.get(scene or ""))
    if settings.env_settings.num_envs == "auto":
        raise UserError("Only training can measure num_envs. Give UnityEnv a number.")
    if settings.env_settings.ray_address:
        raise UserError("UnityEnv runs its players on this machine. Leave ray_address out.")
    return settings
