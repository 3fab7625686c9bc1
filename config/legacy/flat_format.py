"""Reads the flat trainer_config.yaml of ML-Agents 0.3 to 0.16 into today's shape."""

import logging
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError, create_model

from brainforge.config.errors import UserError
from brainforge.config.messages import explain, locate
from brainforge.config.section import Count, Fraction, Section, as_written, warn_about
from brainforge.config.sections.behavior import BehaviorSettings
from brainforge.config.sections.hyperparameters import TRAINER_TYPES, keys_of
from brainforge.config.sections.network import MemorySettings, NetworkSettings
from brainforge.config.settings import DEFAULT_BRAIN, RunSettings
from brainforge.config.yaml_file import respelled

logger = logging.getLogger(__name__)

_RETIRED_TRAINERS = ("imitation", "online_bc", "offline_bc")
NESTING_KEYS = {"trainer_type", "hyperparameters", "network_settings"}
_HYPERPARAMETERS = {key for name in TRAINER_TYPES for key in keys_of(name)}
FLAT_ONLY_KEYS = {"trainer", "gamma", *_HYPERPARAMETERS, *NetworkSettings.model_fields}
"""Only a flat file has these directly under a top-level name."""
_UNMOVED = BehaviorSettings.model_fields.keys() - NESTING_KEYS
_SIGNAL_INTERVAL = "reward_signal_steps_per_update"
_OVERRULED = "has no effect beside reward_signals, and never had. Set it there."


def convert_if_flat(data: dict[str, Any], path: Path) -> tuple[dict[str, Any], dict[str, str]]:
    """Return the data in today's shape, and an error for each brain whose trainer is gone."""
    written = {key: value for key, value in data.items() if key not in RunSettings.model_fields}
    if data.keys() & {"behaviors", "default_settings"} or not _is_flat(written, path):
        return data, {}

    own = {name: _follow(name, written) for name in written}
    sections, retired = {}, {}
    for name, keys in own.items():
        # Unlike today's merge, this is shallow: a brain's reward_signals replace the default's.
        keys = {key: v for key, v in own.get(DEFAULT_BRAIN, {}).items() if key not in keys} | keys
        try:
            _AllKeys.model_validate(own[name])  # Only a typo fails: unknown keys were ignored.
            if (trainer := str(keys.get("trainer")).lower()) in _RETIRED_TRAINERS:
                retired[name] = (
                    f"{locate((name, 'trainer'), {name: keys})}: the trainer {trainer!r} no longer "
                    "exists. The nearest today is 'behavioral_cloning', beside PPO or SAC."
                )
            else:
                sections[name] = FlatSection(keys)
        except ValidationError as error:
            raise UserError(explain(error, {name: keys}, below=(name,))) from error
    if not sections:
        raise UserError(next(iter(retired.values())))

    logger.info("%s", _describe_reading(path, sections.values(), retired))
    modern = {key: value for key, value in data.items() if key not in written}
    if default := sections.pop(DEFAULT_BRAIN, None):
        modern["default_settings"] = default.nested()
    modern["behaviors"] = {
        name: section.nested() | {"inherit_defaults": False} for name, section in sections.items()
    }
    return modern, retired


def _is_flat(sections: Mapping[str, Any], path: Path) -> bool:
    keys = {key for value in sections.values() if isinstance(value, Mapping) for key in value}
    if keys & NESTING_KEYS:
        raise UserError(
            f"{path} has settings in today's form, but no 'behaviors' section. Indent each "
            "behaviour under a line 'behaviors:', and put shared keys under 'default_settings:'."
        )
    return DEFAULT_BRAIN in sections or bool(keys & FLAT_ONLY_KEYS)


