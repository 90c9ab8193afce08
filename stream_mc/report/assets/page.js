// Draws the chosen key, answers the page's controls, and keeps the view in the address.

const report = JSON.parse(find("#report").textContent);
const source = report.live ? served(report) : recorded(report);
const OPTIONS = {
  displayModeBar: false,
  doubleClick: false,
  showTips: false,
  typesetMath: false,
  showAxisRangeEntryBoxes: false,
};
const FIRST_STRIPS = 12;

/** `event` is an incident, a surprise or a wrong label. `turn` counts requests, so that only the latest is drawn. */
const view = { key: null, channel: null, range: null, event: null, incidents: [], stacked: [], isUnfolded: false, turn: 0, pending: 0 };

function say(text) {
  Object.assign(find("#status"), { textContent: text, hidden: !text });
}

function draw(selector, figureFor) {
  const plot = find(selector), width = plot.clientWidth, { data, layout } = figureFor(width), isNew = !plot.on;
  const drawn = Plotly.react(plot, data, { height: 330, width, ...layout }, OPTIONS);
  if (isNew) listenTo(plot);
  return drawn;
}

function drawTrials(channel) {
  const { trials } = channel.detail;
  find("#horizon").hidden = !trials;
  if (!trials) return null;
  find("#horizon .note").textContent = `Over ${count(trials.count)} trial forecasts in the recording's last two thirds, `
    + `beside the simple rule that did best. Their ${share(report.coverage)} intervals held ${percent(trials.coverage)} of what came.`;
  return draw("#trials", () => horizonErrors(channel));
}

function drawCalibration(channel) {
  find("#calibration .note").textContent = channel.categorical
    ? "How often each label came, beside how often it was the prediction."
    : `One step ahead, an honest interval misses ${share((1 - report.coverage) / 2)} of samples on each side, whether it is narrow or wide.`;
  const figure = channel.categorical ? labelCalibration : intervalCalibration;
  return draw("#reliability", (pixels) => figure(channel, report.coverage, pixels));
}

/** From the first sample to the end of the forecast. */
function extent({ x, step, forecast }) {
  return [(x[0] ?? 0) - step / 2, ((forecast?.x ?? x).at(-1) ?? 0) + step / 2];
}

/** One that a service holds open reaches to the latest sample. */
const reaching = (event, { x }) => (event?.until === null ? { ...event, until: Math.max(event.x, x.at(-1) ?? 0) } : event);
const keyIncidents = () => view.incidents.filter(({ key }) => key === view.key.name).map((own) => reaching(own, view.channel.detail));

/** Draw between two places, kept within the samples and their forecast. By default, all of them. */
function zoom(from = -Infinity, to = Infinity) {
  const { channel, key } = view, event = reaching(view.event, channel.detail), { step, thinning, labels } = channel.detail, [start, end] = extent(channel.detail);
  const span = Math.min(Math.max(to - from, 8 * step), end - start);
  from = Math.min(Math.max(from, start), end - span);
  view.range = [from, from + span];
  noteInAddress();
  const kept = labels ? "an example of each label in" : "the lowest and highest of";
  const isOwn = ({ members, channels }) => members?.includes(key.channels.indexOf(channel)) ?? (!channels.length || key.channels.length === 1 || channels.includes(channel.sensor));
  find("#stack").hidden = view.stacked.length < 2;
  return Promise.all([
    view.stacked.length > 1 && draw("#stack", (pixels) => stack(view.stacked, keyIncidents(), event, view.range, pixels)),
    draw("#timeline", (pixels) => {
      const figure = timeline(channel, keyIncidents().filter(isOwn), event, view.range, report.coverage, pixels);
      find("#resolution").textContent = figure.isComplete
        ? "Every sample in view is drawn."
        : thinning > 1
          ? `The page holds ${kept} every ${count(thinning)} samples, and every sample around the surprises and alarms.`
          : "At this distance, the range of the samples is drawn.";
      return figure;
    }),
  ]);
}

