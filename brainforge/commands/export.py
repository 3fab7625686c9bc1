from argparse import ArgumentParser, Namespace
from pathlib import Path

SUMMARY = "Write a run's policy as ONNX or JSON."
EXAMPLE = "results/ppo -o ball.json"


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("target", type=Path, metavar="RUN", help="A run's folder or id, or a checkpoint.")
    add("--behavior", metavar="NAME", help="Which one, if the run has several.")
    add("--step", type=int, metavar="N", help="Which checkpoint. Default: the latest.")
    add("-o", "--output", type=Path, metavar="FILE", help="Default: <Behavior>-<step>.<format>.")
    add("--format", choices=("onnx", "json"), help="Default: the output's suffix, or onnx.")
    add("--package", metavar="VERSION", help="The ML-Agents package. Default: the game's.")
    add("--deterministic", action="store_true", help="Always give the most likely actions.")
    add("--trust-code", action="store_true", help="Import the plug-ins that the run names.")


def run(options: Namespace) -> None:
    from brainforge.trainers.tools.export import export

    export(**{key: value for key, value in vars(options).items() if key not in ("run", "debug")})
