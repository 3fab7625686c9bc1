"""The `network_settings` of a behaviour or a reward signal."""

from collections.abc import Mapping
from typing import ClassVar, Literal

from pydantic import Field

from brainforge.config.section import Count, Integer, Section


class MemorySettings(Section):
    place = "under network_settings.memory"
    tolerates_unknown_keys = True

    sequence_length: Count = Field(default=64, description="Steps in one training sequence.")
    memory_size: Count = Field(
        default=128, multiple_of=2, description="Floats of memory; the LSTM has half as many units."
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
    hidden_units: Count = Field(default=128, description="Units in each dense layer.")
    num_layers: Integer = Field(default=2, ge=0, description="Dense layers after the encoders.")
    vis_encode_type: Literal["simple", "nature_cnn", "resnet", "match3", "fully_connected"] = Field(
        default="simple", description="The encoder of each camera or grid."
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
