"""Defines the search space of a configuration that names none. It includes the present values."""

from collections.abc import Iterable, Iterator
from typing import Any

from brainforge.config.sections.sweep import Dimension, Range
from brainforge.config.settings import (
    BehaviorSettings,
    ExploringSettings,
    OffPolicySettings,
    OnPolicySettings,
    SACSettings,
)

_RANGES: list[tuple[type, str, float, float, bool]] = [
    (object, "learning_rate", 3e-5, 3e-3, True),
    (OnPolicySettings, "beta", 1e-4, 3e-2, True),
    (OnPolicySettings, "lambd", 0.85, 0.99, False),
    (OnPolicySettings, "num_epoch", 2, 10, False),
    (OffPolicySettings, "tau", 1e-3, 3e-2, True),
    (SACSettings, "init_entcoef", 0.01, 1, True),
    (ExploringSettings, "noise", 0.1, 1.0, False),
]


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
    if isinstance(hyper, OnPolicySettings):
        buffers = [size for size in _around(hyper.buffer_size) if size >= batch]
        yield _choice("hyperparameters.buffer_size", buffers, hyper.buffer_size)
    smallest = network.memory.sequence_length if network.memory else 1
    batches = [size for size in _around(batch) if smallest <= size <= min(buffers)]
    yield _choice("hyperparameters.batch_size", batches, batch)
    if isinstance(hyper, OffPolicySettings):
        steps = hyper.steps_per_update
        yield _choice("hyperparameters.steps_per_update", [steps / 2, steps * 2], steps)

    if extrinsic := settings.reward_signals.get("extrinsic"):
        yield _choice("reward_signals.extrinsic.gamma", [0.9, 0.95, 0.99, 0.995], extrinsic.gamma)
    if isinstance(network.hidden_units, int) and not (keeps_network or settings.init_path):
        yield _choice("network_settings.hidden_units", [64, 128, 256], network.hidden_units)


def _around(size: int) -> list[int]:
    return [size // 2, size, size * 2]


def _choice(path: str, options: Iterable[Any], now: Any) -> tuple[str, Dimension, Any]:
    return path, sorted({*options, now}), now
