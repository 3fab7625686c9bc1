"""The reference player's scenes, with the settings and the flags that train each."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

SCENES = ("ball", "errand", "hybrid", "memory", "teams", "visual")  # These are the ones that learn.
SELF_PLAY = "teams-self-play"
# Under self-play the trainer plays both teams, so the player provides no opponent.
_PLAYER_FLAGS = {"teams": ["teams", "--opponent", "random"], SELF_PLAY: ["teams"]}


@dataclass(frozen=True)
class ReferencePlayer:
    """The program that runs Unity's own runtime, and the folder with a YAML for each scene."""

    program: Path
    configs: Path

    def document(self, name: str) -> dict[str, Any]:
        return yaml.safe_load((self.configs / f"{name}.yaml").read_text(encoding="utf-8"))

    def flags(self, name: str) -> list[str]:
        """Return the trainer's last flags, which start the scene that the YAML was written for."""
        scene = _PLAYER_FLAGS.get(name, [name])
        return ["--env", str(self.program.absolute()), "--env-args", "--scene", *scene]