function move(shift, scale) {
  const [from, to] = view.range, middle = (from + to) / 2 + shift * (to - from);
  return zoom(middle - (scale * (to - from)) / 2, middle + (scale * (to - from)) / 2);
}

/** The forecast, after twice as much of the past. */
function zoomOnForecast() {
  const { x, step, forecast } = view.channel.detail, end = extent(view.channel.detail)[1];
  return forecast && zoom(x.at(-1) - Math.max(2 * (end - x.at(-1)), 30 * step), end);
}

/** A few heartbeats or 200 samples around an event, or what the page holds of those. */
function around(event, detail) {
  const { x, until = x } = reaching(event, detail);
  const { axis, step, labels } = detail, wanted = labels ? 40 : axis === "sample" ? 100 : Math.max(1.5 / step, 100);
  const held = wholeAround(detail, x, wanted), samples = held >= 8 ? held : Math.max(wanted, 20 * detail.thinning);
  const margin = Math.max(samples * step, (until - x) / 4);
  return [x - margin, until + margin];
}

/** What "next" goes through: a stream's wrong labels, or else the incidents of all keys. */
function stops() {
  const { detail } = view.channel, { x, wrong, value, point, bits, labels, sample, axis } = detail;
  if (!labels) return view.incidents.toSorted((a, b) => a.x - b.x);
  detail.mistakes ??= x.flatMap((at, i) => (wrong[i]
    ? { id: `wrong ${at}`, x: at, time: axis === "sample" ? null : at, row: sample[i], value: labels[value[i]], point: labels[point[i]], surprise: bits[i] }
    : []));
  return detail.mistakes;
}

const isSame = (one, other) => one === other || (one?.id !== undefined && one.id === other?.id);

/** Go on from the chosen one or else from the view, and past the last to the first. */
function step(direction) {
  const all = stops(), at = all.findIndex((own) => isSame(own, view.event)), [from, to] = view.range;
  const isHere = ({ key = view.key.name }) => key === view.key.name;
  const nearest = direction > 0 ? all.find((own) => isHere(own) && own.x >= from) : all.findLast((own) => isHere(own) && own.x <= to);
  const next = at >= 0 ? all.at((at + direction) % all.length) : nearest ?? all.at(direction > 0 ? 0 : -1);
  return next && visit(next);
}

function tellChoice() {
  const { key, channel, event } = view, all = stops(), at = all.findIndex((own) => isSame(own, event));
  const noun = channel.categorical ? `wrong label${channel.detail.thinning > 1 ? " held" : ""}` : "incident";
  find("#progress").textContent = at < 0 ? `${count(all.length)} ${noun.replace(/label|incident/, all.length === 1 ? "$&" : "$&s")}` : `${noun} ${count(at + 1)} of ${count(all.length)}`;
  find("#stepping").hidden = !all.length;
  const words = event && (event.sentence ?? surpriseSentence(event, channel.categorical));
  const isGone = event && (event.until ?? Infinity) < channel.detail.x[0];
  find("#chosen").textContent = event
    ? `${when(event.clock ?? channel.clock, event.time, event.row)}: ${words}${isGone ? ". Its samples are no longer held." : ""}`
    : "";
  for (const section of ["#incidents", "#surprises"]) markChosen(section, (item) => isSame(item, event));
  markChosen("#keys", ({ name }) => name === key.name);
  markChosen("#channels", (item) => item === channel);
}

function tellKey() {
  const { key, channel } = view, { forecast } = channel.detail;
  find("#name").replaceChildren(key.title, note(source.state && source.isWatched ? ` ${source.state(key)}` : "", "span"));
  find("#unmute").hidden = !key.muted_until;
  find("#accept").hidden = !key.sentence;
  find("#coming").hidden = !forecast;
  find("#outlook").textContent = forecast ? `The forecast covers the next ${lead(forecast.x.length, channel.detail)}.` : "";
  Object.assign(find("#unfold"), { hidden: view.stacked.length === key.channels.length, textContent: `Show all ${count(key.channels.length)} sensors` });
  fillChannels(key, ({ sensor }) => show({ sensor }).then(() => find("#signal").scrollIntoView()));
  find("#channel").selectedIndex = key.channels.indexOf(channel);
  fillCards(channel, report.coverage);
  fillErrors(channel);
  fillSurprises(channel, visit);
}

