const PALETTE = [
  "#2563eb", "#ea580c", "#16a34a", "#db2777", "#7c3aed",
  "#0891b2", "#ca8a04", "#dc2626", "#65a30d", "#64748b",
];
const CONFIG = {
  responsive: true,
  displaylogo: false,
  modeBarButtons: [["zoom2d", "pan2d", "resetScale2d", "toImage"]],
};

const axis = document.querySelector("#axis");
const runs = [...document.querySelectorAll("#legend label")].map((label, index) => ({
  // Plotly reads tags and entities in a name.
  name: label.textContent.replace(/[&<>]/g, (character) => `&#${character.charCodeAt(0)};`),
  box: label.querySelector("input"),
  color: PALETTE[index] ?? `hsl(${(index * 137.5) % 360}, 55%, 58%)`,
}));

function horizontal(lines) {
  if (axis.value === "steps") return ["steps", 1];
  const longest = Math.max(...lines.map((line) => line.seconds.at(-1) ?? 0));
  return longest > 7200 ? ["hours", 3600] : longest > 120 ? ["minutes", 60] : ["seconds", 1];
}

function draw(figure) {
  const all = JSON.parse(figure.querySelector("script").textContent);
  const lines = all.filter((line) => runs[line.run].box.checked);
  const [unit, size] = horizontal(lines);
  const traces = lines.map((line) => ({
    name: runs[line.run].name,
    x: line[axis.value].map((x) => x / size),
    y: line.values,
    mode: line.values.length < 3 ? "lines+markers" : "lines",
    line: { color: runs[line.run].color, width: 1.7, shape: line.stepped ? "hv" : "linear" },
    hovertemplate: `%{y:.5~g} at %{x:,.2~f} ${unit}`,
  }));
  const grid = { gridcolor: "#eef1f5", zeroline: false, automargin: true };
  const layout = {
    xaxis: { ...grid, title: { text: unit, standoff: 4 } },
    yaxis: { ...grid, exponentformat: "e" },
    margin: { l: 44, r: 14, t: 8, b: 38 },
    font: { family: "system-ui, sans-serif", size: 11, color: "#64748b" },
    hoverlabel: { namelength: -1 },
    modebar: { color: "#dbe1ea", activecolor: "#94a3b8" },
    showlegend: false,
  };
  Plotly.react(figure.querySelector(".plot"), traces, layout, CONFIG);
}

// Folded charts wait until they are opened, which keeps a page of many runs quick.
function drawUnfolded() {
  for (const figure of document.querySelectorAll("figure")) {
    if (!figure.closest("details:not([open])")) draw(figure);
  }
}

for (const name of document.querySelectorAll(".run")) {
  name.style.setProperty("--color", runs[name.dataset.run].color);
}
document.querySelector("header").addEventListener("change", drawUnfolded);
for (const more of document.querySelectorAll(".more")) {
  more.addEventListener("toggle", () => more.open && more.querySelectorAll("figure").forEach(draw));
}
drawUnfolded();
