"""What all sections of the configuration share: how they read keys, numbers and choices."""

import difflib
import inspect
import logging
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import Annotated, Any, ClassVar, Literal, get_args, get_origin

import pydantic

from brainforge.config.yaml_file import WrittenKey

logger = logging.getLogger(__name__)

# A difflib ratio. A typo of a letter or two scores higher; memory_size against memory, lower.
NEAR_MISS = 0.75


class SettingError(ValueError):
    """Raised by a validator to blame a key below the one that it checks."""

    def __init__(self, message: str, *path: str | int) -> None:
        super().__init__(message)
        self.path = path


def _read_integer(value: Any) -> Any:
    """Accept a whole number in scientific notation, such as 5e5."""
    if isinstance(value, str):
        with suppress(ValueError):
            if (number := float(value)).is_integer():
                return int(number)
    return value


def _check_float32(value: float) -> float:
    if abs(value) > 3.4e38:
        raise ValueError(f"{value:g} is too large for Unity's 32-bit floats. Stay within 3.4e38.")
    return value


Integer = Annotated[int, pydantic.BeforeValidator(_read_integer)]
Count = Annotated[Integer, pydantic.Field(ge=1)]
Fraction = Annotated[float, pydantic.Field(ge=0, le=1)]
# These are limited to what a message to the player can hold.
Int32 = Annotated[Integer, pydantic.Field(ge=-(2**31), lt=2**31)]
Float32 = Annotated[float, pydantic.AfterValidator(_check_float32)]
Seed = Annotated[Integer, pydantic.Field(ge=-1, lt=2**31)]


class Section(pydantic.BaseModel):
    """The base of every section of settings. It never drops an unknown key silently."""

    model_config = pydantic.ConfigDict(allow_inf_nan=False, defer_build=True, frozen=True)

    place: ClassVar[str] = ""
    """Completes "It belongs ...", for a key of this class that is found elsewhere."""
    tolerates_unknown_keys: ClassVar[bool] = False
    """True where mlagents-learn ignores them, so that files which work there work here."""
    retired_keys: ClassVar[Mapping[str, str]] = {}
    """Keys of older releases, and what to write in their place."""

    @pydantic.model_validator(mode="before")
    @classmethod
    def _check_keys(cls, data: Any) -> Any:
        if isinstance(data, Mapping) and cls.model_config.get("extra") != "allow":
            for key in data:
                if key not in cls.model_fields:
                    cls._report_unknown(key)
        return data

    @pydantic.field_validator("*", mode="before")
    @classmethod
    def _read_choice(cls, value: Any, info: pydantic.ValidationInfo) -> Any:
        annotation = cls.model_fields[str(info.field_name)].annotation
        return choose(value, get_args(annotation)) if get_origin(annotation) is Literal else value

    @classmethod
    def _report_unknown(cls, key: str) -> None:
        near_miss = _nearest(key, cls.model_fields, NEAR_MISS)
        advice = cls._advice_on(key)
        if cls.tolerates_unknown_keys and not near_miss:
            warn_about(key, f"is not a setting here and has no effect. {advice}")
        else:
            raise SettingError(f"unknown key. {advice}", key)

    @classmethod
    def _advice_on(cls, key: str) -> str:
        if key in cls.retired_keys:
            return cls.retired_keys[key]
        if near_miss := _nearest(key, cls.model_fields, NEAR_MISS):
            return f"Did you mean {near_miss!r}?"
        if places := dict.fromkeys(_places_of(key, Section)):
            return f"It belongs {' or '.join(places)}."
        return list_options(key, cls.model_fields)


def choose(value: Any, options: Collection[str]) -> str:
    """Return the option that `value` spells, in any letter case."""
    choice = str(value).lower() if isinstance(value, str) else ""
    if choice not in options:
        raise ValueError(f"{describe(value)} is not a choice. {list_options(choice, options)}")
    return choice


def describe(value: Any) -> str:
    """Format a value for an error message."""
    match value:
        case None:
            return "an empty value"
        case Mapping():
            return "a section"
        case list():
            return "a list"
    return repr(value)


def warn_about(key: str, message: str) -> None:
    """Log a warning about a key, only once however many behaviours inherit it from a file."""
    if not isinstance(key, WrittenKey):
        logger.warning("%r %s", key, message)
    elif not key.has_warning:
        key.has_warning = True
        logger.warning("%s: %r %s", key.origin, key, message)


def as_written(key: str, section: Mapping[str, Any]) -> str:
    """Return the section's own copy of `key`, which carries its file and line."""
    return next(written for written in section if written == key)


def section_of(data: Any, key: str) -> Mapping[str, Any]:
    """Return the section at `key`. Any other value counts as empty, and is reported later."""
    section = data.get(key) if isinstance(data, Mapping) else None
    return section if isinstance(section, Mapping) else {}


def deep_merge(base: Any, update: Any) -> Any:
    """Return `base` with `update` applied: sections are merged, and other values replaced."""
    if not (isinstance(base, Mapping) and isinstance(update, Mapping)):
        return update
    merged = dict(base)
    for key, value in update.items():
        if not isinstance(value, Mapping):
            merged.pop(key, None)  # Otherwise the old key, with its line, would stay.
        merged[key] = deep_merge(base.get(key), value)
    return merged


def _nearest(word: str, options: Collection[str], cutoff: float = 0.6) -> str | None:
    return next(iter(difflib.get_close_matches(word.lower(), options, 1, cutoff)), None)


def list_options(word: str, options: Collection[str]) -> str:
    nearest = _nearest(word, options)
    guess = f"Did you mean {nearest!r}? " if nearest else ""
    return f"{guess}Choose from: {', '.join(options)}."


def _places_of(key: str, section: type[Section]) -> Iterator[str]:
    if section.place and key in section.model_fields and key in inspect.get_annotations(section):
        yield section.place
    for subclass in section.__subclasses__():
        yield from _places_of(key, subclass)
