"""Dense JSON policies: a network of tanh layers that a few lines of any language can run."""

import json
import reprlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from mlagents_envs.base_env import BehaviorSpec
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from brainforge.config.errors import UserError
from brainforge.config.json_policy.output_heads import Head, OutputRows, output_rows, plain_heads
from brainforge.config.section import SettingError
from brainforge.config.text import describe_spec

LARGEST_FILE = 128 * 2**20
_FLOAT32 = np.finfo(np.float32)

_Number = Annotated[float, Field(strict=True, ge=float(_FLOAT32.min), le=float(_FLOAT32.max))]
_Positive = Annotated[float, Field(strict=True, ge=float(_FLOAT32.tiny), le=float(_FLOAT32.max))]
_Numbers = Annotated[list[_Number], Field(min_length=1, fail_fast=True)]

_EXPECTED = {
    "float_type": "a number",
    "finite_number": "a finite number",
    "greater_than_equal": "{ge:.2g} or more",
    "less_than_equal": "{le:.2g} or less",
    "int_type": "a whole number",
    "list_type": "a list",
    "model_type": "an object",
    "too_short": "a list that is not empty",
    "too_long": "a list of {max_length} at most",
}


class _Part(BaseModel):
    """A part of the file. Undeclared keys are allowed, and `PolicyFile.content` keeps them."""

    model_config = ConfigDict(allow_inf_nan=False, defer_build=True)


class DenseLayer(_Part):
    """One layer, with its weights flattened row by row."""

    weight: _Numbers
    bias: _Numbers

    @property
    def matrix(self) -> np.ndarray:
        """Return the weights as [outputs, inputs]."""
        return np.reshape(self.weight, (len(self.bias), -1))


class RLMetadata(_Part):
    action_clip: _Positive | None = Field(default=None, alias="actionClip")


class DensePolicy(_Part):
    input_dim: int = Field(alias="inputDim", strict=True, ge=1)
    input_mean: _Numbers = Field(alias="inputMean")
    input_std: list[_Positive] = Field(alias="inputStd", fail_fast=True)
    input_clip: _Positive | None = Field(default=None, alias="inputClip")
    layers: list[DenseLayer] = Field(min_length=1, max_length=100, fail_fast=True)
    heads: list[Head] | None = Field(default=None, min_length=1, fail_fast=True)
    rl: RLMetadata = Field(default_factory=RLMetadata)

    @field_validator("input_dim", mode="before")
    @classmethod
    def _allow_a_decimal_point(cls, value: Any) -> Any:
        return int(value) if isinstance(value, float) and value.is_integer() else value

    @field_validator("rl", mode="before")
    @classmethod
    def _allow_any_metadata(cls, value: Any) -> Any:
        return value if isinstance(value, dict) else {}

    @field_validator("heads", mode="wrap")
    @classmethod
    def _read_heads_strictly(cls, written: Any, read: Callable[[Any], Any]) -> Any:
        # YAML may say "3" or "Bernoulli", but a game's reader would misread them.
        heads = read(written)
        for index, head in enumerate(heads or ()):
            if written[index] != (plain := head.model_dump(exclude_unset=True, exclude_none=True)):
                raise SettingError(f"should be written {json.dumps(plain)}.", index)
        return heads

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        width = self.input_dim
        for key, numbers in (("inputMean", self.input_mean), ("inputStd", self.input_std)):
            if len(numbers) != width:
                raise SettingError(f"has {len(numbers)} numbers, but inputDim is {width}.", key)
        for index, layer in enumerate(self.layers):
            if len(layer.weight) != len(layer.bias) * width:
                raise SettingError(
                    f"has {len(layer.weight)} numbers, but {len(layer.bias)} outputs (the length "
                    f"of bias) by {width} inputs need {len(layer.bias) * width}.",
                    "layers",
                    index,
                    "weight",
                )
            width = len(layer.bias)
        return self


@dataclass(frozen=True)
class PolicyFile:
    """A checked policy, with the bytes that it came from, so that nothing in them is lost."""

    content: bytes
    source: Path
    policy: DensePolicy

    @classmethod
    def read(cls, path: Path) -> Self:
        if not path.is_file():
            raise UserError(f"There is no policy at {path}. Check init_path.")
        if (size := path.stat().st_size) > LARGEST_FILE:
            raise UserError(
                f"{path} has {size >> 20} MiB, and a JSON policy may have {LARGEST_FILE >> 20}. "
                "Check init_path, or use a smaller network."
            )
        return cls.parse(path.read_bytes(), path)

    @classmethod
    def parse(cls, content: bytes, source: Path) -> Self:
        try:
            return cls(content, source, DensePolicy.model_validate(json.loads(content)))
        except ValidationError as error:
            raise UserError(
                f"{source} is not a dense JSON policy: {_explain(error)} Correct the file, or the "
                "program that writes it."
            ) from error
        except (ValueError, RecursionError) as error:
            raise UserError(
                f"{source} is not valid JSON ({error}). Correct it, and save it as UTF-8."
            ) from error

    def rows_for(self, spec: BehaviorSpec, configured: list[Head] | None) -> OutputRows:
        """Map each action to its outputs, or refuse the spec. `configured` are the YAML's heads."""
        policy, source, actions = self.policy, self.source, spec.action_spec
        shapes = [sensor.shape for sensor in spec.observation_specs]
        if any(len(shape) > 1 for shape in shapes) or sum(map(sum, shapes)) != policy.input_dim:
            raise UserError(
                f"{source} takes a vector of {policy.input_dim} (its inputDim), but the behaviour "
                f"has {describe_spec(spec)}. It needs vector sensors alone, of that size together."
            )

        given = {f"of {source}": policy.heads, "in the YAML": configured}
        layouts = [output_rows(heads, actions, whose) for whose, heads in given.items() if heads]
        rows = layouts[0] if layouts else output_rows(plain_heads(actions), actions, "")
        if any(layout != rows for layout in layouts):
            raise UserError(
                f"{source} has heads of its own, and network_settings.heads differs from them. "
                "Take heads out of the YAML."
            )
        if (width := len(policy.layers[-1].bias)) != rows.width:
            raise UserError(
                f"The last layer of {source} has {width} outputs, but {len(rows.continuous)} "
                f"continuous actions and branches of {list(map(len, rows.branches))} logits need "
                f"{rows.width}. Use a policy for this behaviour or, if it has one logit for a "
                "two-way branch, give that a bernoulli head under network_settings.heads."
            )
        return rows


def is_policy_path(path: str | Path | None) -> bool:
    return Path(path or "").suffix.lower() == ".json"


def _explain(error: ValidationError) -> str:
    fault = error.errors()[0]
    path, context = fault["loc"], fault.get("ctx", {})
    if isinstance(raised := context.get("error"), SettingError):
        path += raised.path
    place = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
    place = place.removeprefix(".") or "the file"
    if raised:
        return f"{place}: {raised}"
    if fault["type"] == "missing":
        return f"{place} is missing."
    found = reprlib.repr(fault["input"])
    if expected := _EXPECTED.get(fault["type"]):
        return f"{place} should be {expected.format(**context)}, but is {found}."
    return f"{place} {fault['msg'].removeprefix('Input ')}, but is {found}."
