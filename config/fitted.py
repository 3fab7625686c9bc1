"""Merges what the user wrote into the settings that were fitted to a game, key by key."""

from collections.abc import Mapping
from contextlib import suppress
from math import inf
from typing import Any, NamedTuple

from pydantic import ValidationError

from brainforge.config.errors import UserError
from brainforge.config.messages import explain
from brainforge.config.plugins import trusting
from brainforge.config.section import deep_merge, section_of
from brainforge.config.sections.behavior import BehaviorSettings, inherits
from brainforge.config.sections.hyperparameters import keys_of


class Written(NamedTuple):
    """A run's file as it was read, and the flags that reach every behaviour."""

    file: Mapping[str, Any] = {}
    flags: Mapping[str, Any] = {}

    def lay_over(self, name: str, fitted: Mapping[str, Any]) -> BehaviorSettings:
        """Return the behaviour's settings: `fitted`, overridden by whatever the user wrote."""
        own = section_of(section_of(self.file, "behaviors"), name)
        defaults = section_of(self.file, "default_settings") if inherits(own) else {}
        written = deep_merge(deep_merge(defaults, own), self.flags)

        hyperparameters = fitted["hyperparameters"] | _room_for(written, fitted["hyperparameters"])
        accepted = keys_of(written.get("trainer_type", fitted["trainer_type"]))
        if "num_epoch" not in accepted:  # With a replay buffer, the sizes mean something else.
            accepted = set()
        kept = {key: value for key, value in hyperparameters.items() if key in accepted}
        data = deep_merge({**fitted, "hyperparameters": kept}, written)
        try:
            with trusting(False):  # A fit may come from a checkpoint, and must name no code.
                BehaviorSettings.model_validate(fitted)
            with trusting():
                return BehaviorSettings.model_validate(data)
        except ValidationError as error:
            raise UserError(explain(error, data)) from error


def with_room_for_fit(data: dict[str, Any]) -> dict[str, Any]:
    """Adjust the default sizes, which the fit will replace, so that they refuse no written size."""

    def widen(section: Any) -> Any:
        sizes = {"batch_size": 1024, "buffer_size": 10240}
        room = _room_for(section, sizes)
        return deep_merge({"hyperparameters": room}, section) if room else section

    listed = {name: widen(section) for name, section in section_of(data, "behaviors").items()}
    defaults = widen(section_of(data, "default_settings"))
    widened = {"behaviors": listed, "default_settings": defaults}
    return data | {key: section for key, section in widened.items() if section}


def _room_for(written: Any, sizes: Mapping[str, Any]) -> dict[str, int]:
    """Return the sizes to change so that a sequence fits in a batch, and a batch in the buffer."""
    given = section_of(written, "hyperparameters")
    network = section_of(written, "network_settings")
    least = 0.0
    if isinstance(memory := network.get("memory"), Mapping):
        # A batch that held a single sequence would come from one episode alone.
        least = max(_number(memory, "sequence_length", 64), sizes["buffer_size"] // 4)
    batch = min(max(sizes["batch_size"], least), _number(given, "buffer_size", inf))
    buffer = max(sizes["buffer_size"], _number(given, "batch_size", batch))
    needed = {"batch_size": int(batch), "buffer_size": int(buffer)}
    return {key: size for key, size in needed.items() if key not in given and size != sizes[key]}


def _number(section: Mapping[str, Any], key: str, default: float) -> float:
    with suppress(KeyError, TypeError, ValueError):  # absent, or wrong and reported later
        if 1 <= (number := float(section[key])) < inf:
            return number
    return default
