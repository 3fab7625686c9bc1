"""The preset `tuned`: fits each behaviour when it appears, and keeps that fit on resuming."""

import logging
from typing import Any

from brainforge.config.errors import UserError
from brainforge.config.sections.hyperparameters import OffPolicySettings
from brainforge.config.settings import RunSettings
from brainforge.trainers.checkpoints.checkpoint import SUFFIX, Checkpoint
from brainforge.trainers.checkpoints.run_folder import CONFIGURATION
from brainforge.trainers.checkpoints.starting_points import StartingPoints
from brainforge.trainers.tuning.fitter import BehaviorCounter, fit
from brainforge.unity_envs.pool import Turn

logger = logging.getLogger(__name__)


class TunedPreset:
    """Holds the run's `settings`. Each fit replaces them with a copy that lists its behaviour."""

    def __init__(self, settings: RunSettings, starts: StartingPoints, players: int) -> None:
        self.settings, self._starting_points, self._players = settings, starts, players
        self._saved_settings = settings.checkpoint_settings.folder / CONFIGURATION
        self._fits: dict[str, dict[str, Any] | None] = {}  # None if it was saved without the preset

    def state(self, name: str) -> dict[str, Any]:
        return {"fitted": self._fits.get(name)}

    def restore(self, checkpoint: Checkpoint) -> None:
        name = checkpoint.brain.name
        self._fits[name] = None
        if fitted := checkpoint.state.get("fitted"):
            logger.info("%s keeps the settings that the preset 'tuned' fitted to it.", name)
            self._apply(name, fitted)
        elif _trains_on_preset_alone(self.settings):
            raise UserError(
                f"{name!r} was not trained with the preset 'tuned', so it would lose its "
                f"settings. Give its YAML again."
            )

    def fit(self, name: str, turn: Turn) -> None:
        """Fit a behaviour to its first turn, if the run uses the preset."""
        # A second fit could differ from the network that was saved.
        if not self.settings.preset or name in self._fits:
            return
        counter = BehaviorCounter(self._players)
        counter.add(turn)
        seen = counter.info(name)
        first = self.settings.written.lay_over(name, fit(seen))
        fitted = fit(seen, first.max_steps, isinstance(first.hyperparameters, OffPolicySettings))
        start = self._starting_points.file_for(name, first.init_path)
        if start:  # A skilled actor needs no wide noise.
            fitted["hyperparameters"].pop("initial_deviation", None)
        if start and start.suffix == SUFFIX:
            network = Checkpoint.load(start).settings["network_settings"]
            fitted["network_settings"] = network | {"encoder": None}  # Only the user names code.
        self._apply(name, fitted)
        chosen = self.settings.behaviors[name]
        method = chosen.trainer_type + (" with self-play" if chosen.self_play else "")
        message = "%s: using the preset 'tuned', fitted to the game: %s. Every setting is in %s"
        logger.info(message, name, f"{method} for {chosen.max_steps:,} steps", self._saved_settings)

    def _apply(self, name: str, fitted: dict[str, Any]) -> None:
        self._fits[name] = fitted
        behaviors = self.settings.behaviors | {name: self.settings.written.lay_over(name, fitted)}
        self.settings = self.settings.model_copy(update={"behaviors": behaviors})


def _trains_on_preset_alone(settings: RunSettings) -> bool:
    is_written = settings.written.file.keys() & {"behaviors", "default_settings"}
    return bool(settings.preset) and not (is_written or settings.checkpoint_settings.inference)
