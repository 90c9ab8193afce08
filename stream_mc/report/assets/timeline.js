// The main figure: a channel's signal, its events and its errors, over the times in view.

const LAST_VALUE = "repeating the last value";

/** The signal itself, which says everything about a sample when the pointer is over it. */
function signalTrace(detail, rows) {
  const { x, value, point, lower, upper, labels } = detail;
  const show = (y) => (y === null ? "–" : labels ? plain(labels[y]) : number(y, 12));
  const describe = (i) => [
    `<b>${stamp(detail, x[i])}</b>`,
    `sample ${show(value[i])}`,
    `prediction ${show(point[i])}`,
    ...(labels ? [] : [`interval ${show(lower[i])} to ${show(upper[i])}`]),
  ].join("<br>");
  return {
    name: "signal",
    x: pick(x, rows),
    y: pick(value, rows),
    text: rows.map((i) => (i === null ? "" : describe(i))),
    hoverinfo: "text",
    legendgroup: "signal",
    legendrank: 1,
  };
}

/** Close up, a dot for each sample. From afar, a bar wherever a label comes. */
function labelTraces(detail, { rows, cells, isClose }) {
  const { x, value, point, wrong } = detail, size = rows.length < 400 ? 7 : 4;
  const bars = (hue, lineOf, top, bottom) => ({
    ...boxes(spells(cells, lineOf).map(({ left, right, line }) => [left, right, line + top, line + bottom])),
    fillcolor: colour(hue),
    line: stroke(hue, 0.6),
    opacity: isClose ? 0.15 : 1,
    showlegend: !isClose,
  });
  const crossed = isClose ? rows.filter((i) => wrong[i]) : [];
  const ofWrong = { name: "wrong prediction", legendgroup: "wrong" };
  return [
    {
      ...signalTrace(detail, rows),
      mode: isClose ? "lines+markers" : "lines",
      line: { color: `${colour("baseline")}66`, width: isClose && size > 4 ? 1 : 0, shape: "hvh" },
      marker: { color: colour("signal"), size },
      showlegend: isClose,
    },
    { ...bars("signal", (i) => value[i], -0.14, 0.1), name: "signal", legendgroup: "signal" },
    {
      ...SILENT,
      ...ofWrong,
      x: pick(x, crossed),
      y: pick(point, crossed).map((line) => line + 0.2),
      mode: "markers",
      marker: { symbol: "x-thin", size, line: stroke("prediction", 1.3) },
    },
    { ...bars("prediction", (i) => (wrong[i] ? point[i] : null), 0.16, 0.26), ...ofWrong },
  ];
}

/** Ways to draw a column of numbers: close up as a line, and from afar as its range in each cell. */
function pens({ x }, { rows, cells, isClose }) {
  const blocks = (bottom, top) => band(cells.flatMap((cell) => {
    const [low, high] = cell ? extremes(cell, bottom, top) : [null];
    return low === null ? null : [cell.left, cell.right].map((edge) => [edge, bottom[low], top[high]]);
  }));
  const solid = (hue, column) => ({ ...blocks(column, column), fillcolor: colour(hue), line: stroke(hue, 0.6) });
  const weight = rows.length < 1500 ? 1.5 : 1;
  return {
    weight,
    solid,
    line: (hue, column) => (isClose
      ? { ...SILENT, x: pick(x, rows), y: pick(column, rows), line: stroke(hue, weight) }
      : solid(hue, column)),
    interval: (bottom, top) => ({
      ...(isClose ? band(rows.map((i) => (i === null ? null : [x[i], bottom[i], top[i]]))) : blocks(bottom, top)),
      mode: "none",
      fillcolor: colour("interval"),
      legendgroup: "interval",
    }),
  };
}

function sampleTraces(detail, shown) {
  const { x, value } = detail, { rows, isClose } = shown, pen = pens(detail, shown);
  const signal = signalTrace(detail, rows), ofSignal = { name: "signal", legendgroup: "signal", legendrank: 1 };
  const isAlone = (k) => (signal.y[k - 1] ?? signal.y[k + 1] ?? null) === null;
  const dotted = isClose ? rows.filter((i, k) => i !== null && (rows.length < 100 || isAlone(k))) : [];
  const dots = { ...SILENT, x: pick(x, dotted), y: pick(value, dotted), mode: "markers" };
  return [
    { ...signal, mode: "lines", line: stroke("signal", isClose ? pen.weight : 0), showlegend: isClose },
    { ...pen.solid("signal", value), ...ofSignal, opacity: isClose ? 0.15 : 1, showlegend: !isClose },
    { ...dots, ...ofSignal, marker: { color: colour("signal"), size: 5 }, showlegend: false },
  ];
}

