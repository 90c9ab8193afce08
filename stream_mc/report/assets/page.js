// Fills the page and answers its controls. Users' text only ever enters it as text nodes.

const find = (selector) => document.querySelector(selector);
const report = JSON.parse(find("#report").textContent);
const OPTIONS = {
  responsive: true,
  displayModeBar: false,
  doubleClick: false,
  showTips: false,
  typesetMath: false,
  showAxisRangeEntryBoxes: false,
};
const view = { channel: null, range: null };

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

const note = (text, tag = "p") => Object.assign(element(tag, text), { className: "note" });

function unpack(base64) {
  const text = atob(base64), bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
}

/** A row for each item. `columns` maps a heading to the text of an item's cell. */
function fillTable(section, items, columns, choose) {
  const rows = items.map((item) => {
    const row = element("tr", ...Object.values(columns).map((cell) => element("td", cell(item))));
    row.tabIndex = 0;
    row.onclick = () => {
      for (const other of rows) other.ariaCurrent = other === row;
      return choose(item);
    };
    row.onkeydown = (event) => event.key === "Enter" && row.click();
    return row;
  });
  const head = element("tr", ...Object.keys(columns).map((name) => element("th", name)));
  find(`${section} table`).replaceChildren(element("thead", head), element("tbody", ...rows));
  find(`${section} table`).hidden = !items.length;
}

function errorText({ categorical, unit }, error) {
  if (categorical) return percent(error);
  return unit && error !== null ? `${number(error)} ${unit}` : number(error);
}

const ratio = ({ error, baseline }) => (baseline ? `${(error / baseline).toFixed(2)}×` : "–");

function fillCards(channel) {
  const { samples, missing, late, rate, error, baseline, alarms, categorical } = channel;
  const flaws = [missing && `${count(missing)} missing`, late && `${count(late)} late`].filter(Boolean);
  const measure = categorical ? "Wrong predictions" : "Mean absolute error";
  const cards = [
    [measure, errorText(channel, error), `last value: ${errorText(channel, baseline)}`],
    ["Error against last value", ratio(channel), "under 1× is better"],
    categorical
      ? ["Mean surprise", `${number(channel.bits)} bits`, "fewer is better"]
      : ["Inside the interval", percent(channel.coverage), `the aim is ${number(100 * report.coverage, 4)}%`],
    ["Samples", count(samples), flaws.join(", ") || "none missing"],
  ];
  if (alarms !== null) cards.push(["Alarms", count(alarms), "one for each episode"]);
  find("#cards").replaceChildren(...cards.map(([name, figure, remark]) => {
    const card = element("div", note(name), element("b", figure), note(remark));
    return Object.assign(card, { className: "card" });
  }));
  find("#name").replaceChildren(channel.name, note(rate >= 1 ? ` ${number(rate, 5)} Hz` : "", "span"));
}

function fillEvents({ detail, alarms, dated, categorical }) {
  const step = detail.axis === "sample" ? 1e-3 : detail.step;
  const when = { Time: ({ time }) => (time === null ? "–" : place(time, dated ? "date" : "elapsed", step)) };
  const isTimed = [...detail.surprises, ...detail.alarms].some(({ time }) => time !== null);
  const where = { ...(isTimed && when), Sample: ({ sample }) => count(sample) };
  const cell = (value) => (typeof value === "string" ? value : number(value, 5));
  fillTable("#surprises", detail.surprises, {
    ...where,
    Value: ({ value }) => cell(value),
    Prediction: ({ point }) => cell(point),
    Surprise: ({ surprise }) => surpriseText(surprise, categorical),
  }, visit);
  find("#surprises .note").textContent = categorical
    ? "The labels that the model thought least likely. Choose one to see it."
    : "The errors that most exceed what the interval allowed. Choose one to see it.";
  fillTable("#alarms", detail.alarms, { ...where, Evidence: ({ evidence }) => evidence }, visit);
  const listed = detail.alarms.length;
  const some = listed < alarms ? `${count(listed)} of the ${count(alarms)} are shown, spread over the recording. ` : "";
  find("#alarms .note").textContent = alarms ? `${some}Choose one to see it.` : "None was raised.";
  find("#alarms").hidden = alarms === null;
}

function drawCalibration(channel) {
  const tail = number(50 * (1 - report.coverage));
  find("#calibration .note").textContent = channel.categorical
    ? "How often each label came, beside how often it was the prediction."
    : `An honest interval misses ${tail}% of samples on each side, whether it is narrow or wide.`;
  const figure = channel.categorical ? labelCalibration : intervalCalibration;
  const { data, layout } = figure(channel, report.coverage);
  return Plotly.newPlot("reliability", data, layout, OPTIONS);
}

