"""The `reward_signals` of a behaviour."""

import re
from collections.abc import Mapping
from typing import Annotated, Any

import yaml
from pydantic import BeforeValidator, Field, SerializeAsAny, create_model, model_validator

from brainforge.config.plugins import settings_class
from brainforge.config.section import Count, Fraction, Section, SettingError, as_written, warn_about
from brainforge.config.sections.network import NetworkSettings


class RewardSignalSettings(Section):
    """The settings that every reward signal has, and the only ones of `extrinsic`."""

    place = "under a reward signal, such as reward_signals.extrinsic"

    gamma: Fraction = Field(default=0.99, description="Discount of future rewards.")
    strength: float = Field(default=1.0, description="Factor on the reward.")
    network_settings: NetworkSettings = Field(
        default_factory=NetworkSettings, description="The signal's own network, if it has one."
    )


class LearnedSignalSettings(RewardSignalSettings):
    place = "under a curiosity, gail or rnd signal"

    learning_rate: float = Field(default=3e-4, ge=0, description="Adam's step size.")
    encoding_size: Count | None = Field(
        default=None, description="Deprecated: hidden_units, where network_settings is absent."
    )

    @model_validator(mode="before")
    @classmethod
    def _apply_encoding_size(cls, data: Any) -> Any:
        if not isinstance(data, Mapping) or data.get("encoding_size") is None:
            return data
        warn_about(
            as_written("encoding_size", data),
            "is deprecated, and counts only where the signal has no network_settings. "
            "Set hidden_units there.",
        )
        return {"network_settings": {"hidden_units": data["encoding_size"]}, **data}


class CuriositySettings(LearnedSignalSettings):
    """The settings of the `curiosity` signal."""


class GAILSettings(LearnedSignalSettings):
    place = "under reward_signals.gail"

    demo_path: str = Field(description="A .demo file, or a folder of them.")
    use_actions: bool = Field(default=False, description="The discriminator sees actions too.")
    use_vail: bool = Field(default=False, description="Give the discriminator a bottleneck.")


class RNDSettings(LearnedSignalSettings):
    learning_rate: float = Field(default=1e-4, ge=0, description="Adam's step size.")


class SignalSettings(LearnedSignalSettings):
    """The base of the settings of a user's own signal."""

    place = "under a reward signal of your own"

    type: str = Field(description="The signal's class, as module:Class or an entry point.")


SIGNAL_TYPES: dict[str, type[RewardSignalSettings]] = {
    "extrinsic": RewardSignalSettings,
    "curiosity": CuriositySettings,
    "gail": GAILSettings,
    "rnd": RNDSettings,
}

_RESERVED = ("actor", "critic", "senses", "target", "adam", "policy", "value", "q1", "q2")
_signal_fields: dict[str, Any] = {name: (kind, None) for name, kind in SIGNAL_TYPES.items()}
_SignalsByName = create_model("RewardSignals", __base__=Section, **_signal_fields)


def dropped_signals(written: Mapping[str, Any]) -> list[str]:
    """Return the signals that are set to false, in any of YAML's spellings."""
    switches = yaml.SafeLoader.bool_values
    return [name for name in SIGNAL_TYPES if switches.get(str(written.get(name)).lower()) is False]


def _read_signals(data: Any) -> dict[str, RewardSignalSettings]:
    own = {}
    if isinstance(data, Mapping):
        own, dropped = _own_signals(data), dropped_signals(data)
        data = {name: signal for name, signal in data.items() if name not in dropped}
    by_name = create_model("RewardSignals", __base__=_SignalsByName, **own) if own else None
    read = (by_name or _SignalsByName).model_validate(data)
    signals = {name: signal for name, signal in read if signal}
    if not signals:
        raise ValueError("there is no reward to learn from. Add 'extrinsic: {gamma: 0.99}'.")
    return signals


def _own_signals(data: Mapping[str, Any]) -> dict[str, Any]:
    """Return a pydantic field for each plug-in signal, which has its own name and a `type`."""
    fields = {}
    for name, signal in data.items():
        if name in SIGNAL_TYPES or not (isinstance(signal, Mapping) and "type" in signal):
            continue
        # The name becomes part of the names of layers, and a field of a section.
        if not re.fullmatch("[a-z][a-z0-9_]*", name) or name in _RESERVED or hasattr(Section, name):
            raise SettingError("this cannot name a signal. Use another, such as my_bonus.", name)
        try:
            kind = settings_class("reward_signals", signal["type"], SignalSettings)
        except ValueError as error:
            raise SettingError(str(error), name, "type") from error
        fields[str(name)] = (kind, None)
    return fields


RewardSignals = Annotated[
    dict[str, SerializeAsAny[RewardSignalSettings]], BeforeValidator(_read_signals)
]
