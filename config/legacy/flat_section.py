"""Moves the keys of one brain in a flat trainer_config.yaml to where they are today."""

from collections.abc import Collection, Mapping
from typing import Any

from pydantic import create_model

from brainforge.config.section import Count, Fraction, Section, as_written, warn_about
from brainforge.config.sections.behavior import BehaviorSettings
from brainforge.config.sections.hyperparameters import TRAINER_TYPES, keys_of
from brainforge.config.sections.network import MemorySettings, NetworkSettings
from brainforge.config.yaml_file import respelled

NESTING_KEYS = {"trainer_type", "hyperparameters", "network_settings"}
_HYPERPARAMETERS = {key for name in TRAINER_TYPES for key in keys_of(name)}
FLAT_ONLY_KEYS = {"trainer", "gamma", *_HYPERPARAMETERS, *NetworkSettings.model_fields}
"""Only a flat file has these directly under a top-level name."""
_UNMOVED = BehaviorSettings.model_fields.keys() - NESTING_KEYS
_SIGNAL_INTERVAL = "reward_signal_steps_per_update"
_OVERRULED = "has no effect beside reward_signals, and never had. Set it there."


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
_kept: dict[str, Any] = dict.fromkeys(
    sorted({*FLAT_ONLY_KEYS, *_UNMOVED, *MemorySettings.model_fields} - set(_OldKeys.model_fields)),
    (Any, None),
)
_AllKeys = create_model("FlatSection", __base__=_OldKeys, **_kept)


def check_keys(keys: Mapping[str, Any]) -> None:
    """Validate a brain's keys. The old trainers ignored unknown ones, so only a typo fails."""
    _AllKeys.model_validate(keys)


class FlatSection:
    """One brain's keys in a flat file. `nested` returns them in today's shape."""

    def __init__(self, keys: Mapping[str, Any]) -> None:
        self._keys = dict(keys)
        if isinstance(signals := keys.get("reward_signals"), Mapping):
            intervals = _pick(signals, {_SIGNAL_INTERVAL, "reward_signal_num_update"})
            self._keys |= intervals | {"reward_signals": _pick(signals, signals.keys() - intervals)}
        self._old = _OldKeys.model_validate(_pick(self._keys, _OldKeys.model_fields))
        self._accepted = keys_of(self._old.trainer)
        self.counts_updates_by_game_step = (
            "steps_per_update" in self._accepted and "steps_per_update" not in keys
        )

    def nested(self) -> dict[str, Any]:
        behavior = _pick(self._keys, {"trainer", "pretraining", *_UNMOVED})
        behavior = _rename(behavior, trainer="trainer_type", pretraining="behavioral_cloning")
        if isinstance(self_play := behavior.get("self_play"), Mapping):
            behavior["self_play"] = _rename(
                self_play, play_against_current_self_ratio="play_against_latest_model_ratio"
            )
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
