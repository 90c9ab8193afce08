// What all the plotly figures share. A figure is { data, layout }, and touches no element.

const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);
const stroke = (name, width, dash = "solid") => ({ color: colour(name), width, dash, simplify: false });
const sum = (values) => values.reduce((total, value) => total + value, 0);
const pick = (column, rows) => rows.map((i) => (i === null ? null : column[i]));
const SILENT = { mode: "lines", hoverinfo: "skip" };
const LETTER = 7; // pixels

function frame(layout) {
  return {
    font: { family: "system-ui, sans-serif", size: 12, color: colour("faint") },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    margin: { l: 68, r: 8, t: 32, b: 36 }, // room for most ticks, or they and the legend push each other
    legend: { orientation: "h", traceorder: "normal", x: 0, y: 1, yanchor: "bottom" },
    hoverlabel: {
      bgcolor: colour("paper"),
      bordercolor: colour("baseline"),
      font: { color: colour("ink") },
      align: "left",
    },
    ...layout,
  };
}

function ruler(text, more) {
  return {
    title: { text, font: { size: 12 }, standoff: 8 },
    type: "linear",
    exponentformat: "SI",
    gridcolor: colour("rule"),
    zeroline: false,
    ticklabelstandoff: 6,
    fixedrange: true,
    automargin: true,
    ...more,
  };
}

function timeRuler({ axis, step, zone }, range, pixels, more) {
  const offset = (x) => (axis === "date" ? offsetAt(zone, x) : null);
  const zones = [...new Set(range.map((x) => zoneName(offset(x))))].join(" to ");
  const title = { date: zones ? `time (${zones})` : "time", elapsed: "elapsed time", sample: "sample" }[axis];
  const { tickvals, ticktext } = ticks(range.map((x) => x + offset(x)), axis, step, Math.max(Math.floor((pixels - 70) / 90), 3));
  const marks = { ticktext, tickvals: tickvals.map((wall) => wall - offset(wall - offset(wall))) };
  return ruler(title, { range: [...range], tickangle: 0, automargin: "height", ...marks, ...more });
}

const named = (names) => ({ tickvals: names.map((_, i) => i), ticktext: names.map(plain) });

/** A line for each label. Names that would take a quarter of the width go inside, above their lines. */
function labelRuler(labels, pixels, more) {
  const isInside = LETTER * Math.max(0, ...labels.map((name) => name.length)) > pixels / 4;
  const lines = { ...named(labels), range: [labels.length - 0.5, isInside ? -0.8 : -0.5] };
  const inside = {
    tickvals: lines.tickvals.map((line) => line - 0.45),
    ticklabelposition: "inside",
    ticklabeloverflow: "allow",
    tickfont: { color: colour("faint") },
    showgrid: false,
    automargin: false,
  };
  return ruler("", { ...lines, ...(isInside && inside), ...more });
}

/** Filled shapes from entries of [x, bottom, top]. Plotly fills across gaps, so each run is closed. */
function band(entries) {
  const runs = [[]];
  for (const entry of entries) {
    if (entry && entry[1] !== null) runs.at(-1).push(entry);
    else if (runs.at(-1).length) runs.push([]);
  }
  const corners = runs.filter((run) => run.length).flatMap((run) => (
    [...run.map(([x, , top]) => [x, top]), ...run.reverse(), [null, null]]
  ));
  return { ...SILENT, x: corners.map(([x]) => x), y: corners.map(([, y]) => y), fill: "toself" };
}

/** Rectangles from entries of [left, right, bottom, top]. */
const boxes = (entries) => band(entries.flatMap(([left, right, ...ends]) => [[left, ...ends], [right, ...ends], null]));

/** The heights in view: all of `values`, and of `bounds` as much as leaves those legible. */
function heights(values, bounds, leeway = 0.5) {
  const span = (ys) => ys.reduce(([low, high], y) => (y === null ? [low, high] : [Math.min(low, y), Math.max(high, y)]), [Infinity, -Infinity]);
  const [low, high] = span(values.some((y) => y !== null) ? values : [0, ...bounds]);
  const spread = high - low || Math.abs(high) || 1, [bottom, top] = span([low, high, ...bounds]);
  return [Math.max(bottom, low - leeway * spread) - spread / 30, Math.min(top, high + leeway * spread) + spread / 30];
}
