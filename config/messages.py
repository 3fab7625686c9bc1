"""Turns what pydantic found wrong into lines of file, line, key, cause and cure."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from brainforge.config.section import SettingError, as_written, describe
from brainforge.config.yaml_file import WrittenKey

_SECTION = "a section of indented 'key: value' lines"
_EXPECTED = {
    "bool_parsing": "true or false",
    "bool_type": "true or false",
    "dict_type": _SECTION,
    "model_type": _SECTION,
    "float_parsing": "a number such as 0.5 or 3e-4",
    "float_type": "a number such as 0.5 or 3e-4",
    "int_parsing": "a whole number such as 64 or 5e5",
    "int_type": "a whole number such as 64 or 5e5",
    "list_type": "a list such as [a, b]",
    "tuple_type": "a pair such as [0, 1]",
    "string_type": "text",
}


def explain(error: ValidationError, data: Mapping[str, Any], below: tuple[str, ...] = ()) -> str:
    """Return one line for each fault in `data`. `below` is the path of the validated part."""
    # A default that was not made only follows from another fault.
    faults = [fault for fault in error.errors() if fault["type"] != "default_factory_not_called"]
    return "\n".join(dict.fromkeys(_explain_fault(fault, data, below) for fault in faults))


def locate(path: Sequence[str | int], data: Any) -> str:
    """Say where the user wrote the setting at `path`: a file, line and key path, or a flag."""
    origin, shown = "The configuration", ""
    # Skip the parts of the path that the user never wrote, as in a default or a shorthand.
    for step in path:
        if isinstance(data, list) and isinstance(step, int) and step < len(data):
            data, shown = data[step], f"{shown}[{step}]"
        elif isinstance(data, Mapping) and isinstance(step, str) and step in data:
            key = as_written(step, data)
            data, shown = data[step], f"{shown}.{step}"
            if isinstance(key, WrittenKey):
                origin = key.origin
            elif not isinstance(data, Mapping):
                return f"--{key.replace('_', '-')}"
    return f"{origin}, {shown.removeprefix('.')}"


def _explain_fault(fault: ErrorDetails, data: Mapping[str, Any], below: tuple[str, ...]) -> str:
    path, found = below + fault["loc"], describe(fault["input"])
    match fault["type"], fault.get("ctx", {}):
        case "value_error", {"error": error}:
            path += error.path if isinstance(error, SettingError) else ()
            cause = str(error)
        case "missing", _ if isinstance(path[-1], str):
            cause = f"the key {path[-1]!r} is missing. Add it."
        case "missing", _:
            cause = "a value is missing. Write a pair such as [0, 1]."
        case kind, _ if kind in _EXPECTED:
            cause = f"should be {_EXPECTED[kind]}, but is {found}."
        case _ if fault["msg"].startswith("Input "):
            cause = f"{fault['msg'].removeprefix('Input ')}, but is {found}."
        case _:
            cause = f"{fault['msg'].replace(' after validation', '')}."
    return f"{locate(path, data)}: {cause}"