/** Draw between two places, kept within the recording. By default, all of it. */
function zoom(from = -Infinity, to = Infinity) {
  const { x, step, thinning } = view.channel.detail;
  const [start, end] = [(x[0] ?? 0) - step / 2, (x.at(-1) ?? 0) + step / 2];
  const span = Math.min(Math.max(to - from, 8 * step), end - start);
  from = Math.min(Math.max(from, start), end - span);
  view.range = [from, from + span];
  const { data, layout, isComplete } = timeline(view.channel, view.range, report.coverage, find("#timeline").clientWidth);
  const kept = view.channel.categorical ? "least and most surprising" : "lowest and highest";
  find("#resolution").textContent = isComplete
    ? "Every sample in view is drawn."
    : thinning > 1
      ? `The page holds the ${kept} of every ${count(thinning)} samples, and every sample around the surprises and the strongest alarms.`
      : "At this distance, the range of the samples is drawn.";
  return Plotly.react("timeline", data, layout, OPTIONS);
}

/** Zoom in on an event: a few heartbeats or 200 samples, or the outline where no more is held. */
function visit(event) {
  const { x, step, axis, radius, thinning, sample, labels } = view.channel.detail;
  let samples = labels ? 40 : axis === "sample" ? 100 : Math.max(1.5 / step, 100);
  if (thinning > 1) {
    const at = rank(x, event.x), isOutline = sample[at + 2] - sample[at - 2] > 4;
    samples = isOutline ? Math.max(samples, 20 * thinning) : Math.min(samples, radius - 1);
  }
  const reach = samples * step;
  find("#timeline").scrollIntoView({ block: "nearest", behavior: "smooth" });
  return zoom(event.x - reach, event.x + reach);
}

function move(shift, scale) {
  const [from, to] = view.range, middle = (from + to) / 2 + shift * (to - from);
  return zoom(middle - (scale * (to - from)) / 2, middle + (scale * (to - from)) / 2);
}

/** Show a channel. The zoom stays if it covers the same times as the one before. */
async function show(channel) {
  if (typeof channel.detail === "string") {
    const detail = JSON.parse(await unpack(channel.detail));
    let sample = 0;
    channel.detail = { ...detail, sample: detail.strides.map((stride) => (sample += stride)) };
  }
  const before = view.channel?.detail, { x, axis } = channel.detail;
  const slack = (x.at(-1) - x[0]) / 1000;
  const isAligned = before?.axis === axis && [0, -1].every((i) => Math.abs(before.x.at(i) - x.at(i)) <= slack);
  view.channel = channel;
  fillCards(channel);
  fillEvents(channel);
  await Promise.all([isAligned ? zoom(...view.range) : zoom(), drawCalibration(channel)]);
}

function listen() {
  const controls = [
    ["#earlier", ["ArrowLeft"], () => move(-0.5, 1)],
    ["#later", ["ArrowRight"], () => move(0.5, 1)],
    ["#closer", ["+", "="], () => move(0, 1 / 3)],
    ["#further", ["-"], () => move(0, 3)],
    ["#whole", ["0"], () => zoom()],
  ];
  for (const [button, , act] of controls) find(button).onclick = act;
  document.onkeydown = ({ key, ctrlKey, metaKey, altKey }) => {
    if (!(ctrlKey || metaKey || altKey)) controls.find(([, keys]) => keys.includes(key))?.[2]();
  };
  const plot = find("#timeline");
  plot.on("plotly_relayout", () => zoom(...plot.layout.xaxis.range));
  plot.on("plotly_doubleclick", () => zoom());
  plot.on("plotly_click", ({ points: [mark] }) => mark.data.yaxis === "y4" && visit(mark));
  matchMedia("(prefers-color-scheme: dark)").onchange = () => show(view.channel);
}

async function start() {
  find("#status").textContent = report.channels.length ? "Drawing…" : "No samples were read.";
  if (!report.channels.length) return;
  document.head.append(element("script", await unpack(find("#plotly").textContent)));
  const hasAlarms = report.channels.some(({ alarms }) => alarms !== null);
  fillTable("#channels", report.channels, {
    Channel: ({ name }) => name,
    Samples: ({ samples }) => count(samples),
    Error: (channel) => errorText(channel, channel.error),
    "Last value's error": (channel) => errorText(channel, channel.baseline),
    Ratio: ratio,
    "In interval": ({ coverage }) => percent(coverage),
    ...(hasAlarms && { Alarms: ({ alarms }) => (alarms === null ? "–" : count(alarms)) }),
  }, show);
  find("#channels").hidden = report.channels.length === 1;
  find("main").hidden = false;
  await find("#channels tbody tr").onclick();
  listen();
  find("#status").hidden = true;
}

const ready = start();
