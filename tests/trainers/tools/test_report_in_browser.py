"""Opens one report in headless Chromium, uses it, and checks what it showed."""

import html
import json
import os
import re
import subprocess

import numpy as np
import pytest

from brainforge.trainers.metrics.tags import ELO, LESSON, REWARD
from support.boards import write_board, write_logs
from support.cli import call

BEHAVIOR = "</script><img src=x onerror=alert(1)>Ball"
TAG = "Game/<b>{{ 1 + 1 }}</b><!--<script>"
RUN = "<b>a&amp;b %{y} é"

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--window-size=1280,900",
    "--virtual-time-budget=9000",
]

WATCH = """<script>
const errors = [];
addEventListener("error", (event) => errors.push(event.message));
addEventListener("securitypolicyviolation", (event) => errors.push(event.blockedURI));
</script>"""

USE = """<script type="module">
const all = (selector) => [...document.querySelectorAll(selector)];
const texts = (selector) => all(selector).map((element) => element.textContent);
const pause = () => new Promise((resolve) => setTimeout(resolve, 200));
const plot = document.querySelector(".plot");
const lines = () => all("figure").map((figure) => figure.querySelectorAll(".js-line").length);
const seen = {errors, headings: texts("h2"), captions: texts("figcaption"), lines: lines()};
seen.points = plot.data.map((trace) => trace.x.length);
seen.cells = texts("#differences td");
seen.images = all("img").length;
Plotly.Fx.hover(plot, [{curveNumber: 0, pointNumber: 1}]);
seen.hover = texts(".hovertext text");

document.querySelector(".more").open = true;
await pause();
seen.unfolded = lines();
all("#legend input")[1].click();
seen.hidden = lines();
const axis = document.querySelector("#axis");
axis.value = "seconds";
axis.dispatchEvent(new Event("change", {bubbles: true}));
seen.times = plot.data[0].x;
document.documentElement.replaceChildren(`SEEN${JSON.stringify(seen)}SEEN`);
</script>"""


@pytest.fixture(scope="module")
def seen(chromium, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    short = {tag: [1, 2, 3] for tag in (REWARD, ELO, LESSON + "wall", "Losses/Value Loss", TAG)}
    write_board(folder / RUN, short, BEHAVIOR)
    write_board(folder / "long", {REWARD: np.arange(1000)}, BEHAVIOR, official=True)
    write_logs(folder / RUN, {BEHAVIOR: TAG}, game=9, acting=1)
    write_logs(folder / "long", {BEHAVIOR: 2})
    assert call(folder, "report", RUN, "long").code == 0

    page = folder / "report.html"
    text = page.read_text("utf-8").replace("<body>", f"<body>{WATCH}", 1)
    page.write_text(text + USE, "utf-8")
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    command = [chromium, *FLAGS, *["--no-sandbox"] * is_root, f"--user-data-dir={folder / 'user'}"]
    shown = subprocess.run(
        [*command, "--dump-dom", page.as_uri()], capture_output=True, timeout=120
    )
    return json.loads(html.unescape(re.search("SEEN({.*})SEEN", shown.stdout.decode())[1]))


def test_every_curve_is_drawn_with_no_error_and_no_request(seen):
    assert seen["errors"] == []
    assert seen["captions"] == [REWARD, ELO, LESSON + "wall", "Losses/Value Loss", TAG]
    assert seen["lines"] == [2, 1, 1, 1, 0]
    assert seen["unfolded"] == [2, 1, 1, 1, 1]
    assert seen["points"] == [3, 300]


def test_runs_can_be_hidden_and_drawn_against_time(seen):
    assert seen["hidden"] == [1, 1, 1, 1, 1]
    assert seen["times"] == [10, 20, 30]


def test_names_stay_text_in_the_page_and_in_the_plots(seen):
    assert BEHAVIOR in seen["headings"]
    assert seen["cells"] == [BEHAVIOR, TAG, "2"]
    assert seen["images"] == 0
    assert sorted(seen["hover"]) == ["2 at 2,000 steps", RUN]
