from argparse import ArgumentParser, Namespace
from pathlib import Path

from brainforge.output import CommandOutput, add_json_flag

SUMMARY = "Write one HTML page that shows and compares runs."
EXAMPLE = "results/first results/second --output report.html"


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("runs", nargs="+", type=Path, metavar="RUN", help="A run's folder or id, or their parent.")
    add("-o", "--output", type=Path, default="report.html", help="Default: report.html.")
    add_json_flag(parser)


def run(options: Namespace) -> CommandOutput:
    from brainforge.trainers.tools.report.page import write_report

    result = write_report(options.runs, options.output.expanduser())
    lines = [
        f"{', '.join(filter(None, [name, finding['behavior']]))}: {finding['message']}"
        for name, summary in result["runs"].items()
        for finding in summary["findings"]
    ]
    return CommandOutput(result, "\n".join([*lines, f"Wrote {result['output']}"]))
