// The plotly figures of a channel. Each function gives { data, layout } and touches no element.

const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);
const sum = (values) => values.reduce((total, value) => total + value, 0);

/** How many entries of a rising array are below `x`. */
function rank(array, x) {
  let [low, high] = [0, array.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (array[middle] < x) low = middle + 1;
    else high = middle;
  }
  return low;
}

function frame(layout) {
  return {
    font: { family: "system-ui, sans-serif", size: 12, color: colour("faint") },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    margin: { l: 64, r: 12, t: 32, b: 36 },
    legend: { orientation: "h", traceorder: "normal", x: 0, y: 1, yanchor: "bottom" },
    hoverlabel: { bgcolor: colour("paper"), bordercolor: colour("rule"), font: { color: colour("ink") }, align: "left" },
    ...layout,
  };
}

function ruler(title, more) {
  const text = { text: title, font: { size: 12 }, standoff: 8 };
  return { title: text, gridcolor: colour("rule"), zeroline: false, fixedrange: true, automargin: true, ...more };
}

/**
 * The rows to draw between two places: all of them or, of too many, the lowest and highest in each
 * pixel. A null stands where the line breaks, at a missing stretch or a long pause.
 */
function visibleRows({ x, value, wrong, skipped, step }, [from, to], pixels) {
  const first = Math.max(rank(x, from) - 1, 0), stop = Math.min(rank(x, to) + 1, x.length);
  const width = stop - first > 2 * pixels ? (to - from) / pixels : 0;
  const height = wrong ?? value, rows = [];
  let complete = !width;
  for (let i = first, end; i < stop; i = end) {
    let low = null, high = null;
    for (end = i; end === i || (end < stop && x[end] < x[i] + width); end++) {
      if (end > first && skipped[end]) complete = false;
      if (value[end] === null) continue;
      if (low === null || height[end] < height[low]) low = end;
      if (high === null || height[end] > height[high]) high = end;
    }
    const pause = x[i] - x[i - 1];
    if (i > first && pause > 10 * step * (skipped[i] + 1) && pause > (to - from) / 100) rows.push(null);
    rows.push(...new Set(low === null ? [i] : [Math.min(low, high), Math.max(low, high)]));
  }
  return { rows, complete };
}

function signalTraces(channel, rows, coverage) {
  const { axis, step, labels } = channel.detail;
  const column = (name, among = rows) => among.map((i) => (i === null ? null : channel.detail[name][i]));
  const [x, value, point] = ["x", "value", "point"].map((name) => column(name));
  const show = (y) => (y === null ? "–" : labels ? plain(labels[y]) : number(y, 12));
  const text = rows.map((i, k) => {
    if (i === null) return "";
    const { lower, upper } = channel.detail;
    const interval = labels ? "" : `<br>interval ${show(lower[i])} to ${show(upper[i])}`;
    return `<b>${place(x[k], axis, step)}</b><br>value ${show(value[k])}<br>prediction ${show(point[k])}${interval}`;
  });
  const line = (name, width) => ({ color: colour(name), width, simplify: false });
  const signal = { name: "signal", x, y: value, text, hoverinfo: "text", legendrank: 1, mode: "lines+markers" };

  if (labels) {
    const wrong = rows.filter((i) => channel.detail.wrong[i]), few = rows.length < 400;
    const marker = { symbol: "x-thin", size: few ? 7 : 4, line: { color: colour("prediction"), width: 1.3 } };
    return [
      { ...signal, mode: few ? signal.mode : "markers", line: { ...line("rule", 1), shape: "hv" }, marker: { color: colour("signal"), size: few ? 7 : 4 } },
      { name: "wrong prediction", x: column("x", wrong), y: column("point", wrong).map((y) => y ?? NaN).map((y) => y + 0.2), mode: "markers", marker, hoverinfo: "skip" },
    ];
  }

  // Plotly fills across gaps, so the band is a closed shape for each unbroken run of rows.
  const band = { x: [], y: [] };
  let run = [];
  for (const i of [...rows, null]) {
    if (i !== null && channel.detail.lower[i] !== null) {
      run.push(i);
    } else {
      const back = [...run].reverse();
      band.x.push(...column("x", run), ...column("x", back), null);
      band.y.push(...column("upper", run), ...column("lower", back), null);
      run = [];
    }
  }
  const isAlone = (k) => (value[k - 1] ?? null) === null && (value[k + 1] ?? null) === null;
  const size = value.map((_, k) => (rows.length < 150 || isAlone(k) ? 4 : 0));
  const weight = rows.length < 1000 ? 1.5 : 1;
  return [
    { ...band, name: `${number(100 * coverage, 4)}% interval`, mode: "none", fill: "toself", fillcolor: colour("interval"), hoverinfo: "skip", legendrank: 3 },
    { name: "prediction", x, y: point, mode: "lines", line: line("prediction", weight), hoverinfo: "skip", legendrank: 2 },
    { ...signal, line: line("signal", weight), marker: { size, opacity: 1, line: { width: 0 } } },
  ];
}

