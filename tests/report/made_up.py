"""Signals with predictions that no model made, so that the right picture is known."""

import base64
import gzip
import io
import json
import math
import re
from dataclasses import fields, replace

import numpy as np

from stream_mc.report.html import Report
from stream_mc.stream import Change, Episode, Forecast, Predictions
from stream_mc.stream.backtest import HorizonErrors
from stream_mc.stream.tally import HorizonTally


def numbers(n, seed=0):
    """A noisy wave, predicted without its noise, in an exact 90% interval."""
    point = np.sin(np.arange(n) / 20)
    noise = np.random.default_rng(seed).normal(0, 0.1, n)
    made = Predictions(point, point - 0.1645, point + 0.1645, 72 * noise**2, np.zeros(n, bool))
    return point + noise, made


def labels(sequence, guesses):
    values, point = np.fromiter(sequence, object), np.fromiter(guesses, object)
    blank = np.full(len(values), np.nan)
    surprise = np.where(np.equal(values, None), np.nan, np.where(values == point, 0.5, 3.0))
    return values, Predictions(point, blank, blank, surprise, np.zeros(len(values), bool))


def raise_alarms(made, where, evidence="a spike", length=10, times=None, **more):
    """Episodes of so many rows. One that the rows do not outlast stays open."""
    made.alarm = np.zeros(len(made.point), bool)
    made.alarm[where] = True
    made.score, made.evidence = made.alarm * 0.99, np.where(made.alarm, evidence, None)
    changes = []
    for start in np.flatnonzero(made.alarm).tolist():
        record = Episode(start, None, 0.6, ("signal",), evidence, 1.0, (0.0, 0.5), evidence)
        record = replace(record, **more)
        if times is not None:
            record = replace(
                record, start_time=float(times[start]), end_time=float(times[start + length])
            )
        changes.append(Change(start, 0, record))
        if (end := start + length) + 1 < len(made.point):
            changes.append(Change(end + 1, 0, replace(record, end=end, peak_score=0.9)))
    made.changes = sorted(changes, key=lambda change: change.row)


def part(made, rows):
    names = [field.name for field in fields(made) if field.name != "changes"]
    columns = {name: own[rows] for name in names if (own := getattr(made, name)) is not None}
    places = {row: i for i, row in enumerate(np.arange(len(made.point))[rows].tolist())}
    changes = [own._replace(row=places[own.row]) for own in made.changes if own.row in places]
    return Predictions(**columns, changes=changes)


def reported(values, made, times=None, name="signal", **described):
    report = Report()
    report.describe(name, **described)
    report.add(name, values, made, times)
    return report


def look_ahead(report, n, name="signal"):
    """A level forecast of 3, whose error grows by 0.01 a step, beside a rule that errs by 2."""
    steps, level = np.arange(1, n + 1), np.full(n, 3.0)
    errors = HorizonErrors(steps, 0.01 * steps, "repeating the last week", level - 1, 0.875, 120)
    ahead = HorizonTally(scored=10, total_error=5.0, total_baseline_error=40.0, horizon=n)
    report.look_ahead(name, Forecast(level, level - 1, level + 1, level * np.nan), errors, ahead)


def page(report, title="a title"):
    file = io.BytesIO()
    report.write(file, title=title, coverage=0.9)
    return file.getvalue()


def data_of(page):
    data = json.loads(re.search(rb'type="application/json">(.*?)</script>', page)[1])
    return data | {"incidents": inflated(data["incidents"])}


def inflated(text):
    return json.loads(gzip.decompress(base64.b64decode(text)))


def channels(page):
    """The channels of a page, unpacked, each with its episodes. Keys are in order of name."""
    data, found = data_of(page), []
    for key in sorted(data["keys"], key=lambda key: key["name"]):
        own = [incident for incident in data["incidents"] if incident["key"] == key["name"]]
        for c, channel in enumerate(key["channels"]):
            episodes = [incident for incident in own if c in incident["members"]]
            found.append(channel | {"detail": inflated(channel["detail"]) | {"episodes": episodes}})
    for channel in found:
        bases = {"point": "value", "lower": "point", "upper": "point"}
        for table, own in [(channel["detail"], bases), (channel["detail"]["forecast"] or {}, {})]:
            for name, column in table.items():
                if isinstance(column, dict) and "factor" in column:
                    table[name] = unpacked(column, table.get(own.get(name)))
    return found


def unpacked(column, base=None):
    """The slow twin of `unpack` in `columns.js`."""
    if isinstance(column, list):
        return column
    values, whole = [], 0
    for i, step in enumerate(column["steps"]):
        if step is not None:
            whole = math.floor((base[i] or 0) * column["scale"] + 0.5) if base else whole
            whole += step * column["factor"]
        values.append(None if step is None else whole / column["scale"])
    return values
