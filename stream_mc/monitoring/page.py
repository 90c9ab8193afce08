"""The board's keys and incidents, as the page of a report takes them."""

from contextlib import suppress
from typing import Any

from stream_mc._common.printing import printable
from stream_mc.messages.alarms import Alarm
from stream_mc.messages.recent import MOST_ROWS, TIME
from stream_mc.monitoring.board import Board, KeyView
from stream_mc.recordings.times import is_unix
from stream_mc.report.html import Report

LISTED_KEYS = 200
ROWS = 40_000
"""What a key's channels share. It is sent every second."""


def overview(board: Board, search: str) -> dict[str, Any]:
    (keys, total), incidents = board.keys(search, LISTED_KEYS), board.incidents()
    offsets = {key.name: key.utc_offset for key in keys}
    shown = [_incident(alarm, offsets.get(alarm.key, 0.0)) for alarm in incidents]
    return {"keys": [*map(_listed, keys)], "total": total, "incidents": shown, "raised": len(shown)}


def key(board: Board, name: str, sensor: str) -> dict[str, Any]:
    """Only the `sensor` in view gets a forecast."""
    view, report = board.key(name, MOST_ROWS), Report(ROWS)
    listed, rows = _listed(view), view.recent.rows()
    for c, channel in enumerate(view.channels):
        report.describe(channel, dated=listed["clock"]["dated"])
        report.add(channel, *view.recent.channel(rows, c), rows[:, TIME])
    report.group(name, {channel: channel for channel in view.channels})
    chosen = next((own for own in view.channels if printable(own, 40) == sensor), view.channels[0])
    if not board.config.predicts_labels:
        with suppress(ValueError):  # the horizon of the settings is too far for this key
            forecast = board.forecasts(name, None, chosen)[chosen]
            report.look_ahead(chosen, forecast, limits=board.limits(chosen))
    (drawn,), _ = report.contents()
    for own in drawn["channels"]:
        own["clock"]["zone"] = listed["clock"]["zone"]
    return drawn | listed


def _listed(view: KeyView) -> dict[str, Any]:
    listed = view.listed()
    clock = _clock(listed["time"], view.utc_offset)
    return listed | {"name": view.name, "isOpen": bool(view.incidents), "clock": clock}


def _clock(time: float | None, utc_offset: float | None) -> dict[str, Any]:
    """A sender that gives plain Unix times says nothing of its zone, so the reader's is used."""
    zone = [] if utc_offset is None else [(0, utc_offset)] if utc_offset else "local"
    return {"dated": is_unix(time or 0), "zone": zone, "step": 1}


def _incident(alarm: Alarm, utc_offset: float | None) -> dict[str, Any]:
    is_open = alarm.end_time is None
    return {
        "id": alarm.id,
        "key": alarm.key,
        "sentence": alarm.sentence,
        "channels": [printable(own, 40) for own in (alarm.channels or "").split(",") if own],
        "clock": _clock(alarm.start_time, utc_offset),
        "time": alarm.start_time,
        "lastTime": alarm.end_time,
        "x": alarm.start_time,
        "until": alarm.end_time,
        "isOpen": is_open,
        "outcome": alarm.outcome,
        "score": alarm.peak_score,
        "lag": alarm.lag,
    }
