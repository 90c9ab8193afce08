// Which of a channel's rows to draw in a view. In a list of rows or cells, a null breaks the line.

const SAMPLES_A_PIXEL = 6; // with more, a line is a smear, and slow to paint
const LONGEST_BRIDGE = 16; // a line across more samples that the page lacks would mislead

/** How many entries of a rising array are below `x`. */
function rank(array, x) {
  let [low, high] = [0, array.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (array[middle] < x) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** The entries between two places, with one more on each side, as [first, stop]. */
const between = (x, [from, to]) => [Math.max(rank(x, from) - 1, 0), Math.min(rank(x, to) + 1, x.length)];

const isPause = (length, usual, [from, to]) => length > 10 * usual && length > (to - from) / 100;

function followsPause({ x, sample, step }, i, range) {
  return isPause(x[i] - x[i - 1], step * (sample[i] - sample[i - 1]), range);
}

/** The rows in view in cells of `width` samples, each with its edges and its rows as first and stop. */
function cellsOf(detail, range, width) {
  const { x, sample, step } = detail, [first, stop] = between(x, range), cells = [];
  const opening = (i) => sample[i] - (sample[i] % width);
  for (let i = rank(sample, opening(first)), end; i < stop; i = end) {
    const closing = opening(i) + width;
    for (end = i + 1; sample[end] < closing && !followsPause(detail, end, range);) end++;
    if (followsPause(detail, i, range)) cells.push(null);
    const left = cells.at(-1)?.right ?? x[i] - step * (sample[i] - opening(i));
    const right = Math.min(x[end - 1] + step * (closing - sample[end - 1]), x[end] ?? x.at(-1));
    cells.push({ left, right, first: i, stop: end });
  }
  return cells;
}

/** A cell's row that is lowest in one column, and the one that is highest in another. Or two nulls. */
function extremes({ first, stop }, bottom, top) {
  let low = null, high = null;
  for (let i = first; i < stop; i++) {
    if (bottom[i] === null || top[i] === null) continue;
    if (low === null || bottom[i] < bottom[low]) low = i;
    if (high === null || top[i] > top[high]) high = i;
  }
  return [low, high];
}

/** The runs of cells in which a label comes, with its line. `lineOf` gives a row's, or null. */
function spells(cells, lineOf) {
  const found = [], latest = new Map();
  for (const { left, right, first, stop } of cells.filter(Boolean)) {
    for (let i = first; i < stop; i++) {
      const line = lineOf(i), spell = latest.get(line);
      if (spell?.right >= left) spell.right = right;
      else if (line !== null) latest.set(line, found[found.push({ left, right, line }) - 1]);
    }
  }
  return found;
}

/** How many samples on each side of a place the page holds without a break, up to `most`. */
function wholeAround({ x, sample, thinning }, place, most) {
  if (thinning === 1) return most;
  const at = rank(x, place), isHeld = (k) => (sample[at + k] ?? sample[at] + k) === sample[at] + k;
  let reach = 0;
  while (reach < most && isHeld(reach + 2) && isHeld(-reach - 2)) reach++;
  return reach;
}

/** Sums of errors over short stretches: from the rows if all in view are held, or else the page's own. */
function trendOf(detail, range) {
  const { x, sample, thinning, labels, value, side, miss, wrong, changed, bits } = detail;
  const [first, stop] = between(x, range), n = stop - first, width = Math.ceil(n / 2000);
  if (thinning > 1 && sample[stop - 1] - sample[first] >= n) return detail.trend;
  const trend = Object.fromEntries(Object.keys(detail.trend).map((name) => [name, []]));
  let last = null, stretch = null, k = -1;
  for (let i = Math.max(first - 30 - Math.ceil(n / 25), 0); i < stop; last = value[i++] ?? last) {
    if (thinning > 1 && sample[i] - sample[i - 1] > 1) last = null;
    if (labels ? wrong[i] === null : miss[i] === null || last === null) continue;
    if (stretch !== (stretch = Math.floor(i / width))) for (const sums of Object.values(trend)) k = sums.push(0) - 1;
    trend.x[k] = x[i];
    trend.scored[k]++;
    trend.error[k] += labels ? wrong[i] : Math.abs(miss[i]);
    trend.baseline[k] += labels ? changed[i] : Math.abs(value[i] - last);
    if (labels) {
      trend.surprised[k] += bits[i] !== null;
      trend.surprise[k] += bits[i];
    } else {
      trend.below[k] += side[i] < 0;
      trend.above[k] += side[i] > 0;
    }
  }
  return trend;
}

/**
 * Close up, `rows` are all that the page holds, to be joined by a line. Further out they are the
 * extremes of `cells`, which are drawn as a solid range. Close up on a long recording there are both.
 */
function thin(detail, range, pixels) {
  const { x, sample, thinning, value, labels } = detail, [first, stop] = between(x, range);
  const samples = sample[stop - 1] - sample[first] + 1, isSparse = thinning > (labels ? 1 : LONGEST_BRIDGE);
  const most = (labels ? 1 : SAMPLES_A_PIXEL) * pixels;
  if (stop - first > most || samples > Math.max(most, 100 * thinning)) {
    const cells = cellsOf(detail, range, Math.max(2 ** Math.ceil(Math.log2(samples / pixels)), thinning));
    const rows = cells.flatMap((cell) => (cell ? [...new Set(extremes(cell, value, value))].sort((a, b) => a - b) : null));
    return { rows, cells, isClose: false, isComplete: false };
  }
  const rows = [];
  for (let i = first; i < stop; i++) {
    if ((isSparse && sample[i] - sample[i - 1] > 1) || followsPause(detail, i, range)) rows.push(null);
    rows.push(i);
  }
  const isComplete = !(samples > stop - first);
  return { rows, cells: isSparse && !isComplete ? cellsOf(detail, range, thinning) : [], isClose: true, isComplete };
}
