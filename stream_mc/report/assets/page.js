// Draws the chosen channel, and answers the page's controls.

const report = JSON.parse(find("#report").textContent);
const OPTIONS = {
  displayModeBar: false,
  doubleClick: false,
  showTips: false,
  typesetMath: false,
  showAxisRangeEntryBoxes: false,
};
const view = { channel: null, range: null, event: null };

function draw(selector, figureFor) {
  const plot = find(selector), width = plot.clientWidth, { data, layout } = figureFor(width);
  return Plotly.react(plot, data, { height: 330, width, ...layout }, OPTIONS);
}

function drawForecast(channel) {
  const { forecast, trials } = channel.detail;
  find("#forecast").hidden = !forecast;
  find("#horizon").hidden = !trials;
  if (forecast) {
    find("#forecast .note").textContent = `The ${lead(forecast.x.length, channel.detail)} after the recording's end.`
      + (trials ? "" : " No such forecast was tried on this channel, so its error is not known.");
  }
  if (trials) {
    find("#horizon .note").textContent = `Over ${count(trials.count)} trial forecasts in the recording's last two thirds, `
      + `beside the simple rule that did best. Their ${share(report.coverage)} intervals held ${percent(trials.coverage)} of what came.`;
  }
  return Promise.all([
    forecast && draw("#coming", (pixels) => outlook(channel, report.coverage, pixels)),
    trials && draw("#trials", () => horizonErrors(channel)),
  ]);
}

function drawCalibration(channel) {
  find("#calibration .note").textContent = channel.categorical
    ? "How often each label came, beside how often it was the prediction."
    : `One step ahead, an honest interval misses ${share((1 - report.coverage) / 2)} of samples on each side, whether it is narrow or wide.`;
  const figure = channel.categorical ? labelCalibration : intervalCalibration;
  return draw("#reliability", (pixels) => figure(channel, report.coverage, pixels));
}

/** Draw between two places, kept within the recording and its forecast. By default, all of them. */
function zoom(from = -Infinity, to = Infinity) {
  const { x, step, thinning, forecast, labels } = view.channel.detail;
  const [start, end] = [(x[0] ?? 0) - step / 2, ((forecast?.x ?? x).at(-1) ?? 0) + step / 2];
  const span = Math.min(Math.max(to - from, 8 * step), end - start);
  from = Math.min(Math.max(from, start), end - span);
  view.range = [from, from + span];
  const kept = labels ? "an example of each label in" : "the lowest and highest of";
  return draw("#timeline", (pixels) => {
    const figure = timeline(view.channel, view.range, report.coverage, pixels);
    find("#resolution").textContent = figure.isComplete
      ? "Every sample in view is drawn."
      : thinning > 1
        ? `The page holds ${kept} every ${count(thinning)} samples, and every sample around the surprises and alarms.`
        : "At this distance, the range of the samples is drawn.";
    return figure;
  });
}

function move(shift, scale) {
  const [from, to] = view.range, middle = (from + to) / 2 + shift * (to - from);
  return zoom(middle - (scale * (to - from)) / 2, middle + (scale * (to - from)) / 2);
}

/** Say which alarm or surprise is chosen, if any. */
function choose(event) {
  view.event = event;
  markChosen("#alarms, #surprises", event);
  const words = event && (event.sentence ?? surpriseSentence(event, view.channel.categorical));
  find("#chosen").textContent = event ? `${when(view.channel, event.time, event.row)}: ${words}` : "";
}

/** Zoom in on an event, with a few heartbeats or 200 samples around it, or what the page holds of those. */
async function visit(event) {
  const { detail } = view.channel, { axis, step, labels } = detail, { x, until = x } = event;
  const wanted = labels ? 40 : axis === "sample" ? 100 : Math.max(1.5 / step, 100);
  const held = wholeAround(detail, x, wanted), samples = held >= 8 ? held : Math.max(wanted, 20 * detail.thinning);
  const margin = Math.max(samples * step, (until - x) / 4);
  choose(event);
  await zoom(x - margin, until + margin);
  find("#signal").scrollIntoView();
}

/** Go to the next alarm, or with -1 the one before: from the chosen one if that is in view. */
function visitAlarm(direction) {
  const { episodes } = view.channel.detail, [from, to] = view.range, at = episodes.indexOf(view.event);
  const isInView = at >= 0 && view.event.until >= from && view.event.x <= to;
  const nearest = direction > 0 ? episodes.find(({ x }) => x >= from) : episodes.findLast(({ x }) => x <= to);
  const episode = isInView ? episodes[at + direction] : nearest;
  return episode && visit(episode);
}

const drawAll = (range) => Promise.all([zoom(...range), drawForecast(view.channel), drawCalibration(view.channel)]);

/** Show a channel. The zoom stays if it covers the same times as the one before. */
async function show(channel) {
  if (typeof channel.detail === "string") channel.detail = await readDetail(channel.detail);
  const before = view.channel?.detail, { x, axis } = channel.detail;
  const slack = (x.at(-1) - x[0]) / 1000;
  const isAligned = before?.axis === axis && [0, -1].every((i) => Math.abs(before.x.at(i) - x.at(i)) <= slack);
  view.channel = channel;
  markChosen("#channels", channel);
  find("#channel").selectedIndex = report.channels.indexOf(channel);
  fillCards(channel, report.coverage);
  fillAlarms(channel, visit);
  fillSurprises(channel, visit);
  choose(null);
  await drawAll(isAligned ? view.range : []);
}

function listen() {
  const controls = [
    ["#earlier", ["ArrowLeft"], () => move(-0.5, 1)],
    ["#later", ["ArrowRight"], () => move(0.5, 1)],
    ["#closer", ["+", "="], () => move(0, 1 / 3)],
    ["#further", ["-"], () => move(0, 3)],
    ["#whole", ["0"], () => zoom()],
    ["#previous", ["p"], () => visitAlarm(-1)],
    ["#next", ["n"], () => visitAlarm(1)],
  ];
  for (const [button, , act] of controls) find(button).onclick = async () => act();
  document.onkeydown = ({ key, target, ctrlKey, metaKey, altKey }) => {
    if (!(ctrlKey || metaKey || altKey || target.id === "channel")) controls.find(([, keys]) => keys.includes(key))?.[2]();
  };
  find("#channel").onchange = ({ target }) => show(report.channels[target.selectedIndex]);
  const plot = find("#timeline");
  plot.on("plotly_relayout", () => zoom(...plot.layout.xaxis.range));
  plot.on("plotly_doubleclick", () => zoom());
  plot.on("plotly_click", ({ points }) => points[0].customdata && visit(points[0].customdata));
  document.querySelectorAll(".plot").forEach(spareTouches);
  followFingers(plot, () => view.range, zoom);
  new ResizeObserver(() => plot.clientWidth !== plot.layout.width && requestAnimationFrame(() => drawAll(view.range))).observe(plot);
  matchMedia("(prefers-color-scheme: dark)").onchange = () => drawAll(view.range);
}

async function start() {
  find("#status").textContent = report.channels.length ? "Drawing…" : "No samples were read.";
  if (!report.channels.length) return;
  document.head.append(element("script", await inflate(find("#plotly").textContent)));
  fillChannels(report.channels, async (channel) => {
    await show(channel);
    find("main").scrollIntoView();
  });
  find("main").hidden = false;
  await show(report.channels[0]);
  listen();
  find("#status").hidden = true;
}

const ready = start();
