"""The `environment_parameters`: samplers, and curricula of lessons."""

import logging
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

import yaml
from pydantic import (
    BeforeValidator,
    Field,
    PlainSerializer,
    ValidationInfo,
    field_validator,
    model_validator,
)

from brainforge.config.section import Float32, Integer, Section, Seed, SettingError, choose

logger = logging.getLogger(__name__)


class Sampler(Section):
    """The base of the distributions from which the game draws a parameter."""

    place = "under sampler_parameters"
    sampler_type: ClassVar[str]

    seed: Seed = Field(default=-1, description="-1 derives one from the seed of the run.")


class ConstantSampler(Sampler):
    sampler_type = "constant"

    value: Float32 = Field(default=0.0, description="The value; true and false are 1 and 0.")

    @field_validator("value", mode="before")
    @classmethod
    def _read_switch(cls, value: Any) -> Any:
        switches = yaml.SafeLoader.bool_values
        return switches.get(value.lower(), value) if isinstance(value, str) else value


class UniformSampler(Sampler):
    sampler_type = "uniform"

    min_value: Float32 = Field(default=0.0, description="The lowest value.")
    max_value: Float32 = Field(default=1.0, description="The highest value.")

    @model_validator(mode="after")
    def _check_range(self) -> Self:
        _check_order(self.min_value, self.max_value, "min_value")
        return self


class GaussianSampler(Sampler):
    sampler_type = "gaussian"

    mean: Float32 = Field(default=1.0, description="The mean.")
    st_dev: Float32 = Field(default=1.0, ge=0, description="The standard deviation.")


class MultiRangeSampler(Sampler):
    sampler_type = "multirangeuniform"

    intervals: list[tuple[Float32, Float32]] = Field(
        default=[(0.0, 1.0)], min_length=1, description="Pairs of lowest and highest value."
    )

    @model_validator(mode="after")
    def _check_ranges(self) -> Self:
        for index, (low, high) in enumerate(self.intervals):
            _check_order(low, high, "intervals", index)
        return self


def _check_order(low: float, high: float, *path: str | int) -> None:
    if low > high:
        raise SettingError(
            f"the minimum ({low:g}) is above the maximum ({high:g}). Put the lower one first.",
            *path,
        )


SAMPLER_TYPES = {kind.sampler_type: kind for kind in Sampler.__subclasses__()}


class _WrittenSampler(Section):
    """A sampler in the form that files use: its type, and its parameters below."""

    tolerates_unknown_keys = True

    sampler_type: Annotated[str, BeforeValidator(lambda value: choose(value, SAMPLER_TYPES))]
    sampler_parameters: Sampler

    @field_validator("sampler_parameters", mode="before")
    @classmethod
    def _read_parameters(cls, data: Any, info: ValidationInfo) -> Sampler:
        if "sampler_type" not in info.data:  # it was wrong, and is reported
            return Sampler()
        return SAMPLER_TYPES[info.data["sampler_type"]].model_validate(data)


def _read_sampler(data: Any) -> Sampler:
    if isinstance(data, Sampler):
        return data
    if isinstance(data, Mapping):
        return _WrittenSampler.model_validate(data).sampler_parameters
    return ConstantSampler(value=data)


def _write_sampler(sampler: Sampler) -> dict[str, Any]:
    return {"sampler_type": sampler.sampler_type, "sampler_parameters": sampler.model_dump()}


class CompletionCriteria(Section):
    place = "under a lesson's completion_criteria"
    tolerates_unknown_keys = True

    behavior: str = Field(description="The behaviour whose results count.")
    measure: Literal["reward", "group_reward", "progress", "elo"] = Field(
        default="reward", description="A mean return, the share of the run done, or the rating."
    )
    threshold: float = Field(default=0.0, description="The lesson ends above this measure.")
    min_lesson_length: Integer = Field(default=0, ge=0, description="Episodes to finish first.")
    signal_smoothing: bool = Field(default=True, description="Smooth the reward between checks.")
    require_reset: bool = Field(default=False, description="Reset the game when the lesson ends.")

    @model_validator(mode="after")
    def _check_progress(self) -> Self:
        if self.measure == "progress" and not 0 <= self.threshold <= 1:
            raise SettingError(
                f"progress runs from 0 to 1, but the threshold is {self.threshold:g}. "
                "Give a share of max_steps, or use 'measure: reward'.",
                "threshold",
            )
        return self


class Lesson(Section):
    place = "in a lesson of a curriculum"

    name: str = Field(description="Shown when the lesson starts.")
    value: Annotated[Sampler, BeforeValidator(_read_sampler), PlainSerializer(_write_sampler)] = (
        Field(description="A number or a sampler.")
    )
    completion_criteria: CompletionCriteria | None = Field(
        default=None, description="When to go on to the next lesson."
    )


class EnvironmentParameter(Section):
    """A parameter's curriculum. A constant or a sampler is read as a single lesson."""

    place = "under a name in environment_parameters"

    curriculum: list[Lesson] = Field(min_length=1, description="The lessons, in order.")

    @model_validator(mode="after")
    def _check_lessons_end(self) -> Self:
        for index, lesson in enumerate(self.curriculum[:-1]):
            if lesson.completion_criteria is None:
                raise SettingError(
                    f"the lesson {lesson.name!r} would never end. "
                    "Give completion_criteria to every lesson but the last.",
                    "curriculum",
                    index,
                )
        if (last := self.curriculum[-1]).completion_criteria:
            logger.warning("The last lesson, %r, never ends: its criteria are ignored.", last.name)
        return self


def _as_curricula(data: Any) -> Any:
    if not isinstance(data, Mapping):
        return {} if data is None else data
    for name in data:
        if not name.isascii():
            raise SettingError(
                "Unity takes only ASCII names for parameters. Rename it here and in the game.", name
            )
    return {name: _as_curriculum(name, value) for name, value in data.items()}


def _as_curriculum(name: str, data: Any) -> Any:
    """Wrap a bare number or sampler in a curriculum of one lesson."""
    if isinstance(data, EnvironmentParameter):
        return data
    if isinstance(data, Mapping) and (
        "curriculum" in data or data.keys().isdisjoint(_WrittenSampler.model_fields)
    ):
        return data
    return {"curriculum": [{"name": name, "value": data}]}


EnvironmentParameters = Annotated[dict[str, EnvironmentParameter], BeforeValidator(_as_curricula)]
