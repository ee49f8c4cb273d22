{% include "plots.js" %}

if (charts.curves.length) {
  const curves = charts.curves.map(({ name, x, y }) => ({ name: plain(name), x, y, mode: "lines", line: { shape: "hv" } }));
  Plotly.newPlot("curves", curves, {
    font, showlegend: true, margin: { t: 20, r: 10 }, legend: { x: 0.01, y: 0.99 },
    xaxis: axis("distance error, mm", { type: "log", range: [-1, 2.5], tickvals: [0.1, 0.3, 1, 3, 10, 30, 100, 300] }),
    yaxis: axis("% of branches within it", { range: [0, 101] }),
  }, options);
}

charts.histograms.forEach(({ x, y, found, truth }, index) => {
  const top = Math.max(...y, 1) * 1.05;
  const mark = (at, name, color, dash) => ({ x: [at, at], y: [0, top], name, mode: "lines", line: { color, dash, width: 1.5 } });
  const traces = [{ x, y, type: "bar", showlegend: false, marker: { color: "#8fb5a0" } }, mark(found, "found", "#d62728", "solid")];
  if (truth) traces.push(mark(truth, "reference", "#000", "dot"));
  Plotly.newPlot(`histogram-${index}`, traces, {
    font, bargap: 0, margin: { t: 5, r: 5, l: 55, b: 45 }, legend: { x: 1, xanchor: "right" },
    xaxis: axis("depth, m"), yaxis: axis("pixels"),
  }, options);
});

function showScene(index) {
  const { meshes, axes, cuts } = charts.scenes[index];
  const xyz = (points) => columns(points, ["x", "y", "z"]);
  const traces = [
    ...meshes.map((mesh) => ({
      type: "mesh3d", ...xyz(mesh.points), ...columns(mesh.triangles, ["i", "j", "k"]), name: "",
      color: `rgb(${mesh.colour.map((level) => Math.round(level * 0.85))})`, opacity: 0.75,
    })),
    ...axes.map((points) => ({ type: "scatter3d", mode: "lines", name: "true axis", ...xyz(points), line: { color: "#000", width: 2 } })),
    { type: "scatter3d", mode: "markers", name: "true cut", ...xyz(cuts), marker: { color: "#000", size: 2.5 } },
  ];
  // Plotly's own true-to-scale box grows out of the view where a scene is flat.
  const ranges = ["x", "y", "z"].map((name) => {
    const values = traces.flatMap((trace) => trace[name]).sort((a, b) => a - b);
    return [values[0] - 0.05, values.at(-1) + 0.05];
  });
  const spans = ranges.map(([low, high]) => high - low);
  const [x, y, z] = spans.map((span) => span / Math.max(spans[0] / 2, spans[1] / 1.05, spans[2] / 1.2));
  Plotly.react("scene", traces, {
    font, showlegend: false, margin: { t: 0, r: 0, l: 0, b: 0 },
    scene: {
      aspectmode: "manual", aspectratio: { x, y, z }, dragmode: "orbit",
      xaxis: axis("x right, m", { range: ranges[0] }), yaxis: axis("y down, m", { range: ranges[1] }),
      zaxis: axis("z depth, m", { range: ranges[2] }),
      camera: { up: { x: 0, y: -1, z: 0 }, center: { x: 0, y: 0.15, z: 0 }, eye: { x: 0.6, y: -0.35, z: -1.8 } },
    },
  }, options);
}

if (charts.scenes.length) {
  const choice = document.getElementById("scene-choice");
  choice.addEventListener("change", () => showScene(choice.selectedIndex));
  showScene(choice.selectedIndex);
}
