// Numbers and times as text. Times are seconds, and dates never move to the browser's zone.

const MINUTE = 60, HOUR = 3600, DAY = 86400;

// Not toLocaleString, which is too slow for the thousands of numbers in a view.
const count = (n) => String(n).replace(/\d+/, (whole) => whole.replace(/\B(?=(\d{3})+$)/g, ","));
const percent = (share) => (Number.isFinite(share) ? `${(100 * share).toFixed(1)}%` : "–");

function number(value, digits = 3) {
  if (!Number.isFinite(value)) return "–";
  const size = Math.abs(value);
  if (size && (size < 1e-4 || size >= 1e12)) return value.toExponential(Math.min(digits, 6) - 1);
  const whole = Math.floor(Math.log10(size || 1)) + 1;
  return count(Number(value.toPrecision(Math.max(digits, whole))));
}

/** A label's surprise is in bits, and a number's in multiples of the error that was expected. */
function surpriseText(surprise, isLabel) {
  return `${surprise === null ? "∞" : number(surprise)}${isLabel ? " bits" : "×"}`;
}

/** Plotly reads tags and entities in its text, so users' text goes through this. */
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

/** A place on an axis of dates, elapsed time or samples, fine enough to tell `step` apart. */
function place(x, axis, step) {
  if (axis === "sample") return count(Math.round(x));
  const digits = Math.min(Math.max(-Math.floor(Math.log10(step) + 1e-6), 0), 6);
  const rounded = Number(x.toFixed(digits)), size = axis === "date" ? rounded : Math.abs(rounded);
  const whole = Math.floor(size), date = new Date(whole * 1000);
  const fraction = digits ? (size - whole).toFixed(digits).slice(1) : "";
  if (Number.isNaN(date.getTime())) return `${number(x, 6)} s`;
  const [day, clock] = date.toISOString().slice(0, -5).split("T");
  if (axis === "date") {
    if (step >= DAY && clock === "00:00:00") return day;
    return `${day} ${step >= MINUTE && whole % MINUTE === 0 ? clock.slice(0, 5) : clock}${fraction}`;
  }
  return `${rounded < 0 ? "−" : ""}${Math.floor(whole / HOUR)}:${clock.slice(3)}${fraction}`;
}

/** About `most` round places between two others, with their names. */
function ticks([from, to], axis, most) {
  const least = Math.max((to - from) / most, axis === "sample" ? 1 : 1e-6);
  const decimal = (size) => {
    const power = 10 ** Math.floor(Math.log10(size));
    return power * [1, 2, 5, 10].find((multiple) => multiple * power >= size);
  };
  const clock = [2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, ...[1, 2, 3, 6, 12].map((h) => h * HOUR)];
  const onClock = () => clock.find((size) => size >= least) ?? DAY * Math.ceil(decimal(least / DAY));
  const step = axis === "sample" || least <= 1 ? decimal(least) : onClock();
  const first = Math.ceil(from / step);
  const tickvals = Array.from({ length: most + 1 }, (_, i) => (first + i) * step).filter((x) => x <= to);
  const names = tickvals.map((x) => place(x, axis, step).split(" "));
  const ticktext = names.map(([day, time], i) => {
    if (axis !== "date" || !time) return names[i].join(" ");
    return day === names[i - 1]?.[0] ? time : `${time}<br>${day}`;
  });
  return { tickvals, ticktext };
}
