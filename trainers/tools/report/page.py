"""Fills the report's template with the curves as JSON, and with Plotly to draw them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from brainforge.config.errors import UserError, require
from brainforge.trainers.checkpoints.files import write_atomically
from brainforge.trainers.metrics import tags
from brainforge.trainers.metrics.timers import describe_seconds
from brainforge.trainers.tools.report.findings import about_learning, about_time, outcome
from brainforge.trainers.tools.report.runs import Curve, RunLogs, differences, read_runs

_MOST_POINTS = 300
# The charts of tags that begin like this show at once, in this order. The others are folded away.
_ENVIRONMENT = (tags.REWARD, tags.GROUP_REWARD, tags.ELO, tags.LESSON, tags.EPISODE_LENGTH)
_LEADING = (*_ENVIRONMENT, tags.ENTROPY, tags.EXPLAINED_VARIANCE, "Losses/")


def write_report(targets: Sequence[Path], output: Path) -> dict[str, Any]:
    """Write the page, and return its figures and findings, without its curves."""
    if output.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"{output} is not an HTML file. Give --output a name that ends in .html.")
    plotly, jinja = require("plotly.offline", "report"), require("jinja2", "report")
    runs = read_runs(targets)
    summaries = {run.name: _summary(run) for run in runs}
    result = {"output": str(output), "runs": summaries, "differences": differences(runs)}
    environment = jinja.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.loader = jinja.FileSystemLoader(Path(__file__).parent)
    environment.filters["duration"] = describe_seconds
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    shown = result | {"findings": _findings_by_kind(summaries), "charts": _charts(runs)}
    page = environment.get_template("page.html").render(shown, plotly=plotly.get_plotlyjs())
    write_atomically(output, page.encode(errors="backslashreplace"))
    return result


def _summary(run: RunLogs) -> dict[str, Any]:
    findings = [{"behavior": None, **found._asdict()} for found in about_time(run.time)]
    for name, curves in run.behaviors.items():
        findings += [{"behavior": name, **found._asdict()} for found in about_learning(curves)]
    behaviors = {name: outcome(c, run.saved_steps[name]) for name, c in run.behaviors.items()}
    return {"behaviors": behaviors, "time": run.time, "findings": findings}


def _findings_by_kind(summaries: Any) -> list[list[dict[str, Any]]]:
    """Group the findings by kind, so that the page can fold a fault that many runs share."""
    kinds: dict[str, list[dict[str, Any]]] = {}
    for name, summary in summaries.items():
        for finding in summary["findings"]:
            kinds.setdefault(finding["kind"], []).append({"run": name, **finding})
    return list(kinds.values())


def _charts(runs: Sequence[RunLogs]) -> dict[str, list[dict[str, Any]]]:
    """Return each behaviour's charts: one for each tag, with a line for each run that has it."""
    lines: dict[str, dict[str, list[dict[str, Any]]]] = {}
    for index, run in enumerate(runs):
        for behavior, curves in run.behaviors.items():
            for tag, curve in curves.items():
                line = {"run": index, **_line(curve, is_stepped=tag.startswith(tags.LESSON))}
                lines.setdefault(behavior, {}).setdefault(tag, []).append(line)
    return {
        behavior: [
            {"tag": tag, "leads": _leads(tag, by_tag[tag]), "lines": by_tag[tag]}
            for tag in sorted(by_tag, key=_rank)
        ]
        for behavior, by_tag in lines.items()
    }


def _leads(tag: str, lines: list[dict[str, Any]]) -> bool:
    if tag.startswith(tags.LESSON):  # A parameter with no curriculum stays at lesson 0.
        return any(any(line["values"]) for line in lines)
    return tag.startswith(_LEADING)


def _rank(tag: str) -> tuple[int, str]:
    places = (place for place, start in enumerate(_LEADING) if tag.startswith(start))
    return next(places, len(_LEADING)), tag


def _line(curve: Curve, is_stepped: bool) -> dict[str, Any]:
    shown = curve.take(np.isfinite(curve.values)).thinned(_MOST_POINTS, average=not is_stepped)
    return {
        "steps": shown.steps.astype(np.int64).tolist(),
        "seconds": shown.seconds.round(1).tolist(),
        "values": [float(f"{value:.5g}") for value in shown.values.tolist()],
        "stepped": is_stepped,
    }
