"""A sweep's ranking as text."""

from typing import Any

from brainforge.config.text import aligned, printable


def as_text(report: dict[str, Any]) -> str:
    trials = report["trials"]
    paths = list(dict.fromkeys(path for trial in trials for path in trial["parameters"]))
    keys = [path.rpartition(".")[2] for path in paths]
    rows = [["Trial", "State", "Score", *(keys if len(set(keys)) == len(keys) else paths)]]
    for trial in trials:
        cells = [
            trial["number"],
            trial["state"],
            trial["score"],
            *map(trial["parameters"].get, paths),
        ]
        rows.append([_cell(value) for value in cells])
    best = f"The best settings are in {report['best']}" if report["best"] else "None is complete."
    return printable("\n".join([*aligned(rows), "", best]))


def _cell(value: object) -> str:
    return "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)
