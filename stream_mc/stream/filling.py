"""Filling the gaps of a regular signal from both sides.

One model runs forward in time and another backward, and each forecasts through a gap and a few
samples beyond. Each forecast is tilted to meet the sample at the far end. At the share u of the
way across, their weights are 1 / (m² u), where m is what that forecast missed beyond the gap. Two
flat forecasts so give a straight line.

The same is rehearsed on stretches near the gaps whose samples are known. If a straight line did
clearly better there, every fill is drawn towards one. Where other channels or holidays explain the
signal, what they leave is filled too, and the rehearsals say how far to go by that.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from stream_mc._common.arrays import Floats, Ints, is_present
from stream_mc.config.horizon import MAX_STEPS
from stream_mc.ensemble.inputs.hindsight import Hindsight
from stream_mc.ensemble.reading import fences, is_meter
from stream_mc.ensemble.seasons import Seasons
from stream_mc.ensemble.weighing import informed_share
from stream_mc.estimators.classifier import MarkovClassifier
from stream_mc.kernels.forecaster.limits import RETURNS
from stream_mc.stream.kinds import LABELS, Values, kind_of

BEYOND = 8
"""The samples past a gap by which a forecast is judged."""
SHORT = 4
REHEARSALS = 12
CLEARLY = 0.9
"""A mix with the line must bring the error of the rehearsals down to this share."""
MOST_LEVELS = 12
"""A signal with so few values is filled with those. Unless they form a scale, they are codes."""
FEWEST_FOR_DECIMALS, MOST_DECIMALS = 30, 9
PART, MARGIN = 2**17, 2**14
"""How channels go together may change, so it is fitted anew for each part of a long signal."""


@dataclass(frozen=True)
class Company:
    """What is known beside a signal, with a column for each of its samples."""

    channels: Floats
    holidays: Floats | None
    seasons: Seasons

    def within(self, at: slice) -> Self:
        holidays = None if self.holidays is None else self.holidays[at]
        return replace(self, channels=self.channels[:, at], holidays=holidays)


def gaps_in(y: Values) -> Ints:
    """The start and the stop of each run of missing samples.

    >>> gaps_in(np.array([np.nan, 1, np.nan, np.nan, 2])).tolist()
    [[0, 1], [2, 4]]
    """
    return np.flatnonzero(np.diff(np.r_[True, is_present(y), True])).reshape(-1, 2)


def filled(
    y: Values,
    model: Any,
    longest: int = MAX_STEPS,
    circle: float | None = None,
    is_code: bool = False,
    company: Company | None = None,
) -> Values:
    """A copy with each gap of up to `longest` samples filled, by clones of a blank model.

    A gap at either end has one side only. A signal without a sample stays as it is. Angles in
    degrees have a `circle`, which is where theirs starts.
    """
    gaps, whole = gaps_in(y), y.copy()
    gaps = gaps[np.diff(gaps)[:, 0] <= min(longest, len(y) - 1)]
    if not len(gaps):
        return whole
    rows = _rows(gaps)
    if kind_of(y) is LABELS:
        whole[rows] = _labels(y, gaps)
        return whole
    known = y[np.isfinite(y)]
    levels = np.unique(known)
    is_discrete = len(levels) <= min(MOST_LEVELS, len(known) / 5)
    with np.errstate(over="ignore"):
        spacings = np.diff(levels) / np.diff(levels).min(initial=np.inf)
    is_scale = np.allclose(spacings, spacings.round(), 0, 0.01) and spacings.max(initial=0) < 3.5
    if circle is not None:
        sine, cosine = (_numbers(part(np.radians(y)), gaps, model) for part in (np.sin, np.cos))
        fills = (_rounded(np.degrees(np.arctan2(sine, cosine)), known) - circle) % 360 + circle
    elif (is_discrete and not is_scale) or (is_code and not (levels % 1).any()):
        fills = _labels(np.where(np.isfinite(y), y, np.array(None)), gaps)
    elif is_discrete:
        fills = levels[
            ((levels[1:] + levels[:-1]) / 2).searchsorted(_in_parts(y, gaps, model, company))
        ]
    else:
        fills = _in_parts(y, gaps, model, company)
    whole[rows] = _rounded(fills.astype(float), known)
    return whole


def _rounded(fills: Floats, known: Floats) -> Floats:
    """To no more decimals than the samples have."""
    with np.errstate(over="ignore"):
        for n in range(MOST_DECIMALS + 1) if len(known) >= FEWEST_FOR_DECIMALS else ():
            if (known.round(n) == known).all():
                return fills.round(n) + 0.0
    return fills


def _labels(y: Values, gaps: Ints) -> Values:
    """The likeliest labels, as seen from the nearer side."""
    forward, backward = (MarkovClassifier().replay(y[::way]).point[::way] for way in (1, -1))
    fills = []
    for start, stop in gaps.tolist():
        middle = start if start == 0 else stop if stop == len(y) else (start + stop + 1) // 2
        fills += [forward[start:middle], backward[middle:stop]]
    return np.concatenate(fills)


def _in_parts(y: Floats, gaps: Ints, model: Any, company: Company | None) -> Floats:
    if not company:
        return _numbers(y, gaps, model)
    fills = []
    for own in np.split(gaps, np.flatnonzero(np.diff(gaps[:, 0] // PART)) + 1):
        at = (
            slice(max(own[0, 0] - MARGIN, 0), own[-1, 1] + MARGIN)
            if len(y) > PART
            else slice(0, None)
        )
        fills.append(_numbers(y[at], own - at.start, model, company.within(at)))
    return np.concatenate(fills)


def _numbers(y: Floats, gaps: Ints, model: Any, company: Company | None = None) -> Floats:
    wanted, given, y = _rows(gaps), y, _without_wild_ends(y, gaps)
    holes = gaps_in(y)
    gaps = holes[np.unique(holes[:, 0].searchsorted(gaps[:, 0], "right") - 1)]
    spans = np.vstack([gaps, _rehearsals(y, gaps)])
    rows, n, u = _rows(spans), np.diff(gaps).sum(), _across(spans)
    fills, known = _from_both_sides(y, spans, model), y[rows[n:]]
    ends = np.r_[np.nan, y, np.nan][np.add(spans, [0, 1])]
    before, after = ends.repeat(np.diff(spans)[:, 0], axis=0).T
    lines = np.where(np.isnan(before + after), fills, (1 - u) * before + u * after)
    pull = _pull(fills[n:], lines[n:], known) if len(known) else 0.0
    fills = (1 - pull) * fills + pull * lines
    hint = getattr(model, "period", None)
    if company and (
        found := Hindsight.of(given, company.channels, company.holidays, hint, company.seasons)
    ):
        rests = _from_both_sides(found.rest, spans, model)
        leads = (rests * found.factors[rows] + found.shifts[rows] - fills) * found.is_known[rows]
        fills += leads * informed_share(leads[n:], known - fills[n:], np.ones(len(known)))
    whole = y.copy()
    whole[rows[:n]] = fills[:n]
    _keep_to_limits(whole, gaps, y[np.isfinite(y)])
    return whole[wanted]


def _from_both_sides(y: Floats, spans: Ints, model: Any) -> Floats:
    """The spans' rows."""
    ahead, a_miss = _paths(y, spans, model.clone())
    back, b_miss = (
        own[::-1] for own in _paths(y[::-1].copy(), len(y) - spans[::-1, ::-1], model.clone())
    )
    with np.errstate(invalid="ignore"):
        share = np.nan_to_num(np.square(a_miss / np.hypot(a_miss, b_miss)), nan=0.5)
    share = np.where(spans[:, 0] == 0, 1, np.where(spans[:, 1] == len(y), 0, share))
    share, u = share.repeat(np.diff(spans)[:, 0]), _across(spans)
    weight = share * u / (share * u + (1 - share) * (1 - u))
    return np.asarray((1 - weight) * ahead + weight * back)


