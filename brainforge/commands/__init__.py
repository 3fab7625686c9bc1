"""Holds one module for each command. To add one, copy `inspect.py` and list it in `NAMES`.

A module has SUMMARY, EXAMPLE, `add_arguments(parser)` and `run(options)`. One that has a result
calls `add_json_flag` and returns a `CommandOutput`, which `cli.py` prints. Every command gets
`--debug`. All modules load for `--help`, so each imports its logic inside `run`.
"""

NAMES = ("train", "doctor", "check", "report", "inspect", "evaluate", "sweep", "export", "clone")
