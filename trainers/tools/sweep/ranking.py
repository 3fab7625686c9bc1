"""Writes a sweep's ranking and its best settings to files, and lays the ranking out as a table."""

import json
from typing import Any

import yaml

from brainforge.config.text import aligned
from brainforge.trainers.checkpoints.files import write_atomically
from brainforge.trainers.tools.sweep.folder import SweepFolder
from brainforge.trainers.tools.sweep.study import Study


def write_ranking(study: Study, folder: SweepFolder) -> dict[str, Any]:
    """Write best.yaml, if a trial is complete, and ranking.json. Return what the latter holds."""
    results = study.ranking()
    if best := next((result for result in results if result.state == "complete"), None):
        # Going through JSON drops the keys' line numbers, and YAML's anchors for shared parts.
        config = json.loads(json.dumps(study.config(best.parameters)))
        heading = f"# Trial {best.number}, which scored {best.score:.6g}.\n"
        write_atomically(folder.best, (heading + yaml.safe_dump(config, sort_keys=False)).encode())
    trials = [result._asdict() | {"run": str(folder.trial(result.number))} for result in results]
    ranking = {"best": str(folder.best) if best else None, "trials": trials}
    write_atomically(folder.ranking, json.dumps(ranking, indent=2).encode())
    return ranking


def as_table(ranking: dict[str, Any]) -> str:
    trials, best = ranking["trials"], ranking["best"]
    paths = list(dict.fromkeys(path for trial in trials for path in trial["parameters"]))
    keys = [path.rpartition(".")[2] for path in paths]
    rows = [["Trial", "State", "Score", *(keys if len(set(keys)) == len(keys) else paths)]]
    for trial in trials:
        values = map(trial["parameters"].get, paths)
        rows.append([_cell(v) for v in (trial["number"], trial["state"], trial["score"], *values)])
    footer = f"The best settings are in {best}" if best else "None is complete."
    return "\n".join([*aligned(rows), "", footer])


def _cell(value: object) -> str:
    return "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)
