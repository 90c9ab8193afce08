"""A digest as the plain data that the page's script draws. NaN becomes null there."""

import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from stream_mc._common.arrays import Floats, Ints, Records
from stream_mc._common.printing import printable
from stream_mc.report.digest import Budget, Digest
from stream_mc.report.thinning import Trend
from stream_mc.report.track import OTHER_LABELS, Track

DRAWN_LABELS = 24
MOST_BEHIND = 0.1
"""With more than this share of the times out of order, the axis counts samples instead."""
FEWEST_IN_CLASS = 0.02
"""Classes of interval width are merged until each holds this share of the samples."""

Axis = Literal["date", "elapsed", "sample"]


def summary(name: str, digest: Digest) -> dict[str, Any]:
    track, tally = digest.track, digest.track.tally
    return {
        "name": printable(name),
        "unit": printable(track.unit, 24) if track.unit else None,
        "rate": float(track.rate) if track.rate else None,
        "dated": track.dated,
        "categorical": track.is_categorical,
        "samples": track.samples,
        "missing": track.missing,
        "late": track.late,
        "alarms": track.alarms if track.has_detector else None,
        "error": tally.error,
        "baseline": tally.baseline_error,
        "coverage": math.nan if track.is_categorical else tally.coverage,
        "bits": tally.bits,
    }


def detail(digest: Digest, budget: Budget) -> dict[str, Any]:
    track, rows = digest.track, digest.rows(budget)
    axis, place = _time_axis(rows, track)
    x = place(rows["index"])
    if track.is_categorical:
        content = _labels(digest, rows)
    else:
        errors = rows["error"][rows["error"] > 0]
        names = ("value", "point", "lower", "upper")
        content = {name: _rounded(rows[name], errors) for name in names}
        content["widths"] = _width_classes(digest)

    labels = dict(enumerate(track.labels)) if track.is_categorical else {}
    steps = np.diff(x) / np.diff(rows["index"])
    return content | {
        "axis": axis,
        "x": _rounded(x, steps),
        "strides": np.diff(rows["index"], prepend=0).tolist(),  # these compress better than indices
        "step": float(np.median(steps)) if len(steps) else 1.0,
        "thinning": digest.outline.width,
        "radius": budget.radius,
        "trend": {name: digest.trend[name].tolist() for name in Trend.SUMS}
        | {"x": _rounded(place(digest.trend.index), steps)},
        "surprises": [
            {
                "sample": int(row["index"]),
                "x": float(place(row["index"])),
                **{name: float(row[name]) for name in ("time", "surprise")},
                **{name: labels.get(row[name], float(row[name])) for name in ("value", "point")},
            }
            for row in (moment.row for moment in digest.surprises.best)
        ],
        "alarms": [
            alarm._asdict() | {"x": float(place(np.array(alarm.sample)))}
            for alarm in digest.alarms.kept
        ],
    }


def _time_axis(rows: Records, track: Track) -> tuple[Axis, Callable[[Ints], Floats]]:
    """A place for every sample that never goes back. Repeated or absent times are spread out."""
    timed = rows[np.isfinite(rows["time"])]
    latest = np.maximum.accumulate(timed["time"])
    rising = np.diff(latest, prepend=-np.inf) > 0
    if rising.sum() < 2 or np.mean(timed["time"] < latest) > MOST_BEHIND:
        return "sample", lambda index: np.asarray(index, np.float64)
    known, times = timed["index"][rising].astype(np.float64), latest[rising]
    step = np.median(np.diff(times) / np.diff(known))

    def place(index: Ints) -> Floats:
        beyond = index - np.clip(index, known[0], known[-1])
        return np.asarray(np.interp(index, known, times) + beyond * step)

    return "date" if track.dated else "elapsed", place


def _rounded(values: Floats, differences: Floats) -> list[float]:
    """Values to three digits of a typical difference between them. More would only fill the page.

    >>> _rounded(np.array([1000.123456, 7.0]), np.array([0.2, 0.3, 50.0]))
    [1000.123, 7.0]
    """
    typical = np.median(differences) if len(differences) else 0.0
    if typical > 0:
        with np.errstate(all="ignore"):
            rounded = values.round(2 - math.floor(math.log10(typical)))
        values = np.where(np.isfinite(rounded), rounded, values)
    listed: list[float] = values.tolist()
    return listed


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
        "wrong": (rows["error"] > 0).astype(int).tolist(),
        "labels": shown,
        "counts": [np.bincount(line, weights)[: len(shown)].tolist() for weights in counts],
    }
