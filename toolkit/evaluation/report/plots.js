const options = { responsive: true, displayModeBar: false };
const font = { family: "system-ui, sans-serif", size: 12 };
const axis = (text, more) => ({ title: { text }, ...more });
const columns = (points, names) => Object.fromEntries(names.map((name, i) => [name, points.map((p) => p[i])]));
// Plotly reads tags in a name, so a user's text is escaped first.
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
