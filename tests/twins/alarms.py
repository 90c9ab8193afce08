"""The anomaly detector of docs/alarms.md, slowly: whole histories, lists and a dict."""

import itertools
import math
from statistics import fmean, median

import numpy as np

YOUTH = {
    "value": 384, "median": 384, "kink": 384, "jump": 384, "mean 4": 768, "mean 16": 1536,
    "mean 64": 3072, "noise": 3072, "shape": 1536, "state": 1536,
}  # fmt: skip
EVIDENCE = {"value": "extreme", "median": "extreme", "state": "shape"}


def octaves(value):
    fraction, exponent = math.frexp(value)
    return exponent - 2 + 2 * fraction


def position(value, bins):
    bent = math.copysign(octaves(1 + abs(value)), value) if math.isfinite(value) else value
    return min(max(bins * bent, -126), 126)


class Range:
    def __init__(self):
        self.blocks = [[]]
        self.low = self.high = self.floor = self.width = 0.0

    def refresh(self, trusting):
        lows = sorted(min(block) for block in self.blocks if block)
        highs = sorted((max(block) for block in self.blocks if block), reverse=True)
        rank = 0 if trusting else 2
        self.floor, self.width = lows[rank], highs[rank] - lows[rank]
        self.low = max(lows[0], lows[rank] - self.width / 2)
        self.high = min(highs[0], highs[rank] + self.width / 2)

    def extremes(self):
        values = list(itertools.chain(*self.blocks))
        return min(values), max(values)

    def open_block(self, merging):
        if merging:
            self.blocks = [a + b for a, b in zip(self.blocks[::2], self.blocks[1::2], strict=True)]
        self.blocks = [*self.blocks[-31:], []]


class Chart:
    def __init__(self, limit, drifts=False):
        self.smoothing, self.limit, self.drifts = 1 / 8, limit, drifts
        self.spread = 0.0
        self.restart()

    def restart(self):
        self.count, self.held, self.shifted = 0, 0, False

    def bounded(self, y):
        if self.count < 192:
            return y
        return median([self.baseline - 4 * self.tolerance, y, self.baseline + 4 * self.tolerance])

    def excess(self, y):
        if self.count < 192 or math.isnan(y):
            return 0.0
        mean = self.mean + self.smoothing * (self.bounded(y) - self.mean)
        return abs(mean - self.baseline) / self.tolerance / (0.75 if self.shifted else 1)

    def learn(self, y, is_away, span, quantum, widest, lasting=512):
        if not self.count:
            self.last = self.mean = self.baseline = y
            self.spread = self.noise = 0.0
        y = self.bounded(y)
        self.count, self.shifted = self.count + 1, is_away
        self.mean += self.smoothing * (y - self.mean)
        span, offset = min(self.count, span), self.mean - self.baseline
        self.noise, self.last = self.noise + (abs(y - self.last) - self.noise) / span, y
        if not is_away:
            self.spread += (abs(offset) - self.spread) / span
            self.baseline += offset / span
            white = self.noise / math.sqrt(2) * math.sqrt(self.smoothing / (2 - self.smoothing))
            wander = median([1, self.spread / (white + 1e-300), 32])
            least = max(1.25 * quantum - 8 * self.noise, 1e-300)
            self.tolerance = max(self.limit * self.spread * (3 + wander) / 4, least)
            self.tolerance += self.drifts * abs(self.baseline)
        self.held = max(self.held + (1 if is_away else -1), 0)
        if self.held >= lasting or self.spread > widest:
            self.restart()