/** The range for a channel that takes another's place. One that reached the end moves on with new samples. */
function carriedOver(before, detail) {
  const [start, end] = extent(before), [from, to] = view.range, slack = (end - start) / 1000;
  if (before.axis !== detail.axis || (from <= start + slack && to >= end - slack)) return [];
  const shift = to >= end - slack ? extent(detail)[1] - end : 0;
  return [from + shift, to + shift];
}

const drawAll = (range) => Promise.all([zoom(...range), drawTrials(view.channel), drawCalibration(view.channel)]);

/** Whatever is left out stays as it is or, for another key, follows its worst incident. */
function show(choice) {
  view.pending++;
  return fetchAndDraw(choice).finally(() => view.pending--);
}

async function fetchAndDraw({ name = view.key.name, sensor, event, range }) {
  const turn = ++view.turn, isSameKey = name === view.key?.name;
  const worst = view.incidents.filter(({ key }) => key === name).sort((a, b) => b.isOpen - a.isOpen || b.score - a.score)[0];
  event ??= isSameKey && (view.event?.sentence || !sensor) ? view.incidents.find((own) => isSame(own, view.event)) ?? view.event : null;
  const blamed = (event?.sentence ? event : worst)?.channels ?? [];
  sensor ??= isSameKey ? view.channel.sensor : blamed[0];
  const key = await source.key(name, sensor);
  if (!key) return;
  const blame = (channel) => (blamed.indexOf(channel.sensor) + 1 || blamed.length + 1);
  const ranked = key.channels.toSorted((a, b) => blame(a) - blame(b));
  const channel = key.channels.find((own) => own.sensor === sensor) ?? ranked[0];
  const stacked = ranked.slice(0, view.isUnfolded ? undefined : FIRST_STRIPS);
  await Promise.all([...new Set([channel, ...stacked])].map(unfold));
  if (turn !== view.turn) return;
  range = range?.(channel.detail) ?? (isSameKey ? carriedOver(view.channel.detail, channel.detail) : []);
  Object.assign(view, { key, channel, stacked, event });
  find("main").hidden = false;
  tellKey();
  tellChoice();
  await drawAll(range);
}

async function visit(event) {
  await show({ name: event.key, sensor: event.channels?.[0], event, range: (detail) => around(event, detail) });
  find("#signal").scrollIntoView();
}

async function list() {
  const search = find("#search").value, { keys, total, incidents, raised } = await source.overview(search);
  const hasKeys = Boolean(report.live) || report.keys.length > 1;
  if (search !== find("#search").value) return keys;
  view.incidents = incidents;
  fillKeys(keys, total, source.columns, ({ name }) => show({ name }).then(() => find("main").scrollIntoView()));
  fillIncidents(incidents, raised, hasKeys, visit);
  find("#keys").hidden = !hasKeys;
  find("#incidents").hidden = !source.isWatched;
  say(keys.length || search ? "" : report.live ? "No sample has come yet." : "No samples were read.");
  return keys;
}

/** A choice that is on its way is not overtaken. */
async function refresh() {
  const [worst] = await list();
  if (!view.pending && (view.key || worst)) await show({ name: view.key?.name ?? worst.name });
}

function noteInAddress() {
  clearTimeout(view.noting); // browsers limit how often the address may change
  view.noting = setTimeout(() => {
    const { key, channel, event, range: [from, to] } = view, [start, end] = extent(channel.detail), slack = (end - start) / 1000;
    const span = to < end - slack ? { from, to } : from > start + slack && { last: to - from };
    const fields = { key: key.name, ...(key.channels.length > 1 && { sensor: channel.sensor }), ...(event?.sentence && { incident: event.id }), ...span };
    history.replaceState(null, "", `#${new URLSearchParams(fields)}`);
  }, 200);
}

