"""The anomaly detector of docs/alarms.md, slowly: whole histories, lists and a dict."""

import itertools
import math
from statistics import fmean, median

YOUTH = {
    "value": 384, "median": 384, "kink": 384, "jump": 384, "mean 4": 768, "mean 16": 1536,
    "mean 64": 3072, "noise": 3072, "shape": 1536, "state": 1536,
}  # fmt: skip
EVIDENCE = {"value": "extreme", "median": "extreme", "kink": "jump", "state": "shape"}


def octaves(value):
    fraction, exponent = math.frexp(value)
    return exponent - 2 + 2 * fraction


def position(value, bins):
    bent = math.copysign(octaves(1 + abs(value)), value) if math.isfinite(value) else value
    return min(max(bins * bent, -126), 126)


class Range:
    def __init__(self):
        self.blocks = [[]]
        self.low = self.high = self.width = 0.0

    def refresh(self, trusting):
        lows = sorted(min(block) for block in self.blocks if block)
        highs = sorted((max(block) for block in self.blocks if block), reverse=True)
        rank = 0 if trusting else 2
        self.width = highs[rank] - lows[rank]
        self.low = max(lows[0], lows[rank] - self.width / 2)
        self.high = min(highs[0], highs[rank] + self.width / 2)

    def open_block(self, merging):
        if merging:
            self.blocks = [a + b for a, b in zip(self.blocks[::2], self.blocks[1::2], strict=True)]
        self.blocks = [*self.blocks[-31:], []]


class Detector:
    def __init__(self, sensitivity=1.0):
        self.sensitivity = sensitivity
        self.moments, self.counts = [], {}
        self.ranges = {name: Range() for name in (*YOUTH, "repeats", "gap")}
        self.length = 16
        self.centre, self.scale, self.grace = 0.0, 1e-300, 1024.0
        self.samples = self.gap = self.repeats = self.muted = self.rebinned = 0
        self.calm = math.inf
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
        is_glitch = self.is_wild(y) and (y == raw[0] or not self.is_wild(raw[0]))
        tame = [past[0] if is_glitch else y, *past]
        now = {"value": y, "tame": tame[0], "median": median([y, *raw])}
        now["kink"] = tame[0] - 2 * tame[1] + tame[2]
        now["jump"] = tame[0] - fmean(past)
        now |= {f"mean {n}": fmean(tame[:n]) for n in (4, 16, 64)}
        now["noise"] = fmean(map(abs, [now["kink"], *self.past("kink", 63)]))
        now["repeats"] = self.repeats + 1 if y == raw[0] else 0
        changes = tame[0] - tame[16], tame[16] - tame[32], tame[32] - tame[64]
        levels = tame[0] - self.centre, fmean(tame[:32]) - self.centre
        for name, values, bins in ("shape", changes, 4), ("state", levels, 3):
            vector = [position(value / (3 * self.scale), bins) for value in values]
            now[f"{name} key"] = tuple(math.floor(p + 0.5) for p in vector)
            now[f"{name} bits"] = self.bits(vector)
            now[name] = fmean([now[f"{name} bits"], *self.past(f"{name} bits", 15)])
        return now

    def excess(self, name, value):
        usual, widening = self.ranges[name], 1 + YOUTH[name] / (self.age - 128)
        margin = 0.15 * usual.width
        if widening > 3:
            return 0.0
        if name in ("shape", "state"):
            beyond = value - usual.high if self.age >= self.rebinned else 0.0
            return self.sensitivity * beyond / (margin + 0.2) / widening
        if name == "noise" and value < usual.low:
            margin *= math.sqrt(usual.low / usual.high)
        level = self.ranges["mean 4"]
        margin += 1e-12 * max(abs(level.low), abs(level.high)) + 1e-300
        return self.sensitivity * max(value - usual.high, usual.low - value) / margin / widening

    def run_excess(self, name, length, shortest):
        usual = self.ranges[name].high
        return self.sensitivity * (length - usual) / (usual + shortest) if self.age >= 192 else 0.0

    def judge(self, now, stuck):
        excesses = {name: self.excess(name, now[name]) for name in YOUTH}
        if self.muted:
            excesses = {"value": excesses["value"]}
        missing = self.run_excess("gap", self.gap, 128)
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
        self.ranges["repeats"].blocks[-1].append(0 if now["repeats"] else self.repeats)
        self.ranges["gap"].blocks[-1].append(self.gap)
        if self.age >= 128 and self.age % 32 == 0:
            for usual in self.ranges.values():
                usual.refresh(trusting=self.age < 1024)

    def follow(self, now):
        level, deviation = now["tame"], abs(now["tame"] - now["mean 64"])
        if self.age >= 192:
            levels, jumps = self.ranges["mean 4"], self.ranges["jump"]
            level, centre = (median([levels.low, v, levels.high]) for v in (level, self.centre))
            deviation, scale = (min(v, jumps.high - jumps.low) for v in (deviation, self.scale))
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

    def take(self, y):
        """The sample's score, and the evidence of its alarm or None."""
        is_judged, rareness = self.age >= 192, 0.0
        if math.isfinite(y):
            self.first = y if self.first is None else self.first
            if self.gap and self.grace >= 128:
                self.grace, self.muted = self.grace - (128 - self.muted), 128
            now = self.measure(y)
            has_moved = now["repeats"] < self.samples
            stuck = self.run_excess("repeats", now["repeats"], 32) if has_moved else 0.0
            excess, evidence = self.judge(now, stuck) if is_judged else (0.0, None)
            rareness = is_judged * now["shape bits"] / (self.most_bits() + 1)
            if stuck < 1:
                self.learn(now)
            self.samples, self.gap, self.repeats = self.samples + 1, 0, now["repeats"]
            self.muted, self.grace = max(self.muted - 1, 0), min(self.grace + 1 / 3, 1024)
        else:
            self.gap += 1
            excess, evidence = self.run_excess("gap", self.gap, 128), "missing"
        if excess < 1:
            self.calm += 1
            return rareness / 2, None
        is_new, self.calm = self.calm >= 64, 0
        return excess / (1 + excess), evidence if is_new else None
