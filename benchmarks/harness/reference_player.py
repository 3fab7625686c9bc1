"""The reference player's scenes, and the command that trains one with either trainer."""

from dataclasses import dataclass
from pathlib import Path

from benchmarks.harness.trainers import Contender
from benchmarks.timing.measure import free_port

SCENES = {
    "ball": [],
    "errand": [],
    "hybrid": [],
    "memory": [],
    "teams": ["--opponent", "random"],
    "visual": [],
}
"""Those that learn, each with the player's flags that its YAML was written for."""


@dataclass(frozen=True)
class ReferencePlayer:
    program: Path
    configs: Path  # the folder with a YAML for each scene

    def config(self, scene: str) -> Path:
        return self.configs / f"{scene}.yaml"

    def command(
        self, trainer: Contender, scene: str, seed: int, run: Path, config: Path | None = None
    ) -> list[str]:
        """It trains into the folder `run`, by the scene's own YAML unless `config` is given."""
        return [
            *(*trainer.command, str(config or self.config(scene))),
            *("--results-dir", str(run.parent), "--run-id", run.name, "--force"),
            *("--seed", str(seed), "--base-port", str(free_port())),
            *("--env", str(self.program), "--env-args", "--scene", scene, *SCENES[scene]),
        ]
