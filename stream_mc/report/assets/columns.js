// A channel's data out of the page's text, as `packing.py` put it there. A null is a missing value.

function inflate(base64) {
  const text = atob(base64), bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
}

function unpack(column, base) {
  if (Array.isArray(column)) return column;
  const { scale, factor, steps } = column;
  let whole = 0;
  return steps.map((step, i) => {
    if (step === null) return null;
    whole = (base ? Math.floor((base[i] ?? 0) * scale + 0.5) : whole) + step * factor;
    return whole / scale;
  });
}

const unpackAll = (table, names) => Object.fromEntries(names.map((name) => [name, unpack(table[name])]));

/** `miss`, `under` and `over` are the sample and the interval's ends, less the prediction. */
function numberColumns(packed) {
  const value = unpack(packed.value), point = unpack(packed.point, value);
  const [lower, upper] = [packed.lower, packed.upper].map((column) => unpack(column, point));
  const [miss, under, over] = [value, lower, upper].map((column) => (
    column.map((y, i) => (y === null || point[i] === null ? null : y - point[i]))
  ));
  return { value, point, lower, upper, miss, under, over };
}

/** Give a channel its `detail` as columns, unless it has them. */
async function unfold(channel) {
  if (typeof channel.detail === "string") channel.detail = await readDetail(channel.detail, channel.clock);
}

async function readDetail(base64, { zone }) {
  const packed = JSON.parse(await inflate(base64));
  return {
    ...packed,
    zone,
    ...unpackAll(packed, ["x", "sample"]),
    ...(packed.labels ? unpackAll(packed, ["wrong", "changed", "bits"]) : numberColumns(packed)),
    forecast: packed.forecast && { ...packed.forecast, ...unpackAll(packed.forecast, ["x", "point", "lower", "upper"]) },
  };
}