def _follow(name: str, sections: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keys of a section, which may be empty or give only the name of another."""
    value, seen = sections[name], {name}
    while isinstance(value, str) and value in sections.keys() - seen:
        seen.add(value)
        value = sections[value]
    if value is not None and not isinstance(value, Mapping):
        raise UserError(
            f"{locate((name,), sections)}: should be a brain's indented 'key: value' lines, or "
            "the name of a section that has them. Check the indentation and the spelling."
        )
    return dict(value or {})


def _describe_reading(path: Path, sections: Collection["FlatSection"], retired: Collection) -> str:
    line = (
        f"{path} is read as a flat trainer_config.yaml of ML-Agents 0.16 or older; "
        "`brainforge check` prints today's form. max_steps and summary_freq count agent steps: "
        "for a file from before 0.14, multiply them by the number of agents."
    )
    if any(section.counts_updates_by_game_step for section in sections):
        line += " steps_per_update is train_interval / num_update: multiply it likewise."
    if retired:
        line += f" Left out, as their trainers no longer exist: {', '.join(retired)}."
    return line


class _OldKeys(Section):
    """The keys of flat files that no longer exist in today's."""

    tolerates_unknown_keys = True

    trainer: str = "ppo"
    use_recurrent: bool = False
    pretraining: Any = None
    # Before reward_signals came, in 0.9:
    gamma: Fraction = 0.99
    use_curiosity: bool = False
    curiosity_strength: float = 0.01
    curiosity_enc_size: Count = 128
    # SAC, before 0.16. Files have the last one inside reward_signals.
    train_interval: Count = 1
    num_update: Count = 1
    reward_signal_num_update: Count | None = None
    # Of the trainers that no longer exist:
    brain_to_imitate: Any = None
    batches_per_epoch: Any = None
    demo_path: Any = None


# The values of these are checked once they are in their places.
_PRESENT_KEYS = {*FLAT_ONLY_KEYS, *_UNMOVED, *MemorySettings.model_fields}
_kept: Any = dict.fromkeys(sorted(_PRESENT_KEYS - set(_OldKeys.model_fields)), (Any, None))
_AllKeys = create_model("FlatSection", __base__=_OldKeys, **_kept)


class FlatSection:
    """One brain's keys in a flat file. `nested` returns them in today's shape."""

    def __init__(self, keys: Mapping[str, Any]) -> None:
        self._keys = dict(keys)
        if isinstance(signals := keys.get("reward_signals"), Mapping):
            intervals = _pick(signals, {_SIGNAL_INTERVAL, "reward_signal_num_update"})
            self._keys |= intervals | {"reward_signals": _pick(signals, signals.keys() - intervals)}
        self._old = _OldKeys.model_validate(_pick(self._keys, _OldKeys.model_fields))
        self._accepted = keys_of(self._old.trainer)
        self.counts_updates_by_game_step = "steps_per_update" in self._accepted - keys.keys()

    def nested(self) -> dict[str, Any]:
        behavior = _pick(self._keys, {"trainer", "pretraining", *_UNMOVED})
        behavior = _rename(behavior, trainer="trainer_type", pretraining="behavioral_cloning")
        if isinstance(self_play := behavior.get("self_play"), Mapping):
            renamed = {"play_against_current_self_ratio": "play_against_latest_model_ratio"}
            behavior["self_play"] = _rename(self_play, **renamed)
        network = _pick(self._keys, NetworkSettings.model_fields)
        if self._old.use_recurrent:
            network["memory"] = _pick(self._keys, MemorySettings.model_fields)
        return behavior | {
            "hyperparameters": self._hyperparameters(),
            "network_settings": network,
            "reward_signals": self._reward_signals(),
        }

    def _hyperparameters(self) -> dict[str, Any]:
        # Until 0.17, beta and epsilon fell whatever the learning rate did.
        implied: dict[str, Any] = {"beta_schedule": "linear", "epsilon_schedule": "linear"}
        implied["steps_per_update"] = self._old.train_interval / self._old.num_update
        if updates := self._old.reward_signal_num_update:
            implied[_SIGNAL_INTERVAL] = self._old.train_interval / updates
        # A default section holds the keys of every trainer, and each took its own.
        written = _pick(self._keys, self._accepted)
        return _pick(implied, self._accepted - written.keys()) | written

    def _reward_signals(self) -> Any:
        old, signals = self._old, self._keys.get("reward_signals")
        if "reward_signals" not in self._keys:
            signals = {"extrinsic": {"gamma": old.gamma}}
            if old.use_curiosity:
                signals["curiosity"] = {
                    "gamma": old.gamma,
                    "strength": old.curiosity_strength,
                    "network_settings": {"hidden_units": old.curiosity_enc_size},
                }
            return signals
        if not isinstance(signals, Mapping):
            return signals
        extrinsic = signals.get("extrinsic")
        gamma = extrinsic.get("gamma") if isinstance(extrinsic, Mapping) else None
        if self._keys.get("gamma", gamma) != gamma:
            warn_about(as_written("gamma", self._keys), _OVERRULED)
        if old.use_curiosity and "curiosity" not in signals:
            warn_about(as_written("use_curiosity", self._keys), _OVERRULED)
        return {name: _modern_signal(signal) for name, signal in signals.items()}


def _modern_signal(signal: Any) -> Any:
    if not isinstance(signal, Mapping):
        return signal
    dropped = _pick(signal, {"num_epoch", "samples_per_update"})
    for key in dropped:
        warn_about(key, "has no effect: a signal now learns along with the policy. Remove it.")
    modern = _pick(signal, signal.keys() - {"encoding_size", *dropped})
    if size := _pick(signal, {"encoding_size"}):
        modern.setdefault("network_settings", _rename(size, encoding_size="hidden_units"))
    return modern


def _pick(section: Mapping[str, Any], keys: Collection[str]) -> dict[str, Any]:
    return {key: value for key, value in section.items() if key in keys}


def _rename(section: Mapping[str, Any], **names: str) -> dict[str, Any]:
    return {respelled(key, names.get(key, key)): value for key, value in section.items()}
