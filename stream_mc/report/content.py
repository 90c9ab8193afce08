"""A digest as the plain data that the page's script draws. NaN and infinity become null there."""

import math
from collections import Counter
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from stream_mc._common.arrays import Floats, Records
from stream_mc._common.printing import printable
from stream_mc.report.digest import Budget, Digest, sides
from stream_mc.report.forecast_words import effect_range
from stream_mc.report.packing import packed, rounded, scale_for
from stream_mc.report.thinning import Moment, Trend
from stream_mc.report.track import OTHER_LABELS, Track, drawable
from stream_mc.stream import Forecast
from stream_mc.stream.backtest import HorizonErrors

MOST_BEHIND = 0.1
"""With more than this share of the times out of order, the axis counts samples instead."""


class Axis:
    """A place for every sample that never goes back. Repeated or absent times are spread out."""

    def __init__(self, rows: Records, dated: bool) -> None:
        is_timed = np.isfinite(rows["time"])
        index, times = rows["index"][is_timed], rows["time"][is_timed]
        latest = np.maximum.accumulate(times)
        rising = np.diff(latest, prepend=-np.inf) > 0
        self.kind: Literal["date", "elapsed", "sample"] = "date" if dated else "elapsed"
        self._known, self._places = index[rising].astype(np.float64), latest[rising]
        if rising.sum() < 2 or np.mean(times < latest) > MOST_BEHIND:
            self.kind, self._known, self._places = "sample", np.arange(2.0), np.arange(2.0)
        self.step = float(np.median(np.diff(self._places) / np.diff(self._known)))

    def place(self, index: ArrayLike) -> Floats:
        at = np.asarray(index, np.float64)
        beyond = at - at.clip(self._known[0], self._known[-1])
        return np.asarray(np.interp(at, self._known, self._places) + beyond * self.step)

    def following(self, last: int, times: Floats) -> Floats:
        """The places of the samples to come after this one: their times, if those carry it on."""
        if self.kind != "sample" and (np.diff(times, prepend=self.place(last)) > 0).all():
            return times
        return self.place(last + np.arange(1, len(times) + 1))


DRAWN_LABELS = 24
FEWEST_IN_CLASS = 0.02
"""Classes of interval width are merged until each holds this share of the samples."""
FINE, COARSE = 100, 5
"""The fewest parts of a typical error, or step, that rounding keeps."""
FINE_ROWS = 20_000
"""Past so many rows, predictions are coarse. Their last digits are noise, which fills the page."""


def summary(digest: Digest, drawn: dict[str, Any]) -> dict[str, Any]:
    track, tally, ahead = digest.track, digest.track.tally, digest.past_the_end.ahead
    step = 1e-3 if drawn["axis"] == "sample" else drawn["step"]
    return {
        "clock": {"dated": track.dated, "zone": track.zone if track.dated else [], "step": step},
        "limits": digest.past_the_end.limits,
        "unit": printable(track.unit, 24) if track.unit else None,
        "rate": float(track.rate) if track.rate else None,
        "categorical": track.is_categorical,
        "samples": track.samples,
        "missing": track.missing,
        "late": track.late,
        "alarms": digest.episodes.count if track.has_detector else None,
        "error": tally.error,
        "baseline": tally.baseline_error,
        "coverage": math.nan if track.is_categorical else tally.coverage,
        "bits": tally.bits,
        "effects": [
            [printable(name, 40), effect_range(*own, track.unit)]
            for name, own in (digest.past_the_end.effects or {}).items()
        ],
        "ahead": ahead
        and {"steps": ahead.horizon, "error": ahead.error, "baseline": ahead.baseline_error},
    }


def ranked(
    channels: dict[str, list[dict[str, Any]]], incidents: list[dict[str, Any]], most: int
) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """The keys, by their worst incidents and then their errors, and the `most` worst incidents."""

    def gravity(incident: dict[str, Any]) -> tuple[bool, float]:
        return incident["lastRow"] is None, incident["score"]

    keys: dict[str, dict[str, Any]] = {}
    for name, own in channels.items():
        ratios = [c["error"] / c["baseline"] for c in own if c["baseline"] > 0]
        counted = max(channel["alarms"] or 0 for channel in own)
        keys[name] = {"name": name, "title": printable(name), "channels": own, "incidents": counted}
        keys[name] |= {"ratio": max(ratios, default=None), "isOpen": False, "score": 0.0}
    incidents = sorted(incidents, key=gravity)
    for incident in incidents:
        key = keys[incident["key"]]
        key["isOpen"], key["score"] = gravity(incident)
    for name, count in Counter(incident["key"] for incident in incidents).items():
        keys[name]["incidents"] = max(keys[name]["incidents"], count)
    worst = sorted(keys.values(), key=lambda k: (-k["isOpen"], -k["score"], -(k["ratio"] or 0)))
    in_order = sorted(incidents[-most:], key=lambda incident: incident["x"])
    return worst, [own | {"id": str(i + 1)} for i, own in enumerate(in_order)]


def detail(digest: Digest, budget: Budget) -> dict[str, Any]:
    track, rows, past_the_end = digest.track, digest.rows(budget), digest.past_the_end
    axis = Axis(rows, track.dated)
    content = _labels(digest, rows) if track.is_categorical else _numbers(digest, rows)
    forecast = past_the_end.forecast if len(rows) else None
    return content | {
        "axis": axis.kind,
        "x": packed(axis.place(rows["index"]), _time_scale(axis)),
        "sample": packed(rows["index"].astype(np.float64), 1.0),
        "step": axis.step,
        "thinning": digest.outline.width,
        "trend": {name: digest.trend[name].tolist() for name in Trend.SUMS}
        | {"x": rounded(axis.place(digest.trend.index), _time_scale(axis)).tolist()},
        "surprises": [_surprise(moment, axis, track) for moment in digest.surprises.best],
        "episodes": _episodes(digest, rows, axis),
        "forecast": forecast and _forecast(forecast, rows, axis),
        "trials": past_the_end.errors and _trials(past_the_end.errors),
    }