def _rows(spans: Ints) -> Ints:
    """Those of each span in turn."""
    lengths = np.diff(spans)[:, 0]
    return np.asarray(np.arange(lengths.sum()) + (spans[:, 1] - lengths.cumsum()).repeat(lengths))


def _across(spans: Ints) -> Floats:
    """For each of those rows, the share of the way from the sample before to that after."""
    start, stop = spans.repeat(np.diff(spans)[:, 0], axis=0).T
    return np.asarray((_rows(spans) - start + 1) / (stop - start + 1))


def _without_wild_ends(y: Floats, gaps: Ints) -> Floats:
    """A sample beside a gap is wild if it is over the fences, and those behind it are not."""
    (low, high), y = fences(y[np.isfinite(y)]), y.copy()
    for ends, way in [(gaps[:, 0] - 1, -1), (gaps[:, 1], 1)]:
        inner = ends[(ends >= 0) & (ends < len(y))]
        for end in inner[(y[inner] < low) | (y[inner] > high)].tolist():
            behind = y[end::way][:BEYOND]
            is_tame = (low <= behind) & (behind <= high)
            y[end::way][: is_tame.argmax()] = np.nan
    return y


def _keep_to_limits(whole: Floats, gaps: Ints, known: Floats) -> None:
    """To an extreme that the signal has come back to, to one side of 0, and a meter to its rise."""
    for sign in (1, -1):
        least = (sign * known).min()
        is_limit = np.count_nonzero(sign * known == least) > RETURNS
        if is_limit or (least >= 0 and sign > 0):
            whole[:] = sign * np.maximum(sign * whole, least if is_limit else 0.0)
    for start, stop in gaps.tolist() if is_meter(known) else ():
        low = whole[start - 1] if start else -np.inf
        high = whole[stop] if stop < len(whole) and whole[stop] >= low else np.inf
        whole[start:stop] = np.maximum.accumulate(whole[start:stop].clip(low, high))


