"""The reward signals of a behaviour, as columns: each has its own value head and gamma."""

from collections.abc import Mapping

import numpy as np

from brainforge.config.settings import RewardSignalSettings


class Signals:
    def __init__(self, settings: Mapping[str, RewardSignalSettings]) -> None:
        self.names = list(settings)
        self.gammas = np.array([signal.gamma for signal in settings.values()], np.float32)
        self.strengths = np.array([signal.strength for signal in settings.values()], np.float32)

    def tags(self, what: str) -> list[str]:
        return [f"Policy/{name.capitalize()} {what}" for name in self.names]