class Channel:
    def __init__(self, sensitivity):
        self.sensitivity, self.caution = sensitivity, 1
        self.level, self.unrelated = Chart(5 / sensitivity), Chart(10 / sensitivity)
        self.untimely = Chart(10 / sensitivity, drifts=True)
        self.history, self.steps, self.rests, self.slopes = [], [], [], {}
        self.period, self.settled, self.episode = 0, 0, None
        self.moments, self.counts = [], {}
        self.ranges = {name: Range() for name in (*YOUTH, "repeats", "gap")}
        self.length = 16
        self.centre, self.scale, self.grace = 0.0, 1e-300, 512.0
        self.samples = self.gap = self.repeats = self.muted = self.rebinned = 0
        self.first = None

    @property
    def age(self):
        return len(self.moments)

    def past(self, name, n):
        """The last n values, newest first. Before its start the signal stood still."""
        rest = self.first if name in ("value", "tame") else 0.0
        return ([moment[name] for moment in self.moments[: -n - 1 : -1]] + [rest] * n)[:n]

    def is_wild(self, y):
        return any(
            r.high > r.low and max(r.low - y, y - r.high) > 32 * (r.high - r.low)
            for r in (self.ranges["median"], self.ranges["mean 4"])
        )

    def is_glitch(self, y):
        (last,) = self.past("value", 1)
        return self.is_wild(y) and (y == last or not self.is_wild(last))

    def count(self, key):
        count, visited = self.counts.get(key, (0.0, 0))
        return count / (1 + (self.age - visited) / 32768)

    def most_bits(self):
        return octaves(min(self.age, 32768) + 2)

    def bits(self, vector):
        corners = itertools.product(*[(math.floor(p), math.floor(p) + 1) for p in vector])
        seen = sum(
            self.count(key) * math.prod(1 - abs(p - k) for p, k in zip(vector, key, strict=True))
            for key in corners
        )
        return max(self.most_bits() - octaves(1 + seen), 0)

    def measure(self, y):
        raw, past = self.past("value", 2), self.past("tame", 64)
        tame = [past[0] if self.is_glitch(y) else y, *past]
        now = {"value": y, "tame": tame[0], "median": median([y, *raw])}
        now["kink"] = tame[0] - 2 * tame[1] + tame[2]
        now["jump"] = tame[0] - fmean(past)
        now |= {f"mean {n}": fmean(tame[:n]) for n in (4, 16, 64)}
        now["gap"], gaps = self.gap, self.ranges["gap"]
        is_torn = max(self.gap, *self.past("gap", 1)) > gaps.floor + gaps.width
        now["roughness"] = self.past("noise", 1)[0] if is_torn else abs(now["kink"])
        now["noise"] = fmean([now["roughness"], *self.past("roughness", 63)])
        now["repeats"] = self.repeats + 1 if y == raw[0] else 0
        changes = tame[0] - tame[16], tame[16] - tame[32], tame[32] - tame[64]
        levels = tame[0] - self.centre, fmean(tame[:32]) - self.centre
        for name, values, bins in ("shape", changes, 4), ("state", levels, 3):
            vector = [position(value / (3 * self.scale), bins) for value in values]
            now[f"{name} key"] = tuple(math.floor(p + 0.5) for p in vector)
            now[f"{name} bits"] = self.bits(vector)
            now[name] = fmean([now[f"{name} bits"], *self.past(f"{name} bits", 15)])
        return now

    def quantum(self, y):
        size = max(abs(self.ranges["mean 4"].low), abs(self.ranges["mean 4"].high))
        steps = self.steps if len(self.steps) >= 8 else [*self.steps, max(size, abs(y)) / 16]
        return min(steps) + 1e-12 * size + 1e-300

    def excess(self, name, now, low, high):
        value, margin = now[name], 0.15 * self.ranges[name].width
        widening = 1 + YOUTH[name] / (self.age - 128)
        if widening > 3 or low <= value <= high:
            return 0.0
        if name not in ("kink", "noise", "shape"):
            wander = self.ranges["mean 64"].width / (self.ranges["jump"].width + 1e-300)
            widening *= median([1, wander, 4])
        if name in ("shape", "state"):
            beyond, margin = value - high if self.age >= self.rebinned else 0.0, margin + 0.4
        else:
            margin *= 1.25 if name in ("kink", "noise") else 1
            if name == "noise" and value < low:
                margin *= math.sqrt(low / high)
            beyond = max(value - high, low - value)
            margin = max(margin, 1.25 * self.quantum(now["value"]))
        return self.sensitivity / self.caution * beyond / margin / widening

    def run_excess(self, usual, length, shortest):
        return self.sensitivity * (length - usual) / (usual + shortest) if self.age >= 192 else 0.0

    def is_frozen(self, repeats):
        usual = self.ranges["repeats"].high
        return len(self.steps) >= 8 and self.run_excess(usual, repeats, 32) >= 1

    def rests_at(self, value):
        rests = list(itertools.takewhile(lambda rest: rest[0] == value, self.rests[::-1]))
        return [length for _, length in rests] if len(rests) >= 2 else []

    def stuck(self, now):
        usual = max([self.ranges["repeats"].high, *self.rests_at(now["value"])])
        return self.run_excess(usual, now["repeats"], 32) if len(self.steps) >= 8 else 0.0

    def judge(self, now):
        excesses = {}
        for name in ["value"] if self.muted or self.is_frozen(now["repeats"]) else YOUTH:
            usual = self.ranges[name]
            excesses[name] = self.excess(name, now, usual.low, usual.high)
            if excesses[name] >= 1 and not self.episode and self.age < self.settled:
                excesses[name] = self.excess(name, now, *usual.extremes()) / 2
        stuck, missing = self.stuck(now), self.run_excess(self.ranges["gap"].high, self.gap, 128)
        if missing >= 1:
            blamed = "missing"
        elif stuck >= 1 or (stuck > 0 and now["repeats"] > 3):
            blamed = "stuck"
        elif excesses["value"] >= 1 or now["value"] != now["tame"]:
            blamed = "value"
        else:
            blamed = max(excesses, key=excesses.get)
        evidence = "level" if "mean" in blamed else EVIDENCE.get(blamed, blamed)
        return max(*excesses.values(), stuck, missing), evidence

    def lingers(self, now):
        if not self.episode or self.episode["last"] - self.episode["start"] < 64:
            return False
        if self.is_frozen(now["repeats"]):
            return self.stuck(now) >= 0.25
        cores = {name: (r.floor, r.floor + r.width) for name, r in self.ranges.items()}
        return any(self.excess(name, now, *cores[name]) >= 0.25 for name in YOUTH)

    def turn_ago(self, turns):
        whole, part = divmod(turns * self.period, 1)
        if whole + (part > 0) > min(len(self.history), 6144):
            return math.nan
        value = self.history[-int(whole)]
        return value + part * (self.history[-int(whole) - 1] - value) if part else value

    def timely(self, y):
        turns = [self.turn_ago(k) for k in range(1, 6)] if self.period else [math.nan]
        usual = median([v for v in turns if not math.isnan(v)] or [math.nan])
        return turns[0] if abs(y - turns[0]) < abs(y - usual) else usual

    def shifts(self, now):
        usual, mean, cycle = self.ranges["mean 16"], now["mean 16"], self.untimely
        margin = 0.15 * usual.width * self.caution / self.sensitivity
        widening = 2 if not self.episode and self.age < self.settled else 1
        margin *= widening
        is_new = self.level.shifted or not usual.low - margin <= mean <= usual.high + margin
        is_known = cycle.count >= self.period and cycle.spread < usual.width / 32
        return {
            "level": is_new * self.level.excess(now["tame"]),
            "cycle": (cycle.shifted or is_known) * cycle.excess(now["untimely"]) / widening,
            "relation": self.unrelated.excess(now["unrelated"]),
        }

    def chart(self, now, shifts):
        y, values, quantum = now["tame"], self.ranges["value"], self.quantum(now["tame"])
        bounds = quantum, values.width + abs(y - values.floor) + quantum
        self.level.learn(y, shifts["level"] >= 1, 4096, *bounds)
        if not math.isnan(now["unrelated"]):
            if self.unrelated.held == 511 and shifts["relation"] >= 1:
                self.slopes = {}
            self.unrelated.learn(now["unrelated"], shifts["relation"] >= 1, 4096, *bounds)
        if not math.isnan(now["untimely"]) and (now["untimely"] or self.untimely.shifted):
            span = max(4096, 2 * self.period)
            self.untimely.learn(
                now["untimely"], shifts["cycle"] >= 1, span, *bounds, max(512, self.period / 2)
            )

    def widen(self, now):
        blocks = self.ranges["gap"].blocks
        if len(blocks[-1]) == self.length:
            memory = min(max(self.age / 4, 4096), 32768)
            merging = len(blocks) == 32 and 32 * self.length < memory
            self.length *= 1 + merging
            for usual in self.ranges.values():
                usual.open_block(merging)
        for name in list(YOUTH)[: None if self.age >= 128 else 5]:
            self.ranges[name].blocks[-1].append(self.moments[-64][name])
        is_rest = self.rests_at(self.moments[-1]["value"])
        self.ranges["repeats"].blocks[-1].append(0 if now["repeats"] or is_rest else self.repeats)
        self.ranges["gap"].blocks[-1].append(self.gap)
        if self.age >= 128 and self.age % 32 == 0:
            for usual in self.ranges.values():
                usual.refresh(trusting=self.age < 1024)

    def follow(self, now):
        level, deviation = now["tame"], abs(now["tame"] - now["mean 64"])
        if self.age >= 192:
            levels, jumps = self.ranges["mean 4"], self.ranges["jump"]
            level, centre = (median([levels.low, v, levels.high]) for v in (level, self.centre))
            widest = max(jumps.high, 0) - min(jumps.low, 0)
            deviation, scale = (min(v, widest) for v in (deviation, self.scale))
            if abs(centre - self.centre) > scale or scale < self.scale / 2:
                self.rebinned = self.age + 1024
            self.centre, self.scale = centre, scale
        span = min(self.age + 1, 8192)
        self.centre += (level - self.centre) / span
        self.scale += (deviation - self.scale) / span
        self.scale = max(self.scale, 1e-12 * abs(self.centre) + 1e-300)

    def learn(self, now):
        for key in now["shape key"], now["state key"]:
            self.counts[key] = self.count(key) + 1, self.age
        if self.age >= 64:
            self.widen(now)
        self.follow(now)
        self.moments.append(now)

    def take(self, y, related):
        """The sample's excess, evidence and rareness, and whether an episode lingers in it."""
        if math.isnan(y):
            self.gap += 1
            self.history.append(y)
            return self.run_excess(self.ranges["gap"].high, self.gap, 128), "missing", 0.0, False
        self.first = y if self.first is None else self.first
        if self.gap:
            more = median([0, min(1 + self.gap**2, 128) - self.muted, int(self.grace)])
            self.grace, self.muted = self.grace - more, self.muted + more
        now = self.measure(y)
        now |= {"unrelated": now["tame"] - related, "untimely": now["tame"] - self.timely(y)}
        excess, evidence, rareness, shifts = 0.0, None, 0.0, self.shifts(now)
        if self.age >= 192:
            excess, evidence = self.judge(now)
            rareness = now["shape bits"] / (self.most_bits() + 1)
        is_sticking = self.stuck(now) > 0 and now["repeats"] > 3 and not self.rests_at(y)
        for name, shift in shifts.items():
            if excess < 1 <= shift:
                excess, evidence = shift, "stuck" if is_sticking else name
        lingers = self.lingers(now)

        if y != (last := self.past("value", 1)[0]):
            self.steps.append(abs(y - last))
            self.rests += [(last, self.repeats)] * self.is_frozen(self.repeats)
        if self.age > 128:
            self.chart(now, shifts)
        if not self.is_frozen(now["repeats"]):
            self.learn(now)
        self.samples, self.gap, self.repeats = self.samples + 1, 0, now["repeats"]
        self.muted, self.grace = max(self.muted - 1, 0), min(self.grace + 1 / 8, 512)
        self.history.append(now["tame"])
        return excess, evidence, rareness, lingers


