// The figures that do not move with the view: the forecast's errors, and calibration.

/** The mean error of the trial forecasts at each step ahead, beside that of the best simple rule. */
function horizonErrors({ detail, unit }) {
  const { trials } = detail, last = trials.steps.at(-1);
  const trace = (name, y, hue) => ({
    name, x: trials.steps, y,
    text: y.map((error, i) => `${name} errs by ${number(error)} at ${lead(trials.steps[i], detail)}`).map(wrapped),
    hoverinfo: "text",
    mode: y.length < 30 ? "lines+markers" : "lines",
    line: stroke(hue, 2),
  });
  const each = detail.axis === "sample" ? "" : `, each ${duration(detail.step)}`;
  return {
    data: [trace("the forecast", trials.error, "forecast"), trace(trials.rule, trials.baseline, "baseline")],
    layout: frame({
      hovermode: "x",
      xaxis: ruler(`steps ahead${each}`, { range: [0, last * 1.02 + 0.2], ...(last < 6 && { dtick: 1 }) }),
      yaxis: ruler(`mean error${unit ? ` (${plain(unit)})` : ""}`, { rangemode: "tozero" }),
    }),
  };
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
function labelCalibration({ detail: { labels, counts } }, _, pixels) {
  const series = [["occurred", "signal"], ["predicted", "prediction"], ["predicted rightly", "baseline"]];
  return {
    data: series.map(([name, hue], i) => ({
      type: "bar", name,
      orientation: "h",
      x: counts[i],
      hovertext: counts[i].map((n, k) => wrapped(`${labels[k]}: ${name} ${count(n)} times`)),
      hoverinfo: "text",
      marker: { color: colour(hue) },
    })),
    layout: frame({
      height: 120 + 44 * labels.length,
      bargap: 0.5,
      xaxis: ruler("samples", { range: [0, 1.03 * Math.max(1, ...counts.flat())] }),
      yaxis: labelRuler(labels, pixels, { showgrid: false }),
    }),
  };
}
