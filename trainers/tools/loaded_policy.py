"""Loads a saved policy, so that a program can ask it for actions without a game."""

from collections.abc import Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
from mlagents_envs.base_env import ObservationSpec
from numpy.typing import ArrayLike

from brainforge.config.errors import UserError
from brainforge.config.settings import RunSettings
from brainforge.trainers.checkpoints.checkpoint import Checkpoint
from brainforge.trainers.checkpoints.saved_runs import find_checkpoint
from brainforge.trainers.runtime.devices import on_cpu
from brainforge.trainers.runtime.loading import load_tensorflow
from brainforge.unity_envs.steps import as_floats


class Decision(NamedTuple):
    """A policy's answer. Every array has one row for each agent."""

    continuous: np.ndarray  # as the game receives them
    discrete: np.ndarray  # the choice in each branch
    probabilities: list[np.ndarray]  # of every choice, for each branch
    mean: np.ndarray  # of the Gaussian from which `continuous` is drawn, before it is scaled
    deviation: np.ndarray
    log_probs: np.ndarray  # of each continuous draw, then of each branch's choice
    values: dict[str, np.ndarray]  # by reward signal
    memory: np.ndarray  # for the next call


class LoadedPolicy:
    """A trained policy that acts on arrays of observations.

    policy = load_policy("results/ppo")
    decision = policy.act(observations)
    decision = policy.act(next_observations, memory=decision.memory)
    """

    def __init__(self, source: Path, checkpoint: Checkpoint, seed: int | None, trust: bool) -> None:
        load_tensorflow(RunSettings(), trains=False)
        from brainforge.trainers.tools.saved_networks import SavedNetworks

        with on_cpu():
            self._networks = SavedNetworks(checkpoint, source, trust)
        self.behavior, self.spec = checkpoint.brain.name, checkpoint.brain.spec
        self.step, self.memory_size = checkpoint.step, self._networks.memory_size
        self._random = np.random.default_rng(seed)

    def act(
        self,
        observations: Sequence[ArrayLike],
        *,
        allowed: ArrayLike | None = None,
        memory: ArrayLike | None = None,
        deterministic: bool = False,
    ) -> Decision:
        """Decide for some agents, given an array [agents, *shape] for each sensor of `spec`.

        `allowed` is [agents, all choices of all branches]. A row of zeros in `memory`, or no
        memory at all, begins an episode.
        """
        sensors, (continuous, branches) = self.spec.observation_specs, self.spec.action_spec
        if len(observations) != len(sensors) or not all(
            np.shape(seen)[:1] > (0,) for seen in observations
        ):
            shapes = ", ".join(str(["agents", *sensor.shape]) for sensor in sensors)
            raise UserError(f"Give a list with one array for each sensor, shaped {shapes}.")
        count = np.shape(observations[0])[0]
        columns = tuple(map(partial(_observations, count), observations, sensors))
        masks, memories = (count, sum(branches)), (count, self.memory_size)
        mask = _checked(np.ones(masks) if allowed is None else allowed, masks, "allowed") != 0
        memory = _checked(np.zeros(memories) if memory is None else memory, memories, "memory")
        noise = [self._random.normal(size=(count, continuous)), self._random.gumbel(size=masks)]
        noise_or_zeros = np.hstack(noise, dtype=np.float32) * (not deterministic)
        with on_cpu():
            return Decision(**self._networks.decide(columns, mask, memory, noise_or_zeros))


def load_policy(
    run: str | PathLike[str],
    *,
    behavior: str | None = None,
    step: int | None = None,
    seed: int | None = None,
    trust_code: bool = False,
) -> LoadedPolicy:
    """Load the policy of a run's folder or id, or a checkpoint. `trust_code` allows plug-ins."""
    checkpoint, source = find_checkpoint(Path(run), behavior, step)
    return LoadedPolicy(source, checkpoint, seed, trust_code)


def _observations(count: int, seen: ArrayLike, sensor: ObservationSpec) -> np.ndarray:
    """Check a sensor's array. An image's bytes are scaled to 0 to 1, and others' are numbers."""
    seen = as_floats(np.asarray(seen)) if len(sensor.shape) == 3 else seen
    return _checked(seen, (count, *sensor.shape), f"the sensor {sensor.name!r}")


def _checked(values: ArrayLike, shape: tuple[int, ...], what: str) -> np.ndarray:
    array = np.asarray(values, np.float32)
    if array.shape != shape:
        raise UserError(
            f"The array for {what} has the shape {list(array.shape)}. Give {list(shape)}, with "
            "one row for each agent."
        )
    if not np.isfinite(array).all():
        raise UserError(f"The array for {what} holds NaN or infinity. Give finite numbers.")
    return array
