// The plotly figures of a channel. Each function gives { data, layout } and touches no element.

const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);
const stroke = (name, width, dash = "solid") => ({ color: colour(name), width, dash, simplify: false });
const sum = (values) => values.reduce((total, value) => total + value, 0);
const pick = (column, rows) => rows.map((i) => (i === null ? null : column[i]));
const SILENT = { mode: "lines", hoverinfo: "skip" };

function frame(layout) {
  return {
    font: { family: "system-ui, sans-serif", size: 12, color: colour("faint") },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    margin: { l: 64, r: 12, t: 32, b: 36 },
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

const named = (names) => ({ tickvals: names.map((_, i) => i), ticktext: names.map(plain) });

/** The heights in view: all of the signal, and of the interval as much as leaves the signal legible. */
function heights({ value, lower, upper, labels }, rows) {
  if (labels) return [labels.length - 0.5, -0.5];
  const among = (column) => pick(column, rows).filter((y) => y !== null);
  const values = among(value).length ? among(value) : [0, ...among(lower), ...among(upper)];
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const spread = high - low || Math.abs(high) || 1;
  const bottom = Math.max(Math.min(low, ...among(lower)), low - spread / 2);
  const top = Math.min(Math.max(high, ...among(upper)), high + spread / 2);
  return [bottom - spread / 30, top + spread / 30];
}

/** The signal itself, which says everything about a sample when the pointer is over it. */
function signalTrace({ x, value, point, lower, upper, labels, axis, step }, rows) {
  const show = (y) => (y === null ? "–" : labels ? plain(labels[y]) : number(y, 12));
  const describe = (i) => [
    `<b>${place(x[i], axis, step)}</b>`,
    `value ${show(value[i])}`,
    `prediction ${show(point[i])}`,
    ...(labels ? [] : [`interval ${show(lower[i])} to ${show(upper[i])}`]),
  ].join("<br>");
  return {
    name: "signal",
    x: pick(x, rows),
    y: pick(value, rows),
    text: rows.map((i) => (i === null ? "" : describe(i))),
    mode: "lines+markers",
    hoverinfo: "text",
    legendrank: 1,
  };
}

function labelTraces(detail, { rows }) {
  const wrong = rows.filter((i) => detail.wrong[i]), size = rows.length < 400 ? 7 : 4;
  const signal = {
    ...signalTrace(detail, rows),
    line: { color: `${colour("baseline")}66`, width: size > 4 ? 1 : 0, shape: "hvh" },
    marker: { color: colour("signal"), size },
  };
  return [signal, {
    ...SILENT,
    name: "wrong prediction",
    x: pick(detail.x, wrong),
    y: pick(detail.point, wrong).map((line) => line + 0.2),
    mode: "markers",
    marker: { symbol: "x-thin", size, line: stroke("prediction", 1.3) },
  }];
}

/** A filled shape from entries of [x, bottom, top]. Plotly fills across gaps, so each run is closed. */
function band(entries) {
  const corners = [];
  let run = [];
  for (const entry of [...entries, null]) {
    if (entry && entry[1] !== null) {
      run.push(entry);
    } else if (run.length) {
      corners.push(...run.map(([x, , top]) => [x, top]), ...run.reverse(), [null, null]);
      run = [];
    }
  }
  return { ...SILENT, x: corners.map(([x]) => x), y: corners.map(([, y]) => y), fill: "toself" };
}

function numberTraces(detail, { rows, cells, isClose }, coverage) {
  const { x, value, point, lower, upper } = detail;
  const blocks = (bottom, top) => band(cells.flatMap((cell) => {
    const ends = cell ? [bottom, top].flatMap((column) => pick(column, [cell.low, cell.high])) : [];
    const known = ends.filter((y) => y !== null), extent = [Math.min(...known), Math.max(...known)];
    return known.length ? [[cell.left, ...extent], [cell.right, ...extent]] : null;
  }));
  const solid = (name, column) => ({ ...blocks(column, column), fillcolor: colour(name), line: stroke(name, 0.6) });
  const signal = signalTrace(detail, rows), weight = rows.length < 1500 ? 1.5 : 1;
  const interval = isClose
    ? band(rows.map((i) => (i === null ? null : [x[i], lower[i], upper[i]])))
    : blocks(lower, upper);
  const prediction = isClose
    ? { ...SILENT, x: signal.x, y: pick(point, rows), line: stroke("prediction", weight) }
    : solid("prediction", point);
  const isAlone = (k) => (signal.y[k - 1] ?? signal.y[k + 1] ?? null) === null;
  const dotted = isClose ? rows.filter((i, k) => i !== null && (rows.length < 150 || isAlone(k))) : [];
  const dots = { ...SILENT, x: pick(x, dotted), y: pick(value, dotted), mode: "markers" };
  const name = `${number(100 * coverage, 4)}% interval`;
  const ofSignal = { name: "signal", legendgroup: "signal", legendrank: 1 };
  return [
    { ...interval, name, mode: "none", fillcolor: colour("interval"), legendrank: 3 },
    { ...prediction, name: "prediction", legendrank: 2 },
    { ...signal, ...ofSignal, mode: "lines", line: stroke("signal", isClose ? weight : 0), showlegend: isClose },
    { ...solid("signal", value), ...ofSignal, opacity: isClose ? 0.15 : 1, showlegend: !isClose },
    { ...dots, ...ofSignal, marker: { color: colour("signal"), size: 5 }, showlegend: false },
  ];
}

/** Events of one kind: a mark on the strip above the signal and, if they are few, a line through it. */
function eventTraces(name, events, symbol, describe, [from, to], [bottom, top]) {
  const inView = events.filter(({ x }) => from <= x && x <= to), few = inView.length > 40 ? [] : inView;
  const stems = {
    ...SILENT,
    x: few.flatMap(({ x }) => [x, x, null]),
    y: few.flatMap(() => [bottom, top, null]),
    line: stroke(name, 1),
    opacity: 0.35,
    showlegend: false,
  };
  const marks = {
    name,
    x: events.map(({ x }) => x),
    y: events.map(() => 0),
    text: events.map(describe),
    yaxis: "y4",
    mode: "markers",
    marker: { symbol, size: 9, color: colour(name) },
    hoverinfo: "text",
  };
  return events.length ? [stems, marks].map((trace) => ({ ...trace, legendgroup: name })) : [];
}

/** Means over the last twenty-fifth of the view, or over 30 samples if that is more. */
function trendTraces({ trend, labels, step }, range, coverage) {
  const { x } = trend, stretch = sum(trend.scored) / x.length, rows = [];
  const [first, stop] = between(x, range);
  for (let i = first; i < stop; i++) {
    if (i > first && isPause(x[i] - x[i - 1], step * stretch, range)) rows.push(null);
    rows.push(i);
  }
  const window = Math.ceil(Math.max((stop - first) / 25, 30 / stretch));
  const recent = (name, i) => sum(trend[name].slice(Math.max(i + 1 - window, 0), i + 1));
  const mean = (name, over = "scored") => (i) => recent(name, i) / recent(over, i);
  const trace = (name, height, yaxis, hue, show) => {
    const y = rows.map((i) => (i === null ? null : height(i)));
    const text = y.map((value) => `${name}: ${show(value)}`), line = stroke(hue, 1.5);
    const showlegend = hue === "baseline";
    return { name, x: pick(x, rows), y, yaxis, text, line, showlegend, mode: "lines", hoverinfo: "text" };
  };
  const errors = [
    trace("last value", mean("baseline"), "y2", "baseline", labels ? percent : number),
    trace("model", mean("error"), "y2", "prediction", labels ? percent : number),
  ];
  if (labels) return [...errors, trace("bits", mean("surprise", "surprised"), "y3", "surprise", number)];
  const aim = { ...SILENT, x: range, y: [coverage, coverage], line: stroke("baseline", 1, "dash") };
  return [
    ...errors,
    { ...aim, yaxis: "y3", showlegend: false },
    trace("in interval", (i) => 1 - mean("below")(i) - mean("above")(i), "y3", "prediction", percent),
  ];
}

/** The signal and the running error between two places. */
function timeline({ detail, name, unit }, range, coverage, pixels) {
  const { axis, labels, surprises, alarms } = detail;
  const shown = thin(detail, range, pixels);
  const height = heights(detail, [...shown.rows, ...shown.cells.flatMap((cell) => (cell ? [cell.low, cell.high] : []))]);
  const data = [
    ...(labels ? labelTraces(detail, shown) : numberTraces(detail, shown, coverage)),
    ...trendTraces(detail, range, coverage),
    ...eventTraces("alarm", alarms, "triangle-down", ({ evidence }) => plain(evidence), range, height),
    ...eventTraces("surprise", surprises, "diamond", ({ surprise }) => surpriseText(surprise, labels), range, height),
  ];
  const title = { date: "time", elapsed: "elapsed time", sample: "sample" }[axis];
  const marks = ticks(range, axis, Math.ceil(pixels / 110));
  const layout = frame({
    hovermode: "x",
    xaxis: ruler(title, { range: [...range], fixedrange: false, anchor: "y3", ...marks }),
    yaxis: ruler(plain(unit ?? ""), { domain: [0.39, 0.97], range: height, ...(labels && named(labels)) }),
    yaxis2: ruler("running error", { domain: [0.17, 0.35], rangemode: "tozero", tickformat: labels ? ".0%" : "" }),
    yaxis3: ruler(labels ? "bits" : "in interval", { domain: [0, 0.13], nticks: 4, tickformat: labels ? "" : ".1~%" }),
    yaxis4: ruler("", { domain: [0.97, 1], range: [-1, 1], visible: false }),
  });
  layout.legend.uirevision = name; // what the reader has hidden stays hidden on zooming
  return { data, layout, isComplete: shown.isComplete };
}

/** The misses on each side, for narrow intervals to wide ones, beside the share they should be. */
function intervalCalibration({ detail: { widths }, unit }, coverage) {
  const names = widths.map(({ under }, i) => {
    if (widths.length === 1) return "any";
    if (i === widths.length - 1) return `≥ ${number(widths[i - 1].under, 2)}`;
    return under ? `< ${number(under, 2)}` : "0";
  });
  const bars = (name, side, hue) => ({
    type: "bar", name,
    y: widths.map(({ counts }) => counts[side] / sum(counts)),
    hovertext: widths.map(({ counts }) => `${percent(counts[side] / sum(counts))} of ${count(sum(counts))} samples ${name}`),
    hoverinfo: "text",
    marker: { color: colour(hue) },
  });
  const tail = (1 - coverage) / 2;
  const aim = { ...SILENT, name: "aim", x: [-0.5, widths.length - 0.5], y: [tail, tail] };
  return {
    data: [
      bars("below the interval", 0, "signal"),
      bars("above it", 2, "prediction"),
      { ...aim, line: stroke("ink", 1, "dash") },
    ],
    layout: frame({
      xaxis: ruler(`width of the interval${unit ? ` (${plain(unit)})` : ""}`, { ...named(names), showgrid: false }),
      yaxis: ruler("share of samples", { tickformat: ".1~%", rangemode: "tozero" }),
    }),
  };
}

/** How often each label came, was predicted, and was predicted rightly. */
function labelCalibration({ detail: { labels, counts } }) {
  const series = [["occurred", "signal"], ["predicted", "prediction"], ["predicted rightly", "baseline"]];
  return {
    data: series.map(([name, hue], i) => ({
      type: "bar", name,
      y: counts[i],
      hovertext: counts[i].map((n, k) => `${plain(labels[k])}: ${name} ${count(n)} times`),
      hoverinfo: "text",
      marker: { color: colour(hue) },
    })),
    layout: frame({
      xaxis: ruler("", { ...named(labels), showgrid: false }),
      yaxis: ruler("samples"),
    }),
  };
}