/** The forecast between two places, as its band and its line. */
function forecastTraces(detail, range, coverage) {
  const { forecast } = detail;
  if (!forecast || forecast.x[0] > range[1]) return [];
  const { x, point, lower, upper } = forecast, [first, stop] = between(x, range);
  const rows = Array.from({ length: stop - first }, (_, k) => first + k);
  const describe = (i) => [
    `<b>${stamp(detail, x[i])}</b>, ${steps(i + 1)} ahead`,
    `forecast ${number(point[i], 12)}`,
    `${share(coverage)} interval ${number(lower[i], 12)} to ${number(upper[i], 12)}`,
    ...(forecast.chance ? [`chance of having passed a limit ${percent(forecast.chance[i])}`] : []),
  ].join("<br>");
  const edge = stroke("outlook", x.length > 1 ? 0 : 8); // the band of one step has no width
  return [
    {
      ...band(rows.map((i) => [x[i], lower[i], upper[i]])),
      name: `its ${share(coverage)} interval`,
      line: edge,
      fillcolor: colour("outlook"),
      legendrank: 5,
    },
    {
      name: "forecast",
      x: pick(x, rows),
      y: pick(point, rows),
      text: rows.map(describe),
      hoverinfo: "text",
      mode: x.length < 30 ? "lines+markers" : "lines",
      line: stroke("forecast", 2),
      marker: { size: 5 },
      legendrank: 4,
    },
  ];
}

/** What the signal did around an incident's nearest earlier stretch, moved on to the incident.
    The search for that stretch ignores the level, so it is moved to the level before the incident too. */
function usualTraces(detail, incident, range, pixels) {
  if (!incident?.lag) return [];
  const shift = incident.lag * detail.step, reach = Math.min(shift / 2, Math.max(300 * detail.step, incident.until - incident.x));
  const span = [Math.max(range[0], incident.x - reach), Math.min(range[1], incident.x + shift - 2 * detail.step, incident.until + reach)];
  const earlier = span.map((x) => x - shift);
  if (span[0] >= span[1] || earlier[1] < detail.x[0]) return [];
  const { rows } = thin(detail, earlier, pixels), x = rows.map((i) => (i === null ? null : detail.x[i] + shift));
  const level = (end) => {
    const known = detail.value.slice(rank(detail.x, end - 48 * detail.step), rank(detail.x, end - 16 * detail.step)).filter((y) => y !== null);
    return sum(known) / known.length;
  };
  const lift = level(incident.x) - level(incident.x - shift) || 0, y = pick(detail.value, rows).map((own) => (own === null ? null : own + lift));
  return [{ ...SILENT, x, y, name: "what it usually does", line: stroke("baseline", 3), opacity: 0.6, legendrank: 6 }];
}

function limitTraces({ limits }, range) {
  return (limits ?? []).filter((limit) => limit !== null).map((limit, i) => (
    { ...SILENT, name: "limit", x: range, y: [limit, limit], line: stroke("alarm", 1, "dash"), showlegend: !i, legendrank: 7 }
  ));
}

/** The signal's panel, and under it the same less the prediction, where a narrow interval shows. */
function numberPanels(channel, shown, range, coverage, usual) {
  const { detail, unit } = channel, limits = limitTraces(channel, range);
  const pen = pens(detail, shown), ys = (traces) => traces.flatMap(({ y }) => y);
  const interval = { ...pen.interval(detail.lower, detail.upper), name: `${share(coverage)} interval`, legendrank: 3 };
  const prediction = { ...pen.line("prediction", detail.point), name: "prediction, 1 step ahead", legendrank: 2 };
  const samples = sampleTraces(detail, shown), forecast = forecastTraces(detail, range, coverage);
  const below = { yaxis: "y2", showlegend: false };
  const allowed = { ...pen.interval(detail.under, detail.over), ...below, name: "allowed error" };
  const miss = { ...pen.line("signal", detail.miss), ...below, name: "error", legendgroup: "signal" };
  return {
    data: [...usual, interval, prediction, ...samples, ...forecast, ...limits, allowed, miss],
    yaxis: ruler(plain(unit ?? "value"), {
      domain: [0.5, 0.95],
      range: heights(ys([...samples, ...usual, ...forecast.slice(1)]), ys([interval, ...forecast, ...limits])),
    }),
    yaxis2: ruler("error", { domain: [0.29, 0.47], range: heights(miss.y, allowed.y), nticks: 5 }),
  };
}

function labelPanels({ detail }, shown, pixels) {
  return { data: labelTraces(detail, shown), yaxis: labelRuler(detail.labels, pixels, { domain: [0.3, 0.95] }) };
}

