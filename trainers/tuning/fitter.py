"""Chooses a behaviour's settings from what was seen of it, and never from its name.

It starts from Andrychowicz et al. 2021, "What Matters in On-Policy Reinforcement Learning?".
docs/learning.md says where measurements led elsewhere.
"""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from mlagents_envs.base_env import BehaviorSpec

from brainforge.unity_envs.pool import Turn
from brainforge.unity_envs.steps import PLAYER_SHIFT

_STEPS_PER_AGENT = 128  # in a buffer, so that advantages look well ahead
_FEWEST_UPDATES = 80
_SMALL_BUDGET = 100_000
_LARGE_BUDGET = 500_000


class BehaviorInfo(NamedTuple):
    """What the fitter knows of a behaviour. Its name is left out on purpose."""

    spec: BehaviorSpec
    agents: int  # in all players together
    teams: tuple[int, ...] = (0,)
    has_groups: bool = False
    has_rivals: bool = False
    lacks_rewards: bool = False  # in a long stretch of random play


@dataclass
class _Count:
    live: set[int] = field(default_factory=set)
    most_in_a_player: int = 1
    teams: set[int] = field(default_factory=set)
    has_groups: bool = False


class BehaviorCounter:
    """Builds a `BehaviorInfo` for each behaviour from the turns that it is shown."""

    def __init__(self, players: int) -> None:
        self._players = players
        self._specs: dict[str, BehaviorSpec] = {}
        self._counts: dict[str, _Count] = defaultdict(_Count)

    def add(self, turn: Turn) -> None:
        for steps in turn.steps:
            self._specs[steps.brain.name] = steps.brain.spec
            count = self._counts[steps.brain.name]
            count.teams.add(steps.brain.team)
            count.has_groups |= bool(steps.group_ids.any())
            change = count.live.difference_update if steps.done else count.live.update
            change(steps.ids.tolist())
        for count in self._counts.values():
            count.live.difference_update(turn.vanished)
            # Agents are counted by player, so it does not matter which players were ready first.
            by_player = Counter(id_ >> PLAYER_SHIFT for id_ in count.live)
            count.most_in_a_player = max([count.most_in_a_player, *by_player.values()])

    def info(self, name: str) -> BehaviorInfo:
        count, counts = self._counts[name], self._counts.values()
        teams = [frozenset(other.teams) for other in counts]
        has_uneven_sides = all(len(own) == 1 for own in teams) and len(set(teams)) > 1
        return BehaviorInfo(
            self._specs[name],
            count.most_in_a_player * self._players,
            tuple(sorted(count.teams)),
            count.has_groups,
            has_rivals=len(count.teams) > 1 or has_uneven_sides,
        )


def fit(seen: BehaviorInfo, max_steps: int | None = None, replays: bool = False) -> dict[str, Any]:
    """Return a behaviour's section of a configuration. `max_steps` is the user's budget, if any.

    `replays` says that the user has chosen an algorithm that learns from replay.
    """
    is_large = _is_large(seen.spec)
    max_steps = max_steps or (2_000_000 if is_large or seen.has_rivals else 500_000)
    summary_freq = max(100, min(10_000, max_steps // 10))
    fitted: dict[str, Any] = {
        "trainer_type": "poca" if seen.has_groups else "ppo",
        "hyperparameters": _hyperparameters(seen, max_steps),
        "network_settings": _network(seen.spec, max_steps, replays),
        "reward_signals": {"extrinsic": {"gamma": 0.99}},
        "time_horizon": 1000,  # Lambda already limits how far an advantage looks.
        "max_steps": max_steps,
        "summary_freq": summary_freq,
        "checkpoint_interval": 10 * summary_freq,
    }
    if seen.lacks_rewards and not seen.has_rivals:
        fitted["reward_signals"]["curiosity"] = {"strength": 0.02, "gamma": 0.99}
    if seen.has_rivals:
        size = fitted["hyperparameters"]["buffer_size"]
        fitted["self_play"] = {"save_steps": 4 * size, "team_change": 20 * size, "swap_steps": size}
    return fitted


def _hyperparameters(seen: BehaviorInfo, max_steps: int) -> dict[str, Any]:
    continuous, branches = seen.spec.action_spec
    is_large = _is_large(seen.spec)
    is_heavy = is_large or any(len(sensor.shape) > 1 for sensor in seen.spec.observation_specs)
    learners = seen.agents / len(seen.teams) if seen.has_rivals else seen.agents
    wanted = min(max(learners * _STEPS_PER_AGENT, 4096 if is_large else 2048), 32_768)
    buffer = _power_of_two(max(128, min(wanted, max_steps / _FEWEST_UPDATES)))
    # Few steps call for bold updates, and for advantages with less noise, even if more bias.
    boldness = min(max(math.sqrt(_LARGE_BUDGET / max_steps), 1), 5)
    chosen = {
        "batch_size": max(64, buffer // (8 if is_heavy else 32)),
        "buffer_size": buffer,
        "num_epoch": 4 if is_heavy else 8,
        "learning_rate": round((2.5e-4 if is_heavy else 4e-4) * boldness, 5),
        "learning_rate_schedule": "linear",
        "beta": round(0.005 / boldness, 4) if branches else 0.001,
        "lambd": round(1 - 0.06 * boldness, 2),
        "max_grad_norm": 0.5,
        "normalize_rewards": True,
        "age_baseline": True,
    }
    if max_steps < _SMALL_BUDGET:
        chosen |= {"epsilon": 0.3, "advantage_floor": 0.5}
    else:
        chosen["epsilon_schedule"] = "constant"
        if continuous and not seen.has_groups:  # Wide noise leads past the first gait that works.
            chosen["initial_deviation"] = 1.5 if is_large else 2.5
    if not seen.has_groups and continuous + len(branches) > 1:
        # A ratio for each part lets the whole action move further than epsilon says.
        chosen["joint_ratio"] = True
    return chosen


def _network(spec: BehaviorSpec, max_steps: int, replays: bool) -> dict[str, Any]:
    network: dict[str, Any] = {
        "normalize": any(len(sensor.shape) == 1 for sensor in spec.observation_specs),
        "hidden_units": 256 if _has_many_numbers(spec) else 128 if _is_large(spec) else 64,
        "num_layers": 2,
    }
    if replays:
        network["layer_norm"] = True
    elif spec.action_spec.continuous_size and max_steps >= _SMALL_BUDGET:
        network["activation"] = "tanh"  # slower to start than swish, and better in the end
    if sides := _picture_sides(spec):
        fitting = [(64, "nature_cnn"), (20, "simple"), (5, "match3"), (1, "fully_connected")]
        network["vis_encode_type"] = next(kind for least, kind in fitting if min(sides) >= least)
    return network


def _is_large(spec: BehaviorSpec) -> bool:
    return _has_many_numbers(spec) or bool(_picture_sides(spec))


def _has_many_numbers(spec: BehaviorSpec) -> bool:
    numbers = sum(math.prod(s.shape) for s in spec.observation_specs if len(s.shape) < 3)
    return numbers > 64 or spec.action_spec.continuous_size > 8


def _picture_sides(spec: BehaviorSpec) -> list[int]:
    return [min(s.shape[:2]) for s in spec.observation_specs if len(s.shape) == 3]


def _power_of_two(size: float) -> int:
    return 1 << round(math.log2(size))
