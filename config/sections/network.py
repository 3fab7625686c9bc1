"""The `network_settings` of a behaviour or a reward signal."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Literal

from pydantic import Field, SerializeAsAny, ValidationError, field_validator

from brainforge.config.json_policy.output_heads import Head
from brainforge.config.plugins import settings_class
from brainforge.config.section import Count, Integer, Section

# Each name has a row in VISUAL_ENCODERS, in models/layers/encoders.py, which loads TensorFlow.
VisEncodeType = Literal["simple", "nature_cnn", "resnet", "match3", "fully_connected"]


class MemorySettings(Section):
    place = "under network_settings.memory"
    tolerates_unknown_keys = True

    sequence_length: Count = Field(default=64, description="Steps in one training sequence.")
    memory_size: Count = Field(
        default=128, multiple_of=2, description="Floats of memory; the LSTM has half as many units."
    )
    previous_action: bool = Field(default=False, description="The LSTM sees the last action too.")


class EncoderSettings(Section):
    """The base of each encoder's own settings."""

    type: str = Field(description="The encoder's class, as module:Class or an entry point.")
    sensors: list[str] | None = Field(
        default=None, min_length=1, description="Those it encodes. By default, all but buffers."
    )


class NetworkSettings(Section):
    place = "under network_settings"
    tolerates_unknown_keys = True
    retired_keys: ClassVar[Mapping[str, str]] = {
        "use_recurrent": "For an LSTM, write 'memory: {memory_size: 128, sequence_length: 64}' "
        "under network_settings."
    }

    normalize: bool = Field(
        default=False, description="Scale vector observations by their running mean and variance."
    )
    hidden_units: Count | tuple[Count, ...] = Field(
        default=128, description="Units in each dense layer, or a list with those of each."
    )
    num_layers: Integer = Field(default=2, ge=0, description="Dense layers after the encoders.")
    activation: Literal["swish", "relu", "tanh", "elu", "leaky_relu"] = Field(
        default="swish", description="Of the dense layers."
    )
    layer_norm: bool = Field(
        default=False, description="Standardise each dense layer's units before its activation."
    )
    architecture: Literal["standard", "classic"] = Field(
        default="standard", description="'classic' is the network of ML-Agents' first releases."
    )
    vis_encode_type: VisEncodeType = Field(
        default="simple", description="The encoder of each camera or grid."
    )
    encoder: SerializeAsAny[EncoderSettings] | None = Field(
        default=None, description="An encoder of your own, in place of the built-in ones."
    )
    memory: MemorySettings | None = Field(default=None, description="Adds an LSTM.")
    goal_conditioning_type: Literal["hyper", "none"] = Field(
        default="hyper", description="Whether goal observations generate the last layer's weights."
    )
    deterministic: bool = Field(
        default=False, description="Take the most likely action in place of a sampled one."
    )
    discrete_observations: dict[str, Count] = Field(
        default={}, description="Sensors to one-hot encode, each with its number of values."
    )
    heads: list[Head] | None = Field(
        default=None, min_length=1, description="The outputs of a JSON policy that has no heads."
    )

    @property
    def layer_sizes(self) -> tuple[int, ...]:
        if isinstance(self.hidden_units, tuple):
            return self.hidden_units
        return (self.hidden_units,) * max(1, self.num_layers)  # ML-Agents builds one for 0.

    @field_validator("encoder", mode="before")
    @classmethod
    def _read_encoder(cls, data: Any) -> Any:
        if not (isinstance(data, Mapping) and "type" in data):
            return data
        return settings_class("encoders", data["type"], EncoderSettings).model_validate(data)

    @field_validator("hidden_units", mode="wrap")
    @classmethod
    def _read_units(cls, value: Any, read: Callable[[Any], Any]) -> Any:
        # Pydantic's own message would list the failure of each side of the union.
        try:
            if units := read(value):
                return units
        except ValidationError:
            pass
        raise ValueError(f"{value!r} is neither a whole number above 0 nor a list of them.")
