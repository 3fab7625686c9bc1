"""The preset `tuned`: fits each behaviour when it appears, and keeps that fit on resuming."""

import logging
from typing import Any

from brainforge.config.errors import UserError
from brainforge.config.settings import OffPolicySettings, RunSettings
from brainforge.trainers.checkpoints.checkpoint import SUFFIX, Checkpoint
from brainforge.trainers.checkpoints.run_folder import RunFolder
from brainforge.trainers.tuning.behavior_counter import BehaviorCounter
from brainforge.trainers.tuning.fitter import fit
from brainforge.unity_envs.pool import Turn

logger = logging.getLogger(__name__)


class TunedPreset:
    """Writes into `settings.behaviors`, which is what trainers and configuration.yaml read."""

    def __init__(self, settings: RunSettings, folder: RunFolder, players: int) -> None:
        self._settings, self._folder, self._players = settings, folder, players
        for name, fitted in folder.fits.items():
            if fitted:
                logger.info("%s keeps the settings that the preset 'tuned' fitted to it.", name)
                self._adopt(name, fitted)
            elif _trains_on_preset_alone(settings):
                raise UserError(
                    f"{name!r} was not trained with the preset 'tuned', so it would lose its "
                    f"settings. Give its YAML again, or {folder.path / 'configuration.yaml'}."
                )

    def meet(self, name: str, turn: Turn) -> None:
        # Once only: a second fit could differ from the network that was saved.
        if not self._settings.preset or name in self._folder.fits:
            return
        census = BehaviorCounter(self._players)
        census.note(turn)
        seen = census.sighting(name)
        first = self._settings.written.lay_over(name, fit(seen))
        fitted = fit(seen, first.max_steps, isinstance(first.hyperparameters, OffPolicySettings))
        start = self._folder.starting_point(name, first.init_path)
        if start:  # A skilled actor needs no wide noise.
            fitted["hyperparameters"].pop("initial_deviation", None)
        if start and start.suffix == SUFFIX:
            network = Checkpoint.load(start).settings["network_settings"]
            fitted["network_settings"] = network | {"encoder": None}  # Only the user names code.
        self._adopt(name, fitted)
        chosen = self._settings.behaviors[name]
        logger.info(
            "%s: using the preset 'tuned', fitted to the game: %s%s for %s steps. Every setting "
            "is in %s",
            *(name, chosen.trainer_type, " with self-play" if chosen.self_play else ""),
            *(f"{chosen.max_steps:,}", self._folder.path / "configuration.yaml"),
        )

    def _adopt(self, name: str, fitted: dict[str, Any]) -> None:
        self._folder.fits[name] = fitted
        self._settings.behaviors[name] = self._settings.written.lay_over(name, fitted)


def _trains_on_preset_alone(settings: RunSettings) -> bool:
    is_written = settings.written.file.keys() & {"behaviors", "default_settings"}
    return bool(settings.preset) and not (is_written or settings.checkpoint_settings.inference)
