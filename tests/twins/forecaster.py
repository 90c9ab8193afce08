"""The default forecaster, written the slow and obvious way, for signals of ordinary size."""

import copy
import math
from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np

from tests.twins.errors import Errors, bend
from tests.twins.limits import limits

SPANS = [(1, 3), (1, 7), (3, 7), (1, 17), (7, 15), (9, 13), (15, 31), (17, 21), (21, 27), (31, 63)]
VECTORS = [
    (1.65, [(1, 2), (2, 3)]),
    (0.85, [(1, 2), (2, 3), (3, 4), (5, 6)]),
    (1.2, [(1, 17), (15, 31), "guess"]),
    (0.56, [(1, 3), (7, 15), (15, 31), (31, 63), "level"]),
    (2.35, ["level", "since peak", "guess"]),
    (1.2, [(1, 2), (7, 15), "level", "since peak", "guess"]),
    (1.1, [(1, 7), (3, 7), (31, 63), "since peak"]),
]


def clip(value, limit):
    return np.clip(value, -limit, limit)


class Track:
    def __init__(self):
        self.past, self.errors, self.odd = [0.0] * 64, [0.0] * 4, []  # newest first
        self.samples = self.repeats = self.scale = self.peak = self.since_peak = 0
        self.is_lost = False

    @property
    def is_still(self):
        return not self.scale or self.repeats >= 64

    @property
    def plausible(self):
        return 64 * self.scale * max(self.level_size, 1) if self.scale else 0

    def span(self, a, b):
        return (self.past[a - 1] - self.past[b - 1]) / self.scale / math.sqrt(b - a)

    def restart(self, scale, age):
        self.scale = self.resolution = scale
        self.age, self.odd, self.level_size, self.error_size = age, [], 1, 1

    def observe(self, y, error=0.0):
        if not self.samples:
            self.past, self.mean = [y] * 64, y
        self.samples, self.real, self.is_lost = self.samples + 1, y, False
        change = abs(y - self.past[0])
        if change and not self.scale:
            self.restart(change, 1)
        elif change or not self.is_still:
            size, self.age = change / self.scale, min(self.age + 1, 4096)
            self.scale *= 1 + (min(size, 64) - 1) / self.age
            distance = min(abs(self.past[0] - self.mean) / self.scale, 256)
            self.level_size = max(self.level_size + (distance - self.level_size) / self.age, 1 / 64)
            if change:
                side = int(size > 32) - int(size < 1 / 32)
                self.odd = [(side, change)] + [odd for odd in self.odd if side and odd[0] == side]
                if len(self.odd) == 64:
                    self.restart(np.mean([change for _, change in self.odd]), 64)
        if change:
            self.resolution = min(self.resolution, change)
        self.advance(y, error)

    def advance(self, y, error=0.0):
        change = abs(y - self.past[0])
        self.past, self.repeats = [y, *self.past[:-1]], 0 if change else self.repeats + 1
        if self.is_still:
            return
        self.errors = [error, *self.errors[:-1]]
        self.error_size += (min(abs(error), 64) - self.error_size) * 0.015
        self.mean = y - clip(y - self.mean, 256 * self.scale) * (1 - max(0.01, 1 / self.samples))
        size = min(change / self.scale, 64)
        self.since_peak = 0 if size > self.peak else self.since_peak + 1
        self.peak = max(size, self.peak) * 0.994

    def receive(self, value):
        if math.isfinite(value):
            self.observe(value)
        elif self.samples:
            self.advance(self.past[0])

    @property
    def switch(self):
        now, before, earlier = self.past[:3]
        return (now - before) * (before == earlier or abs(now - before) > 8 * self.scale)

    def described(self, factor):
        changes = [self.span(a, a + 1) for a in range(1, 16)]
        level = 0.25 * (self.past[0] - self.mean) / self.scale
        return clip(np.array([*changes, level]) * factor, 16)


class LeastSquares:
    def __init__(self, n, variance, least_information=0.1):
        self.least_information, self.information = least_information, 0
        self.weights, self.covariance = np.zeros(n), variance * np.eye(n)

    def learn(self, features, error, made, turn=None, usual=None):
        usual = min((made.error_size if usual is None else usual) + 0.001, 0.4)
        noise = (abs(error) + 1.4 * usual) * usual / min(made.unit, 5) * max(abs(error) / 4, 1)
        direction = self.covariance @ features
        variance = direction @ features
        self.weights = self.weights + direction * error / (noise + variance)
        self.information += variance / noise
        if self.information >= self.least_information and variance:
            noise, self.information = variance / self.information, 0  # as if this sample told all
            self.covariance = self.covariance - np.outer(direction, direction) / (noise + variance)
        if turn is not None and self.covariance[turn % 32, turn % 32] < 0.04:
            self.covariance[turn % 32, turn % 32] += 32 * 4e-8
        return direction / (variance + 1e-4)