def regression(rows, own):
    """Forward selection by least squares: each partner's slope, and the squares that are left."""
    total, slopes = rows[:, own] @ rows[:, own], {}
    left = total
    while len(slopes) < 4:
        trials = []
        for candidate in sorted(set(range(rows.shape[1])) - {own, *slopes}):
            partners = [*slopes, candidate]
            fit = np.linalg.lstsq(rows[:, partners], rows[:, own], rcond=None)[0]
            squares = np.square(rows[:, own] - rows[:, partners] @ fit).sum()
            trials.append((squares, dict(zip(partners, fit.tolist(), strict=True))))
        squares, fit = min(trials, key=lambda trial: trial[0], default=(left, None))
        if not squares < 0.8 * left:
            break
        left, slopes = squares, fit
    return slopes, left


class Detector:
    """Channels that are all there from the start. It is told their periods, and seeks none."""

    def __init__(self, n, sensitivity=1.0):
        self.channels = [Channel(sensitivity) for _ in range(n)]
        self.position, self.episodes = 0, []
        self.rows, self.latest, self.window = [], [0.0] * n, 256

    def tell(self, periods):
        for channel, period in zip(self.channels, periods, strict=True):
            if abs(period - channel.period) > 0.02 * period:
                channel.untimely.restart()
            channel.period = period

    def relate(self, sound):
        pairs = zip(sound, self.latest, strict=True)
        self.latest = [latest if math.isnan(y) else y for y, latest in pairs]
        self.rows.append(self.latest)
        if len(self.rows) < self.window:
            return
        rows = np.array(self.rows) - np.mean(self.rows, axis=0)
        self.rows, self.window = [], min(2 * self.window, 8192)
        for own, channel in enumerate(self.channels):
            slopes, left = regression(rows, own)
            old = rows[:, own] - sum(slope * rows[:, c] for c, slope in channel.slopes.items())
            enough = min(0.25 * rows[:, own] @ rows[:, own], 0.8 * old @ old)
            if left < enough and not channel.unrelated.held:
                channel.slopes = slopes
                channel.unrelated.restart()

    def note(self, c, excess, evidence):
        channel, newest = self.channels[c], self.episodes[-1] if self.episodes else None
        if not channel.episode:
            if not newest or self.position >= min(newest["until"], newest["joinable"]):
                joinable = self.position + (64 if evidence in ("stuck", "missing") else 512)
                newest = {"start": self.position, "joinable": joinable, "found": []}
                self.episodes.append(newest)
            channel.episode = newest
        found = channel.episode["found"]
        if evidence == "kink":
            own = [earlier for earlier in found if earlier[0] and earlier[2] == -c]
            evidence = max(own)[-1] if own else "jump"
        found.append((evidence != "relation", excess, -c, evidence))
        channel.episode |= {"last": self.position, "until": self.position + 65}

    def take(self, row):
        """The row's score."""
        row = [y if math.isfinite(y) else math.nan for y in row]
        pairs = list(zip(self.channels, row, strict=True))
        sound = [math.nan if channel.is_glitch(y) else y for channel, y in pairs]
        for channel in self.channels:
            channel.caution = min((sum(other.age >= 192 for other in self.channels) + 1) / 2, 4)
            if channel.episode and self.position >= channel.episode["until"]:
                channel.episode = None
        excesses, rarenesses = [], []
        for c, (channel, y) in enumerate(pairs):
            terms = [slope * sound[partner] for partner, slope in channel.slopes.items()]
            age, length = channel.age, channel.length
            excess, evidence, rareness, lingers = channel.take(y, sum(terms or [math.nan]))
            if terms and not channel.slopes:
                self.rows, self.window = [], 1024
            if excess >= 1:
                self.note(c, excess, evidence)
                lasted = self.position - channel.episode["start"]
                channel.settled = age + 4 * min(lasted, 2 * length)
            elif lingers:
                channel.episode["until"] = self.position + 65
            excesses.append(excess)
            rarenesses += [] if math.isnan(y) or age < 192 else [rareness]
        if not all(map(math.isnan, row)) and len(row) > 1:
            self.relate(sound)
        self.position += 1
        excess = max(excesses)
        return excess / (1 + excess) if excess >= 1 else fmean(rarenesses or [0]) / 2
