"""The reset parameters of an API-4 game. It has no samplers, so the trainer draws the values."""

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


class ResetParameters:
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
            lengths = np.ptp(intervals, axis=1)
            chances = lengths / lengths.sum() if lengths.any() else None
            low, high = intervals[random.choice(len(intervals), p=chances)]
            return random.uniform(low, high)
    raise TypeError(sampler)
