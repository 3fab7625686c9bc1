"""Loads a saved policy, so that a program can ask it for actions without a game."""

from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from brainforge.config.errors import UserError
from brainforge.config.settings import RunSettings
from brainforge.trainers.checkpoints.checkpoint import Checkpoint
from brainforge.trainers.checkpoints.saved_runs import find_checkpoint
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

    def __init__(
        self,
        checkpoint: Checkpoint,
        decide: Callable[..., Decision],
        memory_size: int,
        seed: int | None,
    ) -> None:
        self.behavior, self.spec = checkpoint.brain.name, checkpoint.brain.spec
        self.step, self.memory_size = checkpoint.step, memory_size
        self._decide, self._random = decide, np.random.default_rng(seed)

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
        columns = tuple(
            _checked(
                _scaled(seen, sensor.shape), (count, *sensor.shape), f"the sensor {sensor.name!r}"
            )
            for seen, sensor in zip(observations, sensors, strict=True)
        )
        masks, memories = (count, sum(branches)), (count, self.memory_size)
        mask = _checked(np.ones(masks) if allowed is None else allowed, masks, "allowed") != 0
        memory = _checked(np.zeros(memories) if memory is None else memory, memories, "memory")
        noise = np.hstack(
            [self._random.normal(size=(count, continuous)), self._random.gumbel(size=masks)]
        )
        return self._decide(columns, mask, memory, noise.astype(np.float32) * (not deterministic))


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
    load_tensorflow(RunSettings())
    from brainforge.trainers.tools.saved_networks import SavedNetworks

    networks = SavedNetworks(checkpoint, source, trust_code)
    return LoadedPolicy(checkpoint, networks.decide, networks.memory_size, seed)


def _scaled(observations: ArrayLike, shape: tuple[int, ...]) -> ArrayLike:
    """Scale an image's bytes to the range 0 to 1. Other sensors' bytes are plain numbers."""
    return as_floats(np.asarray(observations)) if len(shape) == 3 else observations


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
