"""Draws the reset parameters of an API-4 game, which has no samplers of its own."""

from collections.abc import Iterable, Mapping

import numpy as np

from brainforge.config.errors import UserError
from brainforge.config.settings import (
    ConstantSampler,
    GaussianSampler,
    MultiRangeSampler,
    Sampler,
    UniformSampler,
)
from brainforge.unity_envs.wire.protocol import sample_intervals


class ResetParameters:
    """Holds a sampler and a random generator for each parameter of one player."""

    def __init__(self, names: Iterable[str], player_seed: int) -> None:
        self.is_stale = False
        """Whether a draw would give the game new values."""
        self._names, self._player_seed = sorted(names), player_seed
        self._sources: dict[str, tuple[Sampler, np.random.Generator]] = {}

    def update(self, samplers: Mapping[str, Sampler]) -> None:
        for name, sampler in samplers.items():
            if name not in self._names:
                raise UserError(
                    f"environment_parameters has {name!r}, but the game's reset parameters are "
                    f"{', '.join(map(repr, self._names)) or 'none'}. Rename it, or take it out."
                )
            random = np.random.default_rng([sampler.seed % 2**32, self._player_seed])
            self._sources[name], self.is_stale = (sampler, random), True

    def draw(self) -> dict[str, float]:
        samplers = [sampler for sampler, _ in self._sources.values()]
        self.is_stale = not all(isinstance(sampler, ConstantSampler) for sampler in samplers)
        return {name: _draw(*source) for name, source in self._sources.items()}


def _draw(sampler: Sampler, random: np.random.Generator) -> float:
    match sampler:
        case ConstantSampler(value=value):
            return value
        case UniformSampler(min_value=low, max_value=high):
            return random.uniform(low, high)
        case GaussianSampler(mean=mean, st_dev=deviation):
            return random.normal(mean, deviation)
        case MultiRangeSampler(intervals=intervals):
            return sample_intervals(random, np.array(intervals), 1).item()
    raise TypeError(sampler)
