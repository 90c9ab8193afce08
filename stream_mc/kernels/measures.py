"""What the anomaly detector measures at each sample. Nothing here writes to a model.

`past` is a ring of the last WINDOW moments. Means are sums of shorter means from that ring, not
running totals, so they gather no rounding and a wild sample leaves them when it leaves the ring.
"""

import numpy as np

from stream_mc.arrays import Ints, Record, Records
from stream_mc.kernels import rarity
from stream_mc.kernels.compiler import step
from stream_mc.kernels.scale import octaves
from stream_mc.kernels.stack import scratch

WINDOW = 64
WILD = 16.0
SHAPE_BINS = 1.5
STATE_BINS = 1.5
STATE_MUL = 1.0
LASTING_SPAN = 128

MEASURES = 12
VALUE, KINK, JUMP, MEAN_4, MEAN_16, MEAN_64, NOISE, SHAPE, STATE, LASTING, REPEATS, GAP = range(12)
TABLES = 2

MOMENT = np.dtype(
    [
        ("measures", "f8", (MEASURES,)),
        ("tame", "f8"),  # the sample, or the one before it in place of a glitch
        ("roughness", "f8", (3,)),  # the size of the kink, and its means over 4 and 16 samples
        ("rarities", "f8", (2 * TABLES,)),  # of each vector, in bits, then their means over 4
        ("keys", "i8", (TABLES,)),
    ]
)
_VECTORS = np.dtype([("changes", "f8", (3,)), ("state", "f8", (2,))])


@step
def ago(watch: Record, past: Records, lag: int) -> Record:
    return past[(watch.learned - lag) & (WINDOW - 1)]


@step
def _mean(a: float, b: float, c: float, d: float) -> float:
    return ((a + b) + (c + d)) * 0.25


@step
def _is_wild(usual: Record, y: float) -> bool:
    reach = WILD * (usual.high - usual.low)
    wild: bool = reach > 0 and not usual.low - reach <= y <= usual.high + reach
    return wild


@step
def _tame(watch: Record, past: Records, usual: Record, y: float) -> float:
    """Bridge a wild sample that stands alone or repeats itself, as error codes do."""
    last = ago(watch, past, 1)
    before = last.measures[VALUE]
    is_glitch = _is_wild(usual, y) and (y == before or not _is_wild(usual, before))
    return last.tame if is_glitch else y


@step
def _levels(watch: Record, past: Records, now: Record) -> None:
    m = now.measures
    a, b, c = ago(watch, past, 1), ago(watch, past, 2), ago(watch, past, 3)
    m[KINK] = (now.tame - a.tame) - (a.tame - b.tame)
    m[JUMP] = now.tame - a.measures[MEAN_64]
    m[MEAN_4] = _mean(now.tame, a.tame, b.tame, c.tame)
    rough = now.roughness
    rough[0] = abs(m[KINK])
    rough[1] = _mean(rough[0], a.roughness[0], b.roughness[0], c.roughness[0])

    a, b, c = ago(watch, past, 4), ago(watch, past, 8), ago(watch, past, 12)
    m[MEAN_16] = _mean(m[MEAN_4], a.measures[MEAN_4], b.measures[MEAN_4], c.measures[MEAN_4])
    rough[2] = _mean(rough[1], a.roughness[1], b.roughness[1], c.roughness[1])

    a, b, c = ago(watch, past, 16), ago(watch, past, 32), ago(watch, past, 48)
    m[MEAN_64] = _mean(m[MEAN_16], a.measures[MEAN_16], b.measures[MEAN_16], c.measures[MEAN_16])
    m[NOISE] = _mean(rough[2], a.roughness[2], b.roughness[2], c.roughness[2])


@step
def most_bits(watch: Record) -> float:
    """The rarity of a vector that has never been seen."""
    return octaves(min(watch.learned, rarity.FADE) + 2.0)


@step
def _rarities(watch: Record, past: Records, index: Ints, rows: Records, now: Record) -> None:
    m, vectors = now.measures, scratch(_VECTORS)
    a, b, c = ago(watch, past, 16), ago(watch, past, 32), ago(watch, past, 64)
    vectors.changes[0] = rarity.position((now.tame - a.tame) / watch.scale, SHAPE_BINS)
    vectors.changes[1] = rarity.position((a.tame - b.tame) / watch.scale, SHAPE_BINS)
    vectors.changes[2] = rarity.position((b.tame - c.tame) / watch.scale, SHAPE_BINS)
    mean_32 = 0.5 * (m[MEAN_16] + a.measures[MEAN_16])
    vectors.state[0] = rarity.position(
        (now.tame - watch.centre) / watch.scale / STATE_MUL, STATE_BINS
    )
    vectors.state[1] = rarity.position(
        (mean_32 - watch.centre) / watch.scale / STATE_MUL, STATE_BINS
    )

    for table in range(TABLES):
        vector = vectors.changes[:] if table == 0 else vectors.state[:]
        seen = rarity.familiarity(index, rows, table, vector, watch.learned)
        now.keys[table] = rarity.key_of(table, vector)
        now.rarities[table] = max(most_bits(watch) - octaves(1 + seen), 0.0)

        one, four = table, TABLES + table
        a, b, c = ago(watch, past, 1), ago(watch, past, 2), ago(watch, past, 3)
        r = now.rarities
        r[four] = _mean(r[one], a.rarities[one], b.rarities[one], c.rarities[one])
        a, b, c = ago(watch, past, 4), ago(watch, past, 8), ago(watch, past, 12)
        m[SHAPE + table] = _mean(r[four], a.rarities[four], b.rarities[four], c.rarities[four])

    lasting = ago(watch, past, 1).measures[LASTING]
    m[LASTING] = lasting + (now.rarities[0] - lasting) / LASTING_SPAN


@step
def measure(
    watch: Record, past: Records, ranges: Records, index: Ints, rows: Records, y: float, now: Record
) -> None:
    """Fill the moment `now` for the sample `y`."""
    now.measures[VALUE] = y
    now.measures[REPEATS] = watch.repeats + 1 if y == ago(watch, past, 1).measures[VALUE] else 0
    now.measures[GAP] = watch.gap
    now.tame = _tame(watch, past, ranges[MEAN_4], y)
    _levels(watch, past, now)
    _rarities(watch, past, index, rows, now)
