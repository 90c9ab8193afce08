// Where the page's data comes from: its own text, or the service that sent it. Both answer alike.

const POLL = 1000; // milliseconds

function recorded(report) {
  const all = inflate(report.incidents).then((text) => JSON.parse(text).map((own) => ({ ...own, isOpen: own.lastRow === null })));
  const isWatched = report.keys.some(({ channels }) => channels[0].alarms !== null);
  const { Incidents, ...unwatched } = KEY_COLUMNS;
  return {
    isWatched,
    columns: isWatched ? KEY_COLUMNS : unwatched,
    async overview(search) {
      const keys = report.keys.filter(({ title }) => title.toLowerCase().includes(search.toLowerCase()));
      return { keys, total: keys.length, incidents: await all, raised: sum(report.keys.map(({ incidents }) => incidents)) };
    },
    key: async (name) => report.keys.find((key) => key.name === name),
  };
}

function served({ live }) {
  async function ask(path, fields, options) {
    const answer = await fetch(`${new URL(path, location.origin + location.pathname)}?${new URLSearchParams(fields)}`, options);
    if (!answer.ok && answer.status !== 404) throw new Error((await answer.json()).detail);
    return answer.ok ? answer.json() : undefined;
  }
  const state = ({ sentence, muted_until: until }) => (
    until ? `muted until ${when({ dated: true, zone: "local", step: 1 }, Math.round(until))}` : sentence ?? "as usual"
  );
  const latest = (values) => Object.entries(values).slice(0, 3).map(([name, value]) => (
    `${name === "value" ? "" : `${name} `}${typeof value === "string" ? value : number(value, 5)}`
  )).join(", ");
  return {
    isWatched: live.alarms,
    state,
    columns: {
      Key: ({ name }) => name,
      ...(live.alarms && { State: state }),
      Latest: ({ values }) => latest(values) || "–",
      At: ({ clock, time }) => (time === null ? "–" : when(clock, time)),
    },
    overview: (search) => ask("page/overview", { search }),
    key: (name, sensor) => ask("page/key", { name, sensor: sensor ?? "" }),
    command: live.commands && ((key, name, more) => ask("streams/-", {}, { method: "POST", body: JSON.stringify({ "stream-mc": name, key, ...more }) })),
  };
}

/** Refresh for as long as the page is open, and say so when that fails. */
async function keepFresh(refresh) {
  for (;;) {
    const began = performance.now();
    await (document.hidden ? null : refresh().catch(() => {
      say("The service does not answer, so what you see is out of date.");
    }));
    await new Promise((done) => setTimeout(done, Math.max(POLL, 3 * (performance.now() - began))));
  }
}
