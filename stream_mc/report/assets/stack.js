// A machine's sensors, one above another on one axis of time.

const STRIP = 84; // pixels

/** The incidents are shaded on every strip, and what each sensor usually does is drawn behind it. */
function stack(channels, incidents, chosen, range, pixels) {
  const axes = {}, annotations = [], n = channels.length, height = STRIP * n + 56;
  const data = channels.flatMap((channel, i) => {
    const { detail, sensor, unit } = channel, yaxis = `y${i ? i + 1 : ""}`, top = 1 - i / n;
    const usual = detail.labels ? [] : usualTraces(detail, chosen, range, pixels);
    const traces = [...usual, ...sampleTraces(detail, thin(detail, range, pixels))];
    const blame = chosen?.channels?.indexOf(sensor) ?? -1, remark = blame < 0 ? "" : blame ? " · also unusual" : " · most to blame";
    axes[yaxis.replace("y", "yaxis")] = ruler("", {
      domain: [top - 1 / n + 0.02 / n, top - 0.22 / n],
      range: heights(traces.flatMap(({ y }) => y), []),
      nticks: 3,
      automargin: false,
    });
    annotations.push({
      text: plain(`${sensor}${unit ? ` (${unit})` : ""}${remark}`),
      font: { color: colour(blame < 0 ? "ink" : "alarm") },
      xref: "paper", yref: "paper", x: 0, y: top, xanchor: "left", yanchor: "top", showarrow: false,
    });
    return traces.map((trace) => ({ ...trace, yaxis, meta: channel.name, showlegend: !i && trace === usual[0] }));
  });
  const inView = incidents.filter(({ x, until }) => until >= range[0] && x <= range[1]);
  const shapes = (inView.length > 60 ? inView.filter((own) => own.id === chosen?.id) : inView).map(({ x, until }) => ({
    type: "rect", layer: "below", yref: "paper", x0: x, x1: until, y0: 0, y1: 1,
    fillcolor: colour("alarm"), opacity: 0.18, line: stroke("alarm", 2),
  }));
  const xaxis = timeRuler(channels[0].detail, range, pixels, { fixedrange: false, anchor: `y${n}` });
  const layout = frame({ hovermode: "x", height, xaxis, ...axes, annotations, shapes, showlegend: true });
  Object.assign(layout.legend, { x: 1, xanchor: "right" });
  layout.margin.t = 24;
  return { data, layout };
}