@dataclass
class Row:
    slopes: np.ndarray
    spread: float
    count: int = 0
    trust: float = 0.0


@dataclass
class Input:
    linear: LeastSquares = field(default_factory=lambda: LeastSquares(32, 0))
    ratio: float = 0.0
    age: int = 0
    saved: float = 0.0
    squares: float = 0.0
    gain: float = 0.0
    switches: int = 0
    errors: tuple = (0.0, 0.0)  # at switches, with the gain and without


class Forecaster:
    """`x` is a list with a value for each input. A period must be short enough for a slot each."""

    def __init__(self, n_inputs=0, period=None):
        n = n_inputs + bool(period)
        self.track, self.tracks = Track(), [Track() for _ in range(n)]
        self.inputs, self.blend = [Input() for _ in range(n)], LeastSquares(3 * n, 0, 0)
        self.n_inputs, self.period, self.profile = n_inputs, period, {}
        self.linear, self.rows, self.errors = LeastSquares(32, 0.04), {}, Errors()
        self.agreement, self.power, self.merit, self.caution = 0, 0, [0] * 4, 1
        self.rounding, self.times = 0, []  # of the real samples
        self.now = self.updates = self.trials = self.next_trial = 0
        self.unseen = self.borrowed = self.gap_spread = 0
        self.precise, self.precise_error, self.guarded_error = LeastSquares(32, 100), 1, 1
        self.samples, self.limits = [], limits([])

    def row_at(self, table, position, usual):
        """The row's key, the row, and whether it was made up from neighbours."""
        cell = np.floor(position + 0.5).astype(int)
        if (table, *cell) in self.rows:
            return (table, *cell), self.rows[table, *cell], False
        lenders = [(1.25, Row(np.zeros(32), usual))]
        for (its_table, *other), row in self.rows.items():
            if its_table == table and np.abs(other - cell).sum() == 1:
                closeness = 1 - ((other - position) ** 2).sum() / 2.5**2
                lenders.append((closeness * min(row.count, 4), row))
        weights, rows = zip(*lenders, strict=True)
        slopes = np.average([row.slopes for row in rows], 0, weights)
        spread = np.average([row.spread for row in rows], 0, weights)
        return (table, *cell), Row(slopes, spread), len(rows) > 1

    def predict(self, track, tracks, x, now):
        values = list(x) or [math.nan] * self.n_inputs
        if self.period:
            values.append(self.profile.get(now % self.period, (math.nan, 0))[0])
        for its_track, value in zip(tracks, values, strict=True):
            its_track.receive(value)
        last, made = track.past[0], SimpleNamespace(change=0.0, spread=0.0)
        if not (track.is_still or track.is_lost):
            self.guess_and_correct(track, tracks, made)
        followed = [
            (model.errors[0] / model.errors[1], i, model.gain * its_track.switch)
            for i, (model, its_track) in enumerate(zip(self.inputs, tracks, strict=True))
            if its_track.switch and model.errors[0] < 0.5 * model.errors[1]
        ]
        change, made.is_switch = made.change, bool(followed)
        if followed:
            change = min(followed)[2]
        made.centre = made.rounded = np.clip(last + change, *self.limits)
        if track.scale and abs(steps := (made.centre - track.real) / track.resolution) < 64:
            rounded = track.real + round(steps) * track.resolution
            made.rounded = np.clip(rounded, *self.limits)
        made.point = made.rounded if self.rounding > 0 else made.centre
        return made

    def guess_and_correct(self, track, tracks, made):
        last = track.past[0]
        made.error_size = track.error_size
        activity = abs(track.span(1, 2)) + abs(track.span(2, 3))
        unit = made.unit = min(0.45 + 0.14 * activity + 0.16 * track.error_size, 64)
        level = (last - track.mean) / (track.scale * track.level_size)
        spans = [track.span(a, a + 1) for a in range(1, 17)] + [track.span(*s) for s in SPANS]
        made.unclipped = np.array([*spans, *track.errors, level, unit]) / unit
        made.features = clip(made.unclipped, 3)
        made.guess = self.linear.weights @ made.features

        made.terms, made.inputs = np.zeros((len(tracks), 3)), {}
        for i, (model, its_track) in enumerate(zip(self.inputs, tracks, strict=True)):
            if model.ratio and not its_track.is_still:
                own = its_track.described(model.ratio * its_track.scale / (track.scale * unit))
                features = made.inputs[i] = np.append(track.described(1 / unit), own)
                if model.saved > 1.75 * math.sqrt(model.squares):
                    weights = model.linear.weights
                    made.terms[i] = weights @ features - made.guess, weights[16:] @ own, own[-1]
        made.effects = (self.blend.weights.reshape(-1, 3) * made.terms).sum(axis=1)
        made.base = made.guess + made.effects.sum()

        named = {"level": level, "since peak": track.since_peak / 4, "guess": made.base * unit}
        made.visits = []
        for table, (fineness, axes) in enumerate(VECTORS):
            readings = [named[axis] if axis in named else track.span(*axis) for axis in axes]
            position = fineness * np.array([bend(reading) for reading in readings])
            made.visits.append(self.row_at(table, position, track.error_size / unit))
        rows = [row for _, row, _ in made.visits]
        made.moves = np.array([row.slopes @ made.features for row in rows])
        made.correction = made.moves @ [1 / 7 + row.trust for row in rows]
        share = np.clip((self.agreement + 0.5) / (self.power + 2), 0, 1)
        made.guarded = clip(made.base + share * made.correction, 64)
        made.precise = clip(self.precise.weights @ made.unclipped, 64)
        lead = np.clip(4 * (1 - self.precise_error / self.guarded_error), 0, 1)
        made.move = made.guarded + lead * (made.precise - made.guarded)
        made.spread = track.scale * unit * self.caution * np.mean([row.spread for row in rows])
        made.change = made.move * unit * track.scale * (self.merit[min(track.repeats, 3)] >= 0)

    def learn_switches(self, made, change):
        for model, track in zip(self.inputs, self.tracks, strict=True):
            if track.switch:
                model.switches = min(model.switches + 1, 8)
                errors = np.abs(change - np.array([model.gain * track.switch, made.change]))
                model.errors += (errors - model.errors) / model.switches
                model.gain += (change / track.switch - model.gain) / model.switches

    def learn_inputs(self, made, move):
        for i, (model, track) in enumerate(zip(self.inputs, self.tracks, strict=True)):
            if track.is_still:
                continue
            if model.ratio:
                features, weights = made.inputs[i], model.linear.weights
                error = move - (made.effects.sum() - made.effects[i]) - weights @ features
                without = abs(error + weights[16:] @ features[16:])
                saved = (without - abs(error)) / (without + abs(error) or 1)
                model.saved = 0.999 * model.saved + saved
                model.squares = 0.999**2 * model.squares + saved**2
                model.linear.learn(features, error, made, self.updates)
                model.age += 1
                for j in range(3 * i, 3 * i + 3):
                    variance = self.blend.covariance[j, j] + 1e-5 + 10 / model.age**2
                    self.blend.covariance[j, j] = min(variance, 0.5)
            ratio = self.track.scale / track.scale
            if not model.ratio / 2 < ratio < model.ratio * 2:
                model.linear.weights[16:] *= min(model.ratio / ratio, 4)
                self.blend.weights[3 * i + 2] *= min(model.ratio / ratio, 4)
                model.linear.covariance, model.ratio, model.age = 2 * np.eye(32), ratio, 0
        self.blend.learn(made.terms.ravel(), move - made.guarded, made)

    def learn_precise(self, made, move):
        if self.precise_error < self.guarded_error or self.updates % 7 == 0:
            error = move - made.precise
            self.precise.learn(made.unclipped, error, made, self.updates, self.precise_error)
        own, guarded = np.minimum(
            abs(move - np.array([made.precise, made.guarded])) * made.unit, 64
        )
        self.precise_error += 0.01 * (own - self.precise_error)
        self.guarded_error += 0.01 * (guarded - self.guarded_error)

    def learn(self, made, y):
        move = clip((y - self.track.past[0]) / (made.unit * self.track.scale), 4096)
        error, left, usual = move - made.move, move - made.base, made.error_size / made.unit
        self.updates += 1
        size = max((abs(error) + usual) * usual, made.correction**2 / 10)
        self.agreement = 0.999 * self.agreement + made.correction * left / size
        self.power = 0.999 * self.power + made.correction**2 / size
        repeats = min(self.track.repeats, 3)
        self.merit[repeats] += 0.002 * ((abs(move) - abs(error)) * made.unit - self.merit[repeats])
        saved = (abs(y - made.centre) - abs(y - made.rounded)) / self.track.scale
        self.rounding += 0.002 * (clip(saved, 64) - self.rounding)
        self.caution *= 1.045 if abs(y - made.centre) > 2 * made.spread else 0.995
        self.caution = np.clip(self.caution, 0.25, 4)
        self.learn_inputs(made, move)
        self.learn_precise(made, move)
        guarded = move - made.guarded
        unaided = guarded + made.effects.sum()
        direction = self.linear.learn(made.features, unaided, made, self.updates)
        nudge = guarded / ((abs(guarded) + 0.5) * (2 + np.linalg.norm(made.moves)))
        for (key, row, is_borrowed), its_move in zip(made.visits, made.moves, strict=True):
            self.unseen += key not in self.rows
            self.borrowed += is_borrowed
            self.rows[key] = row
            row.count += 1
            rate = 2 / math.sqrt(row.count + 5)
            row.slopes = row.slopes + rate * clip(left - its_move, 4) * direction
            row.trust += 0.16 * rate * nudge * its_move
            row.spread += (min(abs(error), 16) - row.spread) / min(row.count + 2, 32)
        return error * made.unit

    @property
    def stride(self):
        """The least spacing since the start of the last whole window of 16 samples."""
        start = len(self.times) // 16 * 16 - 16
        return int(np.diff(self.times[max(start - 1, 0) :]).min()) if start >= 0 else 1

    def gap(self, time):
        """The steps between the last real sample and `time`."""
        missing = time - self.times[-1] - 1 if self.times else 0
        return max(missing - self.stride // 2, 0) // self.stride

    def assume(self, track, centre, time):
        if (steps := self.gap(time + 1)) == self.gap(time):
            return
        track.advance(
            np.clip(centre, min(self.samples), max(self.samples)) if steps > 16 else centre
        )
        is_used = any(
            model.saved > 1.75 * math.sqrt(model.squares) or model.errors[0] < 0.5 * model.errors[1]
            for model in self.inputs
        )
        track.is_lost = steps >= 64 and not is_used

    def ahead(self, horizon, x=(), stride=1):
        track, tracks = copy.deepcopy((self.track, self.tracks))
        made = None
        for t in range(stride - 1, horizon * stride, stride):
            if not (made and track.is_lost):
                made = self.predict(track, tracks, x, self.now + t)
                self.assume(track, made.centre, self.now + t + stride // 2)
            yield made

    def spread_at(self, spread, horizon):
        return self.track.scale + (spread - self.track.scale) / math.sqrt(horizon)

    def forecast(self, level, x=()):
        """The next sample's point, and its quantile at a `level` above the median."""
        (made,), horizon = self.ahead(1, x), self.gap(self.now) + 1
        spread = self.spread_at(self.gap_spread if horizon > 1 else made.spread, horizon)
        bound = made.centre + self.errors.quantile(level, horizon) * spread
        return made.point, max(np.clip(bound, *self.limits), made.point)

    def make_trial(self):
        self.trials += 1
        wait = np.clip(self.track.samples // 256, 8, 128)
        jitter = (self.trials**2 * 2654435761 >> 16) % wait
        self.next_trial = self.track.samples + wait // 2 + jitter
        longest = max(2 * math.gcd(self.trials, 4096), 16)
        steps = list(self.ahead(longest, (), self.stride))
        for k in range(1, longest.bit_length()):
            spread = self.spread_at(steps[0].spread, 2**k)
            self.errors.trials.setdefault(
                k, (self.now + 2**k * self.stride - 1, steps[2**k - 1].centre, spread)
            )

    def step(self, y, x=()):
        """Learn one sample, and return its surprise."""
        track, error, gap = self.track, 0.0, self.gap(self.now)
        made = self.predict(track, self.tracks, x, self.now)
        self.gap_spread = self.gap_spread if gap else made.spread
        if not math.isfinite(y):
            self.errors.trials = {k: t for k, t in self.errors.trials.items() if t[0] > self.now}
            self.assume(track, made.centre, self.now)
            self.now += 1
            return math.nan
        miss, spread = y - made.centre, self.spread_at(self.gap_spread, gap + 1)
        standardised = miss / spread if spread else math.copysign(1e9, miss) * bool(miss)
        surprise = self.errors.surprise(standardised, gap + 1) if track.samples else math.nan
        if gap:
            shares = [max(gap - lag, 0) / (gap + 1) for lag in range(64)]
            track.past = list(track.past + miss * np.array(shares if gap < 64 else 1))
        elif track.samples:
            self.learn_switches(made, y - track.past[0])
            if not track.is_still:
                self.errors.count(0, standardised)
                error = self.learn(made, y)
            error = clip(miss / track.scale, 64) if made.is_switch else error
        if track.scale:
            self.errors.observe(self.now, track.samples, y, track.scale)
        if self.period:
            value, count = self.profile.get(self.now % self.period, (y, 0))
            count = min(count + 1, 5)
            value += clip(y - value, track.plausible) / count
            self.profile[self.now % self.period] = value, count
        self.times.append(self.now)
        self.now += 1
        track.observe(y, error)
        self.samples.append(y)
        self.limits = limits(self.samples)
        if track.scale and track.samples >= self.next_trial:
            self.make_trial()
        return surprise
