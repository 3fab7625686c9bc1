from argparse import ArgumentParser, Namespace
from pathlib import Path

from brainforge.output import CommandOutput, add_json_flag, as_yaml

SUMMARY = "Describe a recording, a model or a run."
EXAMPLE = "Demos/Ball.demo"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("path", type=Path, help="A .demo, .onnx, checkpoint, run folder or run id.")
    add_json_flag(parser)


def run(options: Namespace) -> CommandOutput:
    from brainforge.trainers.tools.inspection import describe

    description = describe(options.path)
    return CommandOutput(description, as_yaml(description))