/** Events of one kind: a mark on their own strip and, if they are few, their span through the signal. */
function eventTraces(name, events, { symbol, strip, describe }, [from, to], [bottom, top]) {
  const spans = events.map(({ x, until = x }) => [x, until]).filter(([x, until]) => until >= from && x <= to);
  const shades = {
    ...boxes((spans.length > 60 ? [] : spans).map((span) => [...span, bottom, top])),
    name: `${name} span`,
    line: stroke(name, 1),
    fillcolor: `${colour(name)}66`,
    opacity: 0.3,
    showlegend: false,
  };
  const marks = {
    name,
    x: events.map(({ x }) => x),
    y: events.map(() => strip),
    text: events.map((event) => wrapped(describe(event))),
    customdata: events,
    yaxis: "y5",
    cliponaxis: false,
    mode: "markers",
    marker: { symbol, size: 9, color: colour(name) },
    hoverinfo: "text",
  };
  return events.length ? [shades, marks].map((trace) => ({ ...trace, legendgroup: name })) : [];
}

/** Means over the last twenty-fifth of the view. A share needs 30 samples at least. */
function trendTraces(detail, range, coverage) {
  const trend = trendOf(detail, range), { labels, step } = detail;
  const { x } = trend, stretch = sum(trend.scored) / x.length, rows = [];
  const [first, stop] = between(x, range);
  for (let i = first; i < stop; i++) {
    if (i > first && isPause(x[i] - x[i - 1], step * stretch, range)) rows.push(null);
    rows.push(i);
  }
  const mean = (name, fewest, over = "scored") => {
    const window = Math.ceil(Math.max((stop - first) / 25, fewest / stretch));
    const recent = (column, i) => sum(column.slice(Math.max(i + 1 - window, 0), i + 1));
    return (i) => recent(trend[name], i) / recent(trend[over], i);
  };
  const trace = (name, height, yaxis, hue, show) => {
    const y = rows.map((i) => (i === null ? null : height(i)));
    const text = y.map((value) => `${name}: ${show(value)}`), line = stroke(hue, 1.5);
    const showlegend = hue === "baseline";
    return { name, x: pick(x, rows), y, yaxis, text, line, showlegend, mode: "lines", hoverinfo: "text" };
  };
  const show = labels ? percent : number;
  const errors = [
    trace(`error of ${LAST_VALUE}`, mean("baseline", 3), "y3", "baseline", show),
    trace("error of the model", mean("error", 3), "y3", "prediction", show),
  ];
  if (labels) return [...errors, trace("surprise, bits", mean("surprise", 3, "surprised"), "y4", "surprise", number)];
  const aim = { ...SILENT, x: range, y: [coverage, coverage], line: stroke("baseline", 1, "dash") };
  const [below, above] = [mean("below", 30), mean("above", 30)];
  return [
    ...errors,
    { ...aim, yaxis: "y4", showlegend: false },
    trace("inside the interval", (i) => 1 - below(i) - above(i), "y4", "prediction", percent),
  ];
}

function timeline(channel, incidents, chosen, range, coverage, pixels) {
  const { detail } = channel, { labels, surprises } = detail, shown = thin(detail, range, pixels);
  const { data, ...rulers } = labels
    ? labelPanels(channel, shown, pixels)
    : numberPanels(channel, shown, range, coverage, usualTraces(detail, chosen, range, pixels));
  const alarms = { symbol: "triangle-down", strip: 1, describe: ({ sentence }) => sentence };
  const surprising = { symbol: "diamond", strip: -1, describe: (moment) => surpriseSentence(moment, labels) };
  const isNarrow = pixels < 600; // the legend is then a column, which would push the plot off the screen
  const layout = frame({
    hovermode: "x",
    height: (labels ? 420 + 30 * labels.length : 660) + (isNarrow ? 100 : 0),
    xaxis: timeRuler(detail, range, pixels, { fixedrange: false, anchor: "y4" }),
    ...rulers,
    yaxis3: ruler(labels ? "wrong" : "mean error", { domain: [0.13, 0.26], rangemode: "tozero", nticks: 4, tickformat: labels ? ".0%" : "" }),
    yaxis4: ruler(labels ? "bits" : "inside", { domain: [0, 0.1], nticks: 3, tickformat: labels ? "" : ".1~%" }),
    yaxis5: ruler("", { domain: [0.95, 1], range: [-2, 2], visible: false }),
  });
  if (isNarrow) {
    Object.assign(layout.legend, { yref: "container", y: 0 });
    layout.margin.t = 4;
  }
  layout.legend.uirevision = channel.name; // what the reader has hidden stays hidden on zooming
  return {
    data: [
      ...data,
      ...trendTraces(detail, range, coverage),
      ...eventTraces("alarm", incidents, alarms, range, rulers.yaxis.range),
      ...eventTraces("surprise", surprises, surprising, range, rulers.yaxis.range),
    ],
    layout,
    isComplete: shown.isComplete,
  };
}