def _time_scale(axis: Axis) -> float:
    """Whole seconds at least, or a monthly row could slip into the day before."""
    return max(scale_for(np.array([axis.step]), FINE), 1.0)


def _numbers(digest: Digest, rows: Records) -> dict[str, Any]:
    errors = rows["error"][rows["error"] > 0]
    fine = scale_for(errors, FINE)
    scale = fine if len(rows) <= FINE_ROWS else scale_for(errors, COARSE, (2, 5))
    point = rounded(rows["point"], scale)
    return {
        "value": packed(rows["value"], fine),
        "point": packed(point, scale, base=rounded(rows["value"], fine)),
        "lower": packed(rows["lower"], scale, base=point),
        "upper": packed(rows["upper"], scale, base=point),
        "side": sides(rows).tolist(),  # which rounding would blur
        "widths": _width_classes(digest),
    }


def _labels(digest: Digest, rows: Records) -> dict[str, Any]:
    """Each label's line on the plot, in order of name. The rarest share the last line."""
    names = digest.track.labels
    counts = digest.by_label[:, : len(names)]
    commonest = np.argsort(-counts[0, :-1], kind="stable")[:DRAWN_LABELS]
    drawn = sorted(commonest.tolist(), key=names.__getitem__)
    line = np.full(len(names), len(drawn))
    line[drawn] = np.arange(len(drawn))
    shown = [names[label] for label in drawn] + [OTHER_LABELS] * (len(names) - 1 > len(drawn))
    return {
        name: [None if math.isnan(n) else int(line[int(n)]) for n in rows[name].tolist()]
        for name in ("value", "point")
    } | {
        "wrong": packed(rows["error"], 1.0),
        "changed": packed(rows["baseline"], 1.0),
        "bits": packed(drawable(rows["surprise"]), 100.0),
        "labels": shown,
        "counts": [np.bincount(line, weights)[: len(shown)].tolist() for weights in counts],
    }


def _surprise(moment: Moment, axis: Axis, track: Track) -> dict[str, Any]:
    labels = dict(enumerate(track.labels)) if track.is_categorical else {}
    row = moment.row
    return {
        "surprise": moment.height,
        "row": int(row["number"]),
        "x": float(axis.place(row["index"])),
        **{name: float(row[name]) for name in ("time", "lower", "upper")},
        **{name: labels.get(row[name], float(row[name])) for name in ("value", "point")},
    }


def _episodes(digest: Digest, rows: Records, axis: Axis) -> list[dict[str, Any]]:
    """One that is still open reaches to the last sample."""
    if not (records := digest.episodes.records) or not len(rows):
        return []
    spans = [(own.start, rows["number"][-1] if own.end is None else own.end) for own in records]
    places = axis.place(np.interp(spans, rows["number"], rows["index"]))
    return [
        {
            "row": record.start,
            "lastRow": record.end,
            "x": x,
            "until": until,
            "time": digest.track.time_of(record.start, record.start_time),
            "lastTime": record.end and digest.track.time_of(record.end, record.end_time),
            "outcome": record.outcome,
            "score": record.peak_score,
            "lag": record.lag,
            "sentence": printable(record.sentence, 400),
            "channels": [printable(name, 40) for name in record.channels if name is not None],
        }
        for record, (x, until) in zip(records, places.tolist(), strict=True)
    ]


def _forecast(forecast: Forecast, rows: Records, axis: Axis) -> dict[str, Any] | None:
    if np.isnan(forecast.point).all():
        return None
    point, lower, upper = map(drawable, (forecast.point, forecast.lower, forecast.upper))
    scale = scale_for((upper - lower)[upper > lower], FINE)
    x = axis.following(int(rows["index"][-1]), forecast.times)
    return {
        "x": packed(x, _time_scale(axis)),
        "point": packed(point, scale),
        "lower": packed(lower, scale),
        "upper": packed(upper, scale),
        "chance": None if forecast.chance is None else forecast.chance.round(3).tolist(),
    }


def _trials(errors: HorizonErrors) -> dict[str, Any]:
    return {
        "steps": errors.steps.tolist(),
        "error": drawable(errors.error).tolist(),
        "rule": errors.rule,
        "baseline": drawable(errors.rule_error).tolist(),
        "coverage": errors.coverage,
        "count": errors.forecasts,
    }


def _width_classes(digest: Digest) -> list[dict[str, Any]]:
    """The samples below, inside and above their intervals, from narrow intervals to wide ones."""
    fewest = max(FEWEST_IN_CLASS * digest.by_width.total(), 30)
    exponents = sorted({exponent for exponent, _ in digest.by_width})
    classes: list[dict[str, Any]] = []
    left = digest.by_width.total()
    for exponent in exponents:
        counts = [digest.by_width[exponent, side] for side in (-1, 0, 1)]
        if not classes or min(sum(classes[-1]["counts"]), left) >= fewest:
            classes.append({"counts": [0, 0, 0]})
        merged = np.add(classes[-1]["counts"], counts).tolist()
        classes[-1] = {"under": 2 ** (exponent / 2), "counts": merged}
        left -= sum(counts)
    return classes
