// Numbers and times as text. Times are seconds.

const MINUTE = 60, HOUR = 3600, DAY = 86400, MONTH = 2629746;

// Not toLocaleString, which is too slow for the thousands of numbers in a view.
const count = (n) => String(n).replace(/\d+/, (whole) => whole.replace(/\B(?=(\d{3})+$)/g, ","));
const percent = (share) => (Number.isFinite(share) ? `${(100 * share).toFixed(1)}%` : "–");
const share = (aim) => `${number(100 * aim, 4)}%`;
const steps = (n) => `${count(n)} step${n === 1 ? "" : "s"}`;

function number(value, digits = 3) {
  if (!Number.isFinite(value)) return "–";
  const size = Math.abs(value);
  if (size && (size < 1e-4 || size >= 1e12)) return value.toExponential(digits - 1).replace(/\.?0+e/, "e");
  const whole = Math.floor(Math.log10(size || 1)) + 1;
  return count(Number(value.toPrecision(Math.max(digits, whole))));
}

/** Numbers with enough digits to tell them apart. */
function apart(...values) {
  const distinct = new Set(values.filter(Number.isFinite)).size;
  const spelt = (digits) => values.map((value) => number(value, digits));
  const isEnough = (digits) => new Set(spelt(digits).filter((text) => text !== "–")).size >= distinct;
  let digits = 4;
  while (digits < 15 && !isEnough(digits)) digits++;
  return spelt(digits + 1);
}

/** Seconds in the largest unit that they fill. Months differ in length, so are taken whole. */
function duration(seconds) {
  const months = Math.round(seconds / MONTH), several = (n, unit) => `${number(n)} ${unit}${number(n) === "1" ? "" : "s"}`;
  if (months && Math.abs(seconds / MONTH - months) < 0.025 * months) return months % 12 ? several(months, "month") : several(months / 12, "year");
  if (seconds >= 0.9995 * DAY) return several(seconds / DAY, "day");
  const [size, unit] = [[HOUR, "h"], [MINUTE, "min"], [1, "s"]].find(([size]) => seconds >= 0.9995 * size) ?? [1e-3, "ms"];
  return `${number(seconds / size)} ${unit}`;
}

/** So many steps ahead, with the time that the forecast takes to get there. */
function lead(n, { axis, step, x, forecast }) {
  return axis === "sample" ? steps(n) : `${steps(n)} (${duration(forecast?.x[n - 1] - x.at(-1) || n * step)})`;
}

/** A label's surprise is in bits, and a number's in multiples of the error that its interval allowed. */
function surpriseText(surprise, isLabel) {
  if (isLabel) return surprise === null ? "new label" : `${number(surprise)} bits`;
  return `${surprise === null ? "∞" : number(surprise)}×`;
}

function surpriseSentence({ value, point, surprise }, isLabel) {
  const size = surpriseText(surprise, isLabel);
  if (isLabel) return `${value} came, and ${point} was predicted (${size})`;
  const [came, predicted] = apart(value, point);
  return `${came} came, and ${predicted} was predicted: ${size} the error that the interval allowed`;
}

/** Plotly reads tags and entities in its text, so users' text goes through this. */
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const wrapped = (text) => (text.match(/\S.{0,38}(?=\s|$)|\S{1,39}/gu) ?? []).map(plain).join("<br>");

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

/** A zone lists each offset from UTC after the time from which it holds, or is "local". Null if it has none. */
function offsetAt(zone, time) {
  if (zone === "local") return -60 * new Date(1000 * time).getTimezoneOffset();
  return (zone.findLast(([since]) => since <= time) ?? zone[0])?.[1] ?? null;
}

function zoneName(offset) {
  const clock = offset ? new Date(1000 * Math.abs(offset)).toISOString().slice(11, 16) : "";
  return offset === null ? "" : `UTC${clock && (offset > 0 ? "+" : "−")}${clock}`;
}

/** A place on the wall clock, with its zone if it has one. */
function stamp({ axis, step, zone }, x) {
  const offset = axis === "date" ? offsetAt(zone, x) : null;
  return `${place(x + offset, axis, step)} ${zoneName(offset)}`.trim();
}

/** A time as it was read or, without one, the row's number. */
function when({ dated, ...clock }, time, row) {
  return time === null ? `row ${count(row)}` : stamp({ ...clock, axis: dated ? "date" : "elapsed" }, time);
}

/** The first of 1, 2, 5, 10, 20 and so on that is at least `size`. */
function decimal(size) {
  const power = 10 ** Math.floor(Math.log10(size));
  return power * [1, 2, 5, 10].find((multiple) => multiple * power >= size);
}

/** The first days of months or years, which are at least `least` seconds apart. */
function calendarTicks([from, to], least) {
  const months = [1, 2, 3, 6].find((n) => n * 31 * DAY >= least) ?? 12 * Math.ceil(decimal(least / (366 * DAY)));
  const date = new Date(from * 1000), first = Math.floor((12 * date.getUTCFullYear() + date.getUTCMonth()) / months);
  const starts = Array.from({ length: (to - from) / (months * MONTH) + 3 }, (_, i) => (
    new Date(0).setUTCFullYear(0, (first + i) * months) / 1000
  ));
  const tickvals = starts.filter((x) => from <= x && x <= to);
  return { tickvals, ticktext: tickvals.map((x) => place(x, "date", DAY).slice(0, months < 12 ? -3 : -6)) };
}

/** Up to `most` round places between two others, with their names. They are no closer than `finest`. */
function ticks([from, to], axis, finest, most) {
  const least = Math.max((to - from) / most, 0.99 * finest, 1e-6);
  if (axis === "date" && least > 10 * DAY && to - from > 2 * MONTH && Math.max(-from, to) < 1e12) return calendarTicks([from, to], least);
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
