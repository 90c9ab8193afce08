// The page's figures and lists. Users' text only ever enters them as text nodes.

const find = (selector) => document.querySelector(selector);
const FIRST_ROWS = innerWidth < 600 ? 5 : 10;

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

const note = (text, tag = "p") => Object.assign(element(tag, text), { className: "note" });

/**
 * A row for each item, or for the first few until asked. `columns` maps a heading to an item's text.
 * A table that is filled again keeps its length and its focus.
 */
function fillTable(section, items, columns, choose) {
  const list = find(`${section} .list`), shown = list.isWhole ? items : items.slice(0, FIRST_ROWS);
  const focused = [...list.querySelectorAll("tbody tr, button")].indexOf(document.activeElement);
  const rows = shown.map((item) => {
    const cells = Object.entries(columns).map(([heading, text]) => {
      const cell = element("td", text(item));
      cell.dataset.heading = heading; // a narrow table shows it in the cell
      return cell;
    });
    const choosing = choose && { tabIndex: 0, onclick: () => choose(item), onkeydown: ({ key }) => key === "Enter" && choose(item) };
    return Object.assign(element("tr", ...cells), { item, className: item.isOpen ? "open" : "" }, choosing);
  });
  const head = element("tr", ...Object.keys(columns).map((name) => element("th", name)));
  const table = Object.assign(element("table", element("thead", head), element("tbody", ...rows)), { hidden: !items.length });
  const more = Object.assign(element("button", `Show all ${count(items.length)}`), { hidden: items.length === shown.length });
  more.onclick = () => {
    list.isWhole = true;
    fillTable(section, items, columns, choose);
  };
  list.replaceChildren(table, more);
  [...rows, more][focused]?.focus({ preventScroll: true });
  markChosen(section, list.isChosen ?? (() => false));
}

function markChosen(section, isChosen) {
  find(`${section} .list`).isChosen = isChosen;
  for (const row of document.querySelectorAll(`${section} tbody tr`)) row.ariaCurrent = isChosen(row.item);
}

function errorText({ categorical, unit }, error) {
  if (categorical) return percent(error);
  return unit && error !== null ? `${number(error)} ${unit}` : number(error);
}

const ratio = ({ error, baseline }) => (baseline && error !== null ? `${(error / baseline).toFixed(2)}×` : "–");

const KEY_COLUMNS = {
  Key: ({ title }) => title,
  Incidents: ({ incidents, isOpen }) => `${count(incidents)}${isOpen ? ", still open" : ""}`,
  Samples: ({ channels }) => count(channels[0].samples),
  "Error beside the last value's": (key) => ratio({ error: key.ratio, baseline: 1 }),
};

/** `total` counts the keys that match the search, of which these are the worst. */
function fillKeys(keys, total, columns, choose) {
  const isSearch = find("#search").value !== "";
  fillTable("#keys", keys, columns, choose);
  find("#keys h3").textContent = `${count(total)} ${isSearch ? "found" : total === 1 ? "key" : "keys"}${total > 1 ? ", the worst first" : ""}`;
}

function fillIncidents(incidents, total, hasKeys, choose) {
  const outcomes = { recovered: "recovered", accepted: "not recovered", unwatched: "no longer watched" };
  fillTable("#incidents", incidents, {
    "What happened": ({ sentence }) => sentence,
    ...(hasKeys && { Key: ({ key }) => key }),
    From: ({ clock, time, row }) => when(clock, time, row),
    To: ({ clock, isOpen, lastTime, lastRow }) => (isOpen ? "still open" : when(clock, lastTime, lastRow)),
    Outcome: ({ outcome }) => outcomes[outcome] ?? "–",
    Score: ({ score }) => score?.toFixed(3) ?? "–",
  }, choose);
  const some = incidents.length < total ? `Of the ${count(total)}, these ${count(incidents.length)} scored highest. ` : "";
  find("#incidents .note").textContent = incidents.length ? `${some}Choose one to see it. A score runs from 0 to 1.` : "None was raised.";
}

