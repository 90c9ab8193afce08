// The page's figures and lists. Users' text only ever enters them as text nodes.

const find = (selector) => document.querySelector(selector);
const FIRST_ROWS = innerWidth < 600 ? 5 : 10;

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

const note = (text, tag = "p") => Object.assign(element(tag, text), { className: "note" });

/** A row for each item, or for the first few until asked. `columns` maps a heading to an item's text. */
function fillTable(section, items, columns, choose) {
  const rows = items.map((item, i) => {
    const cells = Object.entries(columns).map(([heading, text]) => {
      const cell = element("td", text(item));
      cell.dataset.heading = heading; // a narrow table shows it in the cell
      return cell;
    });
    return Object.assign(element("tr", ...cells), {
      item,
      hidden: i >= FIRST_ROWS,
      tabIndex: 0,
      onclick: () => choose(item),
      onkeydown: ({ key }) => key === "Enter" && choose(item),
    });
  });
  const head = element("tr", ...Object.keys(columns).map((name) => element("th", name)));
  const table = Object.assign(element("table", element("thead", head), element("tbody", ...rows)), { hidden: !items.length });
  const more = Object.assign(element("button", `Show all ${count(items.length)}`), { hidden: items.length <= FIRST_ROWS });
  more.onclick = () => {
    for (const row of rows) row.hidden = false;
    more.hidden = true;
  };
  find(`${section} .list`).replaceChildren(table, more);
}

function markChosen(sections, item) {
  for (const row of document.querySelectorAll(`:is(${sections}) tbody tr`)) row.ariaCurrent = row.item === item;
}

function errorText({ categorical, unit }, error) {
  if (categorical) return percent(error);
  return unit && error !== null ? `${number(error)} ${unit}` : number(error);
}

const ratio = ({ error, baseline }) => (baseline && error !== null ? `${(error / baseline).toFixed(2)}×` : "–");

function fillChannels(channels, choose) {
  const hasAlarms = channels.some(({ alarms }) => alarms !== null);
  fillTable("#channels", channels, {
    Channel: ({ name }) => name,
    Samples: ({ samples }) => count(samples),
    "Error, 1 step ahead": (channel) => errorText(channel, channel.error),
    "Error of repeating the last": (channel) => errorText(channel, channel.baseline),
    "Their ratio": ratio,
    "Inside the interval": ({ coverage }) => percent(coverage),
    ...(hasAlarms && { Alarms: ({ alarms }) => (alarms === null ? "–" : count(alarms)) }),
  }, choose);
  find("#channels h3").textContent = `${count(channels.length)} channels`;
  find("#channel").append(...channels.map(({ name }) => element("option", name)));
  find("#channel").hidden = find("#channels").hidden = channels.length === 1;
}

function fillCards(channel, coverage) {
  const { samples, missing, late, rate, alarms, categorical, ahead, detail } = channel, { trials } = detail;
  const beside = (name, errors, rule) => {
    const factor = ratio(errors) === "–" ? "" : `; this is ${ratio(errors)} that`;
    const verb = categorical ? "is wrong for" : "errs by";
    return [name, errorText(channel, errors.error), `${rule} ${verb} ${errorText(channel, errors.baseline)}${factor}`];
  };
  const means = trials && { error: sum(trials.error) / trials.steps.length, baseline: sum(trials.baseline) / trials.steps.length };
  const flaws = [missing && `${count(missing)} missing`, late && `${count(late)} late`].filter(Boolean);
  const cards = [
    beside(`${categorical ? "Wrong predictions" : "Mean error"}, 1 step ahead`, channel, LAST_VALUE),
    ahead && beside(`Mean error, ${lead(ahead.steps, detail)} ahead`, ahead, LAST_VALUE),
    trials && beside(`Mean error over the next ${lead(trials.steps.at(-1), detail)}`, means, trials.rule),
    categorical
      ? ["Mean surprise of a label", `${number(channel.bits)} bits`, "fewer is better"]
      : ["Inside the interval, 1 step ahead", percent(channel.coverage), `the aim is ${share(coverage)} of samples`],
    ...channel.effects.map(([name, range]) => [`${name} adds`, range, "beside its usual effect"]),
    ["Samples", count(samples), flaws.join(", ") || "none missing"],
    alarms !== null && ["Alarms", count(alarms), "one for each episode that this channel took part in"],
  ];
  find("#cards").replaceChildren(...cards.filter(Boolean).map(([name, figure, remark]) => (
    Object.assign(element("div", note(name), element("b", figure), note(remark)), { className: "card" })
  )));
  find("#name").replaceChildren(channel.name, note(rate >= 1 ? ` ${number(rate, 5)} Hz` : "", "span"));
}

/** A time as it was read or, without one, the row's number. */
function when({ detail, dated }, time, row) {
  if (time === null) return `row ${count(row)}`;
  return place(time, dated ? "date" : "elapsed", detail.axis === "sample" ? 1e-3 : detail.step);
}

function fillAlarms(channel, choose) {
  const { alarms, detail: { episodes } } = channel;
  const isShared = episodes.some(({ channels }) => channels.length > 1);
  fillTable("#alarms", episodes, {
    "What happened": ({ sentence }) => sentence,
    From: ({ time, row }) => when(channel, time, row),
    To: ({ lastTime, lastRow }) => (lastRow === null ? "still open" : when(channel, lastTime, lastRow)),
    Outcome: ({ outcome }) => ({ recovered: "recovered", accepted: "not recovered" })[outcome] ?? "–",
    "Peak score": ({ score }) => score?.toFixed(3) ?? "–",
    [isShared ? "Channels, most to blame first" : "Channel"]: ({ channels }) => channels.join(", ") || channel.name,
  }, choose);
  const some = episodes.length < alarms ? `Of the ${count(alarms)}, these ${count(episodes.length)} scored highest. ` : "";
  find("#alarms .note").textContent = alarms ? `${some}A score runs from 0 to 1. Choose an episode to see it.` : "None was raised.";
  find("#alarms").hidden = alarms === null;
  find("#previous").hidden = find("#next").hidden = !episodes.length;
}

function fillSurprises(channel, choose) {
  const { categorical, detail: { surprises } } = channel;
  const cell = (value) => (typeof value === "string" ? value : number(value, 5));
  fillTable("#surprises", surprises, {
    When: ({ time, row }) => when(channel, time, row),
    Sample: ({ value }) => cell(value),
    Prediction: ({ point }) => cell(point),
    ...(!categorical && { Interval: ({ lower, upper }) => `${cell(lower)} to ${cell(upper)}` }),
    [categorical ? "Surprise" : "Error / allowed"]: ({ surprise }) => surpriseText(surprise, categorical),
  }, choose);
  const [some, none] = categorical
    ? ["New labels, and the wrong predictions that the model thought least likely.", "No prediction was wrong."]
    : ["The samples that lie furthest outside their interval.", "No sample lay far outside its interval."];
  find("#surprises .note").textContent = surprises.length ? `${some} Choose one to see it.` : none;
}
