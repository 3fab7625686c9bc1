"""Runs a built-in scene as a process that takes the arguments of a Unity build."""

import argparse
import logging
from functools import partial

from brainforge.unity_envs.scenes import SCENES
from brainforge.unity_envs.scenes.player import ScenePlayer, unity_arguments


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, parents=[unity_arguments()])
    parser.add_argument("--scene", required=True, choices=SCENES)
    parser.add_argument("--agents", type=int, help="agents in each area")
    arguments = parser.parse_args()
    if arguments.agents is not None and arguments.agents < 1:
        parser.error(f"--agents is {arguments.agents}, but a scene needs at least 1.")

    logging.basicConfig(
        filename=arguments.log_file, filemode="w", level=logging.INFO, format="%(message)s"
    )
    try:
        ScenePlayer(partial(SCENES[arguments.scene], agents=arguments.agents)).play(arguments.port)
    except Exception:
        # Trainers discard a player's output, so the log is the only place to say why.
        logging.exception("The scene crashed.")
        raise SystemExit(1) from None


if __name__ == "__main__":
    main()