function fillChannels({ channels }, choose) {
  const hasAlarms = channels.some(({ alarms }) => alarms !== null);
  fillTable("#channels", channels, {
    Sensor: ({ sensor }) => sensor,
    Samples: ({ samples }) => count(samples),
    "Error, 1 step ahead": (channel) => errorText(channel, channel.error),
    "Error of repeating the last": (channel) => errorText(channel, channel.baseline),
    "Their ratio": ratio,
    "Inside the interval": ({ coverage }) => percent(coverage),
    ...(hasAlarms && { Incidents: ({ alarms }) => (alarms === null ? "–" : count(alarms)) }),
  }, choose);
  find("#channels h3").textContent = `${count(channels.length)} sensors`;
  const names = channels.map(({ sensor }) => sensor), picker = find("#channel");
  if (String([...picker.options].map(({ text }) => text)) !== String(names)) picker.replaceChildren(...names.map((name) => element("option", name)));
  picker.hidden = find("#channels").hidden = channels.length === 1;
}

/** The model beside a simple rule, a row for each kind of forecast. */
function fillErrors(channel) {
  const { ahead, categorical, detail } = channel, { trials } = detail, mean = (errors) => sum(errors) / errors.length;
  const rows = [
    { ...channel, what: "The next sample" },
    ahead && { ...ahead, what: `The one sample that is ${lead(ahead.steps, detail)} ahead` },
    trials && { error: mean(trials.error), baseline: mean(trials.baseline), rule: trials.rule, what: `All samples up to ${lead(trials.steps.at(-1), detail)} ahead` },
  ];
  fillTable("#errors", rows.filter(Boolean), {
    Predicting: ({ what }) => what,
    Model: ({ error }) => errorText(channel, error),
    "Simple rule": ({ baseline, rule = LAST_VALUE }) => `${errorText(channel, baseline)}, ${rule}`,
    Ratio: ratio,
  });
  find("#errors h3").textContent = categorical ? "Share of wrong predictions" : "Mean error";
}

function fillCards(channel, coverage) {
  const { samples, missing, late, rate, categorical, limits, detail } = channel, chances = detail.forecast?.chance;
  const flaws = [missing && `${count(missing)} missing`, late && `${count(late)} late`].filter(Boolean);
  const sides = ["rising above", "falling below"].flatMap((side, i) => (limits?.[i] == null ? [] : `${side} ${number(limits[i], 10)}`));
  const cards = [
    chances && [`Chance of ${sides.join(" or ")}`, percent(chances.at(-1)), `in the next ${lead(chances.length, detail)}`],
    categorical
      ? channel.bits !== null && ["Mean surprise of a label", `${number(channel.bits)} bits`, "fewer is better"]
      : ["Inside the interval, 1 step ahead", percent(channel.coverage), `the aim is ${share(coverage)} of samples`],
    ...channel.effects.map(([name, range]) => [`${name} adds`, range, "beside its usual effect"]),
    ["Samples in these figures", count(samples), [...flaws, ...(rate >= 1 ? [`${number(rate, 5)} Hz`] : [])].join(", ") || "none missing"],
  ];
  find("#cards").replaceChildren(...cards.filter(Boolean).map(([name, figure, remark]) => (
    Object.assign(element("div", note(name), element("b", figure), note(remark)), { className: "card" })
  )));
}

function fillSurprises(channel, choose) {
  const { categorical, detail: { surprises } } = channel;
  const cells = ({ value, point, lower, upper }) => (categorical ? [value ?? "–", point ?? "–"] : apart(value, point, lower, upper));
  fillTable("#surprises", surprises, {
    When: ({ time, row }) => when(channel.clock, time, row),
    Sample: (moment) => cells(moment)[0],
    Prediction: (moment) => cells(moment)[1],
    ...(!categorical && { Interval: (moment) => cells(moment).slice(2).join(" to ") }),
    [categorical ? "Surprise" : "Error / allowed"]: ({ surprise }) => surpriseText(surprise, categorical),
  }, choose);
  const [some, none] = categorical
    ? ["New labels, and the wrong predictions that the model thought least likely.", "No prediction was wrong."]
    : ["The samples that lie furthest outside their interval.", "No sample lay far outside its interval."];
  find("#surprises .note").textContent = surprises.length ? `${some} Choose one to see it.` : none;
}
