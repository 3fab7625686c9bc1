"""The `sweep` section, which only `brainforge sweep` reads."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from brainforge.config.section import Section, describe


class Range(Section):
    min: float = Field(description="The lowest value to try.")
    max: float = Field(description="The highest value to try.")
    log: bool = Field(default=False, description="Give each power of ten the same chance.")

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.min > self.max:
            raise ValueError(f"min ({self.min:g}) is above max ({self.max:g}). Swap them.")
        if self.log and self.min <= 0:
            raise ValueError("a log range must lie above 0. Raise min, or take log out.")
        return self


def _read_dimension(data: Any) -> Any:
    if isinstance(data, Mapping):
        return Range.model_validate(data)
    if not (isinstance(data, list) and data):
        raise ValueError(
            f"{describe(data)} gives nothing to search. Write choices such as [64, 128], "
            "or a range such as {min: 1e-4, max: 1e-2, log: true}."
        )
    return data


Dimension = Annotated[Range | list[Any], BeforeValidator(_read_dimension)]


class SweepSettings(Section):
    place = "under sweep"

    parameters: dict[str, Dimension] = Field(
        default={}, description="What to try for each setting, by its dotted path in a behaviour."
    )
    behavior: str | None = Field(
        default=None, description="Whose score counts. Without it, the mean of all."
    )
    prune: bool = Field(default=True, description="Stop trials that fall behind the median.")
