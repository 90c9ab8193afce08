"""Signals with predictions that no model made, so that the right picture is known."""

import base64
import gzip
import io
import json
import re
from dataclasses import fields

import numpy as np

from stream_mc.report.html import Report
from stream_mc.stream import Predictions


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


def raise_alarms(made, where, evidence="a spike"):
    made.alarm = np.zeros(len(made.point), bool)
    made.alarm[where] = True
    made.score, made.evidence = made.alarm * 0.99, np.where(made.alarm, evidence, None)


def part(made, rows):
    columns = (getattr(made, column.name) for column in fields(made))
    return Predictions(*(None if column is None else column[rows] for column in columns))


def reported(values, made, times=None, name="signal", **described):
    report = Report()
    report.describe(name, **described)
    report.add(name, values, made, times)
    return report


def page(report, title="a title"):
    file = io.BytesIO()
    report.write(file, title=title, coverage=0.9)
    return file.getvalue()


def channels(page):
    """The data of a page, unpacked."""
    data = json.loads(re.search(rb'type="application/json">(.*?)</script>', page)[1])
    for channel in data["channels"]:
        channel["detail"] = json.loads(gzip.decompress(base64.b64decode(channel["detail"])))
    return data["channels"]
