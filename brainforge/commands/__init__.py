"""One module for each command, with SUMMARY, EXAMPLE, `add_arguments(parser)` and `run(options)`.

All of them load for `--help`, so each imports its logic inside `run`.
"""

NAMES = (
    "train",
    "doctor",
    "check",
    "report",
    "inspect",
    "evaluate",
    "sweep",
    "export",
    "clone",
)
