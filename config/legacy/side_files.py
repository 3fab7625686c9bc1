"""Recognises the curriculum and sampler files of old releases, and shows them in today's form."""

from collections.abc import Mapping
from itertools import zip_longest
from pathlib import Path
from typing import Any

from brainforge.config.errors import UserError
from brainforge.config.yaml_file import dump_yaml

_CRITERIA = ("measure", "min_lesson_length", "signal_smoothing")


def refuse_side_file(data: Mapping[str, Any], path: Path) -> None:
    # Before 0.14, each brain had a JSON file of its own, named after it.
    sections = {path.stem: data} if "thresholds" in data else data
    curricula, samplers = {}, {}
    for name, section in sections.items():
        match section:
            case {"thresholds": list(), "parameters": dict(parameters)}:
                for parameter, values in parameters.items():
                    curricula[parameter] = {"curriculum": _lessons(name, section, values)}
            case {"sampler-type": kind, **numbers}:
                kind = str(kind).replace("_", "")
                samplers[name] = {"sampler_type": kind, "sampler_parameters": numbers}
    if parameters := curricula or samplers:
        raise UserError(
            f"{path} is a {'curriculum' if curricula else 'sampler'} file of an old ML-Agents, "
            "not a trainer configuration. Give the trainer's YAML, and add this to it:\n\n"
            + dump_yaml({"environment_parameters": parameters})
        )


def _lessons(behavior: str, curriculum: Mapping[str, Any], values: Any) -> list[dict[str, Any]]:
    values = values if isinstance(values, list) else [values]
    criteria = {"behavior": behavior} | {k: v for k, v in curriculum.items() if k in _CRITERIA}
    lessons: list[dict[str, Any]] = []
    for value, threshold in zip_longest(values, curriculum["thresholds"][: len(values[1:])]):
        lessons.append({"name": f"Lesson{len(lessons)}", "value": value})
        if threshold is not None:
            lessons[-1]["completion_criteria"] = criteria | {"threshold": threshold}
    return lessons
