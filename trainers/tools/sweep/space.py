"""Holds the settings that a sweep varies, and makes a configuration from each choice of values."""

import json
import random
from collections.abc import Iterable, Iterator, Mapping
from functools import reduce
from operator import getitem
from typing import Any

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from brainforge.config.errors import UserError
from brainforge.config.loading import PRESETS, load_settings
from brainforge.config.plugins import trusting
from brainforge.config.section import deep_merge
from brainforge.config.sections import hyperparameters
from brainforge.config.sections.behavior import BehaviorSettings
from brainforge.config.sections.sweep import Dimension, Range
from brainforge.config.settings import RunSettings

Values = Mapping[str, Any]  # by dotted path
_ATTEMPTS = 30
_RANGES: list[tuple[type, str, float, float, bool]] = [
    (object, "learning_rate", 3e-5, 3e-3, True),
    (hyperparameters.OnPolicySettings, "beta", 1e-4, 3e-2, True),
    (hyperparameters.OnPolicySettings, "lambd", 0.85, 0.99, False),
    (hyperparameters.OnPolicySettings, "num_epoch", 2, 10, False),
    (hyperparameters.OffPolicySettings, "tau", 1e-3, 3e-2, True),
    (hyperparameters.SACSettings, "init_entcoef", 0.01, 1, True),
    (hyperparameters.ExploringSettings, "noise", 0.1, 1.0, False),
]


class SearchSpace:
    """Holds Optuna's distribution for each path. A wrong path or value is refused up front."""

    def __init__(self, settings: RunSettings, scene: str | None) -> None:
        self.settings, self.scene, self.base = settings, scene, _as_config(settings)
        self._sections: dict[tuple[str, ...], BehaviorSettings]
        self._sections = {("behaviors", name): each for name, each in settings.behaviors.items()}
        if settings.default_settings or not settings.behaviors:
            self._sections["default_settings",] = settings.default_settings or BehaviorSettings()
        self.present: dict[str, Any] = {}  # the configuration's own values, in the default space
        self._dimensions = settings.sweep.parameters or self._default(settings)
        self._choices: dict[str, dict[Any, Any]] = {}  # from what Optuna keeps, to the value
        self.distributions = {path: self._distribution(path) for path in self._dimensions}

    def values(self, parameters: Values) -> dict[str, Any]:
        """Return the settings' values that Optuna's parameters stand for."""
        return {path: self._choices.get(path, {}).get(p, p) for path, p in parameters.items()}

    def config(self, values: Values) -> dict[str, Any]:
        config = self.base
        for path, value in values.items():
            for place in self._places(path):
                config = deep_merge(config, reduce(lambda v, key: {key: v}, place[::-1], value))
        return config

    def check(self, values: Values) -> RunSettings:
        with trusting():  # Every choice comes from the user's own file.
            return load_settings(self.config(values), preset=PRESETS.get(self.scene or ""))

    def _default(self, settings: RunSettings) -> dict[str, Dimension]:
        sections, dimensions = self._sections, {}
        if (scored := ("behaviors", settings.sweep.behavior or "")) in sections:
            sections = {scored: sections[scored]}
        keeps_network = bool(settings.checkpoint_settings.initialize_from)
        for place, section in sections.items():
            for path, dimension, now in default_dimensions(section, keeps_network):
                path = ".".join([*place, path]) if len(self._sections) > 1 else path
                dimensions[path], self.present[path] = dimension, now
        return dimensions

    def _places(self, path: str) -> list[tuple[str, ...]]:
        for section in sorted(self._sections, reverse=True):  # `A.B` must come before `A`.
            if path.startswith(prefix := ".".join(section) + "."):
                return [(*section, *path.removeprefix(prefix).split("."))]
        return [(*section, *path.split(".")) for section in self._sections]

    def _distribution(self, path: str) -> BaseDistribution:
        dimension = self._dimensions[path]
        read = [self._read(path, value) for value in _extremes(dimension)]
        if not isinstance(dimension, Range):
            pairs = zip(read, dimension, strict=True)
            self._choices[path] = dict(_choice(value, written) for value, written in pairs)
            return CategoricalDistribution(list(self._choices[path]))
        if not all(type(bound) in (int, float) for bound in read):
            raise UserError(f"The sweep's {path} is not a number. Give it a list of choices.")
        kind = IntDistribution if isinstance(read[0], int) else FloatDistribution
        return kind(read[0], read[1], log=dimension.log)

    def _read(self, path: str, value: Any) -> Any:
        """Return a value as its setting parses it, trying other paths' values until it fits."""
        draw, first_error = random.Random(0).choice, None
        others: dict[str, Any] = {}
        for _ in range(_ATTEMPTS):
            try:
                settings = self.check(others | {path: value}).model_dump(mode="json")
                return reduce(getitem, self._places(path)[0], settings)
            except (KeyError, TypeError):  # Some sections let an unknown key pass.
                raise UserError(f"The sweep's {path} is no setting. Check its spelling.") from None
            except UserError as error:
                first_error = first_error or error
                others = {other: draw(_extremes(d)) for other, d in self._dimensions.items()}
        raise UserError(f"The sweep cannot set {path} to {value!r}.\n{first_error}")


