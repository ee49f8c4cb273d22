{% include "plots.js" %}

const errors = {
  branch_bad2: ["branch pixels off by over 2 px, %", 100],
  d1_all: ["D1 over all pixels, %", 100],
  distance_median_mm: ["median branch distance error, mm", 1],
};

sets.forEach(([lines, column], index) => {
  if (!column) return;
  const [title, factor] = errors[column];
  const ranked = lines.filter((line) => line.rank);
  const times = ranked.map((line) => Math.log10(line.cpu_s));
  const traces = ranked.map((line) => ({
    x: [line.cpu_s], y: [factor * line[column]], name: plain(line.matcher), text: [plain(line.matcher)],
    mode: "markers+text", textposition: "middle right", marker: { size: 11 }, cliponaxis: false,
  }));
  Plotly.newPlot(`plot-${index}`, traces, {
    font, showlegend: false, margin: { t: 20, r: 60 },
    xaxis: axis("CPU seconds a pair", {
      type: "log", range: [Math.min(...times) - 0.35, Math.max(...times) + 0.35],
      tickvals: [-3, -2, -1, 0, 1, 2].flatMap((power) => [1, 2, 5].map((step) => step * 10 ** power)), tickformat: "~g",
    }),
    yaxis: axis(title, { range: [0, 1.12 * Math.max(...traces.map((trace) => trace.y[0]), 0.1)] }),
  }, options);
});
