"""Times the whole command of each trainer, from launch to exit, on the reference player's configs.

python benchmarks/short_runs.py --player path/to/ReferencePlayer --official path/to/mlagents-learn
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.harness.reference_player import SCENES, ReferencePlayer
from benchmarks.harness.trainers import Contender, brainforge, official

CONFIGS = Path(__file__).resolve().parents[2] / "shared" / "reference-player" / "configs"
SELF_PLAY = "teams-self-play"
NAMES = [*SCENES, SELF_PLAY]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES, help=f"of: {', '.join(NAMES)}")
    parser.add_argument("--player", type=Path, required=True, help="the reference player")
    parser.add_argument(
        "--official", type=Path, help="path of mlagents-learn; without it, only ours runs"
    )
    parser.add_argument("--configs", type=Path, default=CONFIGS, help="the player's config folder")
    arguments = parser.parse_args()

    player = ReferencePlayer(arguments.player.absolute(), arguments.configs.absolute())
    trainers = [brainforge(), *([official(arguments.official)] if arguments.official else [])]
    print("| Config |", *(f"{trainer.name} |" for trainer in trainers))
    print("|---" * (1 + len(trainers)) + "|")
    for name in arguments.names:
        seconds = [time_run(trainer, player, name) for trainer in trainers]
        print(f"| `{name}` |", *(f"{figure:.1f} s |" for figure in seconds), flush=True)


def time_run(trainer: Contender, player: ReferencePlayer, name: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder, name)
        if name == SELF_PLAY:  # The trainer plays both teams, so the player gets no opponent.
            command = player.command(trainer, "teams", 1, run, player.config(name))
            command = command[: -len(SCENES["teams"])]
        else:
            command = player.command(trainer, name, 1, run)
        launched = time.perf_counter()
        ended = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if ended.returncode:
            raise SystemExit(f"{trainer.name} did not finish {name}:\n{ended.stderr[-2000:]}")
        return time.perf_counter() - launched


if __name__ == "__main__":
    main()