def _extremes(dimension: Dimension) -> list[Any]:
    return [dimension.min, dimension.max] if isinstance(dimension, Range) else dimension


def _choice(read: Any, written: Any) -> tuple[Any, Any]:
    """Return a choice's key and value. Optuna keeps plain keys, so lists and sections use JSON."""
    if isinstance(read, dict):  # As it was read, it would also hold keys that others vary.
        return json.dumps(written), written
    return json.dumps(read) if isinstance(read, list) else read, read


def _as_config(settings: RunSettings) -> dict[str, Any]:
    """Return only the given settings, so that a default that follows a varied one still does."""
    config = settings.model_dump(mode="json", exclude_unset=True)
    if settings.environment_parameters:
        config["environment_parameters"] = settings.resolved()["environment_parameters"]
    config.pop("checkpoint_settings", None)
    config.get("env_settings", {}).pop("ray_address", None)  # Each trial keeps to one machine.
    if settings.checkpoint_settings.initialize_from:
        kept = {"initialize_from", "results_dir"}
        config["checkpoint_settings"] = settings.checkpoint_settings.model_dump(include=kept)
    return config


def default_dimensions(
    settings: BehaviorSettings, keeps_network: bool
) -> Iterator[tuple[str, Dimension, Any]]:
    """Yield each setting's path, the values to try, and its present value."""
    hyper, network = settings.hyperparameters, settings.network_settings
    for kind, key, low, high, log in _RANGES:
        if isinstance(hyper, kind) and (now := getattr(hyper, key)):  # 0 means "switched off".
            wide = Range(min=min(low, now), max=max(high, now), log=log)
            yield f"hyperparameters.{key}", wide, now

    batch, buffers = hyper.batch_size, [hyper.buffer_size]
    if isinstance(hyper, hyperparameters.OnPolicySettings):
        buffers = [size for size in _around(hyper.buffer_size) if size >= batch]
        yield _among("hyperparameters.buffer_size", buffers, hyper.buffer_size)
    smallest = network.memory.sequence_length if network.memory else 1
    batches = [size for size in _around(batch) if smallest <= size <= min(buffers)]
    yield _among("hyperparameters.batch_size", batches, batch)
    if isinstance(hyper, hyperparameters.OffPolicySettings):
        steps = hyper.steps_per_update
        yield _among("hyperparameters.steps_per_update", [steps / 2, steps * 2], steps)

    if extrinsic := settings.reward_signals.get("extrinsic"):
        yield _among("reward_signals.extrinsic.gamma", [0.9, 0.95, 0.99, 0.995], extrinsic.gamma)
    if isinstance(network.hidden_units, int) and not (keeps_network or settings.init_path):
        yield _among("network_settings.hidden_units", [64, 128, 256], network.hidden_units)


def _around(size: int) -> list[int]:
    return [size // 2, size, size * 2]


def _among(path: str, options: Iterable[Any], now: Any) -> tuple[str, Dimension, Any]:
    return path, sorted({*options, now}), now