/** Show what the address names or, failing that, this key. */
async function followAddress(otherwise) {
  const { key, sensor, incident, ...numbers } = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  const [from, to, last] = [numbers.from, numbers.to, numbers.last].map(Number);
  const event = view.incidents.find(({ id }) => id === incident), name = key ?? event?.key;
  const range = (detail) => {
    const end = extent(detail)[1];
    return from < to ? [from, to] : last > 0 ? [end - last, end] : event && !key ? around(event, detail) : [];
  };
  if (name !== undefined) await show({ name, sensor, event, range });
  if (!view.key && otherwise) await show({ name: otherwise.name });
}

/** Of the marks under a click, the nearest. A finger is wider than the gap between their strips. */
function nearestMark({ points, event }, plot) {
  const strip = plot.querySelector(".nsewdrag[data-subplot=xy5]")?.getBoundingClientRect();
  const distance = ({ y }) => Math.abs(strip.top + (strip.height * (2 - y)) / 4 - event.clientY);
  const marks = points.filter((point) => point.customdata && distance(point) < 30);
  const leeway = ({ customdata }) => (customdata.sentence ? 8 : 0);
  return marks.sort((a, b) => distance(a) - leeway(a) - distance(b) + leeway(b))[0]?.customdata;
}

function listenTo(plot) {
  spareTouches(plot);
  if (!["timeline", "stack"].includes(plot.id)) return;
  plot.on("plotly_relayout", () => zoom(...plot.layout.xaxis.range));
  plot.on("plotly_doubleclick", () => zoom());
  plot.on("plotly_click", (click) => {
    const mark = nearestMark(click, plot), picked = view.key.channels.find(({ name }) => name === click.points[0].data.meta);
    if (mark) visit(mark);
    else if (picked) show({ sensor: picked.sensor });
  });
  followFingers(plot, () => view.range, zoom);
}

async function command(name, more = {}) {
  if (name === "reset" && !confirm(`Forget all that ${view.key.title} has learned?`)) return;
  await source.command(view.key.name, name, more).then(refresh, ({ message }) => alert(`That was not done: ${message}`));
}

function listen() {
  const controls = [
    ["#earlier", ["ArrowLeft"], () => move(-0.5, 1)],
    ["#later", ["ArrowRight"], () => move(0.5, 1)],
    ["#closer", ["+", "="], () => move(0, 1 / 3)],
    ["#further", ["-"], () => move(0, 3)],
    ["#whole", ["0"], () => zoom()],
    ["#coming", ["f"], zoomOnForecast],
    ["#previous", ["p"], () => step(-1)],
    ["#next", ["n"], () => step(1)],
    ["#unfold", [], () => Object.assign(view, { isUnfolded: true }) && show({})],
    ["#mute", [], () => command("mute", { for: find("#length").value })],
    ...["unmute", "accept", "reset"].map((name) => [`#${name}`, [], () => command(name)]),
  ];
  for (const [button, , act] of controls) find(button).onclick = async () => act();
  document.onkeydown = (event) => {
    const act = controls.find(([, keys]) => keys.includes(event.key))?.[2];
    if (!act || !view.key || event.ctrlKey || event.metaKey || event.altKey || event.target.id === "search") return;
    event.preventDefault(); // or a dropdown would take the key too
    act();
  };
  find("#commands").hidden = !source.command;
  find("#mute").hidden = find("#length").hidden = !source.isWatched;
  find("#channel").onchange = ({ target }) => show({ sensor: view.key.channels[target.selectedIndex].sensor });
  find("#search").oninput = list;
  onhashchange = () => followAddress();
  const plot = find("#timeline"), redraw = () => view.key && drawAll(view.range);
  new ResizeObserver(() => plot.clientWidth !== plot.layout?.width && requestAnimationFrame(redraw)).observe(plot);
  matchMedia("(prefers-color-scheme: dark)").onchange = redraw;
}

async function start() {
  say("");
  document.body.classList.toggle("live", Boolean(report.live));
  document.head.append(element("script", await inflate(find("#plotly").textContent)));
  listen();
  await followAddress((await list())[0]);
}

const ready = start();
if (report.live) ready.finally(() => keepFresh(refresh));
