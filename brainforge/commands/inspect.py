from argparse import ArgumentParser, Namespace
from pathlib import Path

from brainforge.flags import add_flags
from brainforge.output import add_json_flag, print_result

SUMMARY = "Describe a recording, a model or a run."
EXAMPLE = "Demos/Ball.demo"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("path", type=Path, help="A .demo, .onnx, checkpoint, run folder or run id.")
    add_json_flag(parser)
    add_flags(parser, "debug")


def run(options: Namespace) -> None:
    from brainforge.trainers.tools.inspection import describe

    print_result(options, describe(options.path))