def _rehearsals(y: Floats, gaps: Ints) -> Ints:
    """Stretches as long as some of the gaps, and near them, that have all their samples."""
    missing = np.r_[0, (~np.isfinite(y)).cumsum()]
    some = gaps[np.linspace(0, len(gaps) - 1, min(len(gaps), REHEARSALS)).astype(int)]
    shifts = np.outer(np.arange(1, REHEARSALS + 1), [-1, 1]).reshape(-1, 1, 1)
    spans = (some + shifts * (np.diff(some) + BEYOND)).reshape(-1, 2)
    spans = spans[(spans[:, 0] > 0) & (spans[:, 1] < len(y))]
    return np.asarray(spans[missing[spans[:, 1] + 1] == missing[spans[:, 0] - 1]][:REHEARSALS])


def _pull(fills: Floats, lines: Floats, known: Floats) -> float:
    """The share that the straight line gets."""
    shares = np.linspace(0, 1, 5)
    errors = [abs((1 - share) * fills + share * lines - known).mean() for share in shares]
    return float(shares[np.argmin(errors)]) if min(errors) < CLEARLY * errors[0] else 0.0


def _paths(y: Floats, spans: Ints, model: Any) -> tuple[Floats, Floats]:
    """The tilted forecasts for the spans' rows, and the root mean square of the misses beyond.

    Through a short gap, they are the predictions that the model makes as it learns.
    """
    lengths, beyond = np.diff(spans)[:, 0], spans[:, 1:] + np.arange(BEYOND)
    seen, point, asked, learned = y.copy(), np.empty(len(y)), {}, 0
    seen[_rows(spans[lengths <= SHORT])] = np.nan
    for i in sorted(np.flatnonzero(lengths > SHORT).tolist(), key=lambda i: spans[i, 0]):
        point[learned : spans[i, 0]] = model.replay(seen[learned : spans[i, 0]]).point
        learned, horizon = spans[i, 0], lengths[i] + BEYOND
        path = model.forecast_with_quantiles(min(horizon, MAX_STEPS), ())[0]
        asked[i] = path.take(np.arange(horizon), mode="clip")
    point[learned:] = model.replay(seen[learned:]).point
    point = np.nan_to_num(point)  # a model has no prediction before its first sample
    paths, guesses, stops = point[_rows(spans)], point.take(beyond, mode="clip"), lengths.cumsum()
    for i, path in asked.items():
        paths[stops[i] - lengths[i] : stops[i]], guesses[i] = path[:-BEYOND], path[-BEYOND:]
    misses = np.append(y, np.nan).take(beyond, mode="clip") - guesses
    is_known = np.isfinite(misses)
    misses[~is_known] = 0
    sizes = np.hypot.reduce(misses, axis=1) / np.sqrt(np.maximum(is_known.sum(axis=1), 1))
    sizes *= 1 + np.square(lengths / np.maximum(spans[:, 0], 1))  # with less past, it was lucky
    return paths + misses[:, 0].repeat(lengths) * _across(spans), sizes
