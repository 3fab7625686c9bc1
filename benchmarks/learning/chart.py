"""Draws the scenes' learning curves against wall time. It needs `pip install matplotlib`."""

from pathlib import Path

import numpy as np

from benchmarks.learning.curves import Curves

GREY = "#7d8590"  # Like the lines' colours, it reads on a white page and on a dark one.
LINES = {
    "official": ("mlagents-learn", GREY),
    "brainforge": ("brainforge, same YAML", "#2f81f7"),
    "tuned": ("brainforge --preset tuned", "#db6d28"),
}
STYLE = {
    **dict.fromkeys(("text.color", "xtick.color", "ytick.color", "axes.edgecolor"), GREY),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.family": "sans-serif",
    "font.sans-serif": ["Helvetica", "Arial", "DejaVu Sans"],
    "svg.fonttype": "none",
    "svg.hashsalt": "",
}


def draw(curves: Curves, timed: Curves, path: Path) -> None:
    """Plot the mean score of all seeds against the clock of the timed seed."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context(STYLE):
        figure = Figure(figsize=(8.4, 4.2), layout="constrained")
        scenes = {task.split()[0]: task for task in reversed(curves)}  # each one's first behaviour
        for place, (scene, task) in enumerate(sorted(scenes.items()), 1):
            axes = figure.add_subplot(2, 3, place)
            for name, (label, color) in LINES.items():
                scores = np.mean([curve.scores for curve in curves[task][name]], axis=0)
                axes.plot(timed[task][name][0].seconds, scores, color=color, label=label)
            axes.set_title(scene, loc="left", fontsize=11)
            axes.set_xlim(left=0)
        handles, labels = axes.get_legend_handles_labels()
        figure.legend(handles, labels, loc="outside upper center", ncols=3, frameon=False)
        figure.supxlabel("Seconds since the command was given", fontsize=10)
        figure.supylabel("Mean reward", fontsize=10)
        figure.savefig(path, transparent=True, metadata={"Date": None, "Creator": None})