/** Surprises and alarms, on a strip of their own above the signal. */
function eventTraces({ detail }) {
  const trace = (name, events, symbol, y, describe) => ({
    name,
    x: events.map((event) => event.x),
    y: events.map(() => y),
    text: events.map(describe),
    customdata: events.map((event) => event.x),
    yaxis: "y4",
    mode: "markers",
    marker: { symbol, size: 9, color: colour(name) },
    hoverinfo: "text",
  });
  const stems = { x: detail.alarms.flatMap(({ x }) => [x, x, null]), y: detail.alarms.flatMap(() => [0, 0.97, null]) };
  return [
    trace("surprise", detail.surprises, "diamond", 0.97, (event) => `surprise: ${number(event.surprise)} bits`),
    { ...stems, yaxis: "y4", mode: "lines", line: { color: colour("alarm"), width: 1 }, opacity: 0.4, hoverinfo: "skip", showlegend: false, legendgroup: "alarm" },
    { ...trace("alarm", detail.alarms, "triangle-down", 0.97, (event) => `alarm: ${plain(event.evidence)}`), legendgroup: "alarm" },
  ].filter(({ x }) => x.length);
}

/** Means over the last twenty-fifth of the view, or over 30 samples if that is more. */
function trendTraces({ detail: { trend }, categorical }, range, coverage) {
  const first = Math.max(rank(trend.x, range[0]) - 1, 0), stop = rank(trend.x, range[1]) + 1;
  const x = trend.x.slice(first, stop);
  const window = Math.ceil(Math.max(x.length / 25, (30 * trend.x.length) / sum(trend.scored)));
  const recent = (name, i) => sum(trend[name].slice(Math.max(first + i + 1 - window, 0), first + i + 1));
  const mean = (name, over = "scored") => x.map((_, i) => recent(name, i) / recent(over, i));
  const trace = (name, y, yaxis, hue, show, more) => ({
    name, x, y, yaxis,
    mode: "lines",
    line: { color: colour(hue), width: 1.5 },
    text: y.map((value) => `${name}: ${show(value)}`),
    hoverinfo: "text",
    showlegend: false,
    ...more,
  });
  const show = categorical ? percent : number;
  const errors = [
    trace("last value", mean("baseline"), "y2", "baseline", show, { showlegend: true, legendrank: 4 }),
    trace("model", mean("error"), "y2", "prediction", show),
  ];
  if (categorical) return [...errors, trace("bits", mean("surprise", "surprised"), "y3", "surprise", number)];
  const above = mean("above"), inside = mean("below").map((below, i) => 1 - below - above[i]);
  const aim = { x: range, y: [coverage, coverage], yaxis: "y3", mode: "lines", hoverinfo: "skip", showlegend: false };
  return [
    ...errors,
    { ...aim, line: { color: colour("baseline"), width: 1, dash: "dash" } },
    trace("in interval", inside, "y3", "prediction", percent),
  ];
}

/** The signal and the running error between two places. `complete` says no sample is left out. */
function timeline(channel, range, coverage, pixels) {
  const { axis, labels } = channel.detail;
  const { rows, complete } = visibleRows(channel.detail, range, pixels);
  const titles = { date: "time (UTC)", elapsed: "elapsed time", sample: "sample" };
  const lines = labels && {
    tickvals: labels.map((_, i) => i),
    ticktext: labels.map(plain),
    range: [labels.length - 0.5, -0.5],
  };
  return {
    complete,
    data: [...signalTraces(channel, rows, coverage), ...trendTraces(channel, range, coverage), ...eventTraces(channel)],
    layout: frame({
      hovermode: "x",
      legend: { ...frame().legend, uirevision: true },
      xaxis: ruler(titles[axis], { type: "linear", range: [...range], fixedrange: false, anchor: "y3", ...ticks(range, axis, Math.ceil(pixels / 110)) }),
      yaxis: ruler(plain(channel.unit ?? ""), { domain: [0.39, 0.96], type: "linear", exponentformat: "e", ...lines }),
      yaxis2: ruler("running error", { domain: [0.17, 0.35], rangemode: "tozero", exponentformat: "e", tickformat: labels ? ".0%" : "" }),
      yaxis3: ruler(labels ? "bits" : "in interval", { domain: [0, 0.13], nticks: 4, tickformat: labels ? "" : ".0%" }),
      yaxis4: { domain: [0.39, 1], range: [0, 1], visible: false, fixedrange: true },
    }),
  };
}

/** The misses on each side, for narrow intervals to wide ones, beside the share they should be. */
function intervalCalibration({ detail: { widths }, unit }, coverage) {
  const names = widths.map(({ under }, i) => {
    if (widths.length === 1) return "any";
    if (i === widths.length - 1) return `≥ ${number(widths[i - 1].under, 2)}`;
    return under ? `&lt; ${number(under, 2)}` : "0";
  });
  const bars = (name, side, hue) => ({
    type: "bar", name,
    y: widths.map(({ counts }) => counts[side] / sum(counts)),
    hovertext: widths.map(({ counts }) => `${percent(counts[side] / sum(counts))} of ${count(sum(counts))} samples ${name}`),
    hoverinfo: "text",
    marker: { color: colour(hue) },
  });
  const tail = (1 - coverage) / 2;
  const aim = { name: "aim", x: [-0.5, widths.length - 0.5], y: [tail, tail], mode: "lines", hoverinfo: "skip" };
  return {
    data: [bars("below the interval", 0, "signal"), bars("above it", 2, "prediction"), { ...aim, line: { color: colour("ink"), width: 1, dash: "dash" } }],
    layout: frame({
      xaxis: ruler(`width of the interval${unit ? ` (${plain(unit)})` : ""}`, { tickvals: names.map((_, i) => i), ticktext: names, showgrid: false }),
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
      xaxis: ruler("", { tickvals: labels.map((_, i) => i), ticktext: labels.map(plain), showgrid: false }),
      yaxis: ruler("samples"),
    }),
  };
}
