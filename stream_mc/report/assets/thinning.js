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

/** The rows in view in cells of `width` samples, each with its edges and its extreme rows. */
function cellsOf(detail, range, width) {
  const { x, sample, step, value } = detail, height = detail.wrong ?? value;
  const [first, stop] = between(x, range), cells = [];
  const opening = (i) => sample[i] - (sample[i] % width);
  for (let i = rank(sample, opening(first)), end; i < stop; i = end) {
    let low = null, high = null;
    for (end = i; opening(end) === opening(i) && (end === i || !followsPause(detail, end, range)); end++) {
      if (value[end] === null) continue;
      if (low === null || height[end] < height[low]) low = end;
      if (high === null || height[end] > height[high]) high = end;
    }
    if (followsPause(detail, i, range)) cells.push(null);
    const left = cells.at(-1)?.right ?? x[i] - step * (sample[i] - opening(i));
    const right = Math.min(x[end - 1] + step * (opening(i) + width - sample[end - 1]), x[end] ?? x.at(-1));
    cells.push(low === null ? null : { left, right, low, high });
  }
  return cells;
}

/**
 * Close up, `rows` are all that the page holds, to be joined by a line. Further out they are the
 * extremes of `cells`, which are drawn as a solid range. Close up on a long recording there are both.
 */
function thin(detail, range, pixels) {
  const { x, sample, thinning } = detail, [first, stop] = between(x, range);
  const samples = sample[stop - 1] - sample[first] + 1, isSparse = thinning > LONGEST_BRIDGE;
  const most = SAMPLES_A_PIXEL * pixels;
  if (stop - first > most || samples > Math.max(most, 100 * thinning)) {
    const cells = cellsOf(detail, range, Math.max(2 ** Math.ceil(Math.log2(samples / pixels)), thinning));
    const rows = cells.flatMap((cell) => (cell ? [...new Set([cell.low, cell.high])].sort((a, b) => a - b) : null));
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
