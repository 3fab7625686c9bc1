"""Chooses a behaviour's settings from what was seen of it, and never from its name.

Normalised observations, lambda 0.9, several passes, a clipped gradient and a falling rate follow
Andrychowicz et al. 2021, "What Matters in On-Policy Reinforcement Learning?".
"""

import math
from typing import Any

from mlagents_envs.base_env import BehaviorSpec

from brainforge.trainers.tuning.census import Sighting

_STEPS_PER_AGENT = 128  # in a buffer, so that advantages look well ahead
_FEWEST_UPDATES = 24
_SMALL_BUDGET = 100_000


def fit(seen: Sighting, max_steps: int | None = None) -> dict[str, Any]:
    """A behaviour's section of a configuration. `max_steps` is the user's budget, if any."""
    is_large = _is_large(seen.spec)
    max_steps = max_steps or (2_000_000 if is_large or seen.has_rivals else 500_000)
    summary_freq = max(100, min(10_000, max_steps // 10))
    fitted: dict[str, Any] = {
        "trainer_type": "poca" if seen.has_groups else "ppo",
        "hyperparameters": _hyperparameters(seen, max_steps),
        "network_settings": _network(seen.spec),
        "reward_signals": {"extrinsic": {"gamma": 0.99}},
        "time_horizon": 1000,  # Lambda already limits how far an advantage looks.
        "max_steps": max_steps,
        "summary_freq": summary_freq,
        "checkpoint_interval": 10 * summary_freq,
    }
    if seen.lacks_rewards and not seen.has_rivals:
        fitted["reward_signals"]["curiosity"] = {"strength": 0.02, "gamma": 0.99}
    if seen.has_rivals:
        buffer = fitted["hyperparameters"]["buffer_size"]
        fitted["self_play"] = {
            "save_steps": 4 * buffer,
            "team_change": 20 * buffer,
            "swap_steps": buffer,
        }
    return fitted


def _hyperparameters(seen: Sighting, max_steps: int) -> dict[str, Any]:
    continuous, branches = seen.spec.action_spec
    is_large = _is_large(seen.spec)
    learners = seen.agents / len(seen.teams) if seen.has_rivals else seen.agents
    wanted = min(max(learners * _STEPS_PER_AGENT, 4096 if is_large else 2048), 32_768)
    buffer = _power_of_two(max(128, min(wanted, max_steps / _FEWEST_UPDATES)))
    rate = 3e-4 if is_large else 1e-3
    chosen = {
        "batch_size": max(64, buffer // 8),
        "buffer_size": buffer,
        "num_epoch": 3 if is_large else 5,
        "learning_rate": round(rate * 3, 6) if max_steps < _SMALL_BUDGET else rate,
        "learning_rate_schedule": "linear",
        "beta": 0.005 if branches else 0.001,
        "lambd": 0.9,
        "max_grad_norm": 0.5,
        "normalize_rewards": True,
    }
    if not seen.has_groups and continuous + len(branches) > 1:
        # A ratio for each part lets the whole action move further than epsilon says.
        chosen["joint_ratio"] = True
    return chosen


def _network(spec: BehaviorSpec) -> dict[str, Any]:
    network: dict[str, Any] = {
        "normalize": any(len(sensor.shape) == 1 for sensor in spec.observation_specs),
        "hidden_units": 256 if _has_many_numbers(spec) else 128 if _is_large(spec) else 64,
        "num_layers": 2,
    }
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
