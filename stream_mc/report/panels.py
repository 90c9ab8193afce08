"""The lines of text that make up a frame of the watch."""

import math
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
import plotext
from rich.text import Text

from stream_mc._common.arrays import Floats, Records
from stream_mc._common.printing import also, printable
from stream_mc.report.thinning import extremes
from stream_mc.report.track import Alarm, Track
from stream_mc.stream import Episode

MARGIN = 12
"""The columns beside the canvas: the ticks' labels and the frame."""
SECONDS_SHOWN, MOST_SHOWN = 3, 4096
"""In view are a few seconds of a fast signal, or else one sample a column."""
ROOM_FOR_ERRORS = 17
"""A shorter plot leaves out the running error."""

# A middle grey, and colours from the terminal's own palette, so that they suit its background.
SIGNAL, PREDICTION, BASELINE, ALARM = 6, 3, 244, 1
plotext.add_theme(__name__, text=plotext.pixel(BASELINE))  # `axes` and `line` would paint on white

_ALARMING = f"bold color({ALARM})"
_EPOCH = datetime.fromtimestamp(0, UTC)


def heading(name: str, track: Track) -> Text:
    tally, line = track.tally, Text.assemble((name, "bold"), f"  {track.samples:,} samples")
    if track.alarms:
        line.append(f"  {track.alarms:,} alarm{'s' * (track.alarms > 1)}", _ALARMING)
    if tally.scored:
        is_large = 100 <= max(tally.error, tally.baseline_error) < 1e9
        spelling = ".1%" if track.is_categorical else ",.0f" if is_large else ".3g"
        unit = f" {printable(track.unit, 12)}" if track.unit else ""
        line.append(f"  error {tally.error:{spelling}}{unit}")
        line.append(f" (repeating the last: {tally.baseline_error:{spelling}})", "dim")
    if track.missing:
        line.append(f"  {track.missing:,} missing")
    if tally.scored and not track.is_categorical:
        line.append(f"  {tally.coverage:.0%} in interval")
    return line


def legend(tracks: list[Track]) -> Text:
    keys = [("━ signal", SIGNAL), ("━ prediction", PREDICTION), ("━ repeating the last", BASELINE)]
    keys += [("▼ alarm", ALARM)] * any(track.has_detector for track in tracks)
    return Text("   ").join([Text(" " * (MARGIN - 4)), *(Text(k, f"color({c})") for k, c in keys)])


def plot(rows: Records, track: Track, alarm: Alarm | None, width: int, height: int) -> list[Text]:
    """The latest samples above their running error. Earlier rows only feed that error."""
    if not len(rows) or width < 2 * MARGIN:
        return []
    columns = width - MARGIN
    fast = 0 if track.is_categorical else math.ceil(SECONDS_SHOWN * (track.rate or 0))
    span = min(max(fast, columns), MOST_SHOWN)
    first = max(int(rows["index"][-1]) - span + 1, 0)
    in_view = rows["index"] >= first
    shown = rows[in_view]
    lower_height = max(height // 3, 7) if height >= ROOM_FOR_ERRORS else 0

    def across(rows: Records) -> Floats:
        return np.asarray((rows["index"] - first) / (span - 1))

    signal = Canvas(width, height - lower_height)
    if track.is_categorical:
        _draw_labels(signal, across(shown), shown, track.labels)
    else:
        signal.fit(shown["value"], shown["point"])
        for name, colour in [("point", PREDICTION), ("value", SIGNAL)]:
            peaks = extremes(shown, max(span // (2 * columns), 1), name)
            signal.curve(across(peaks), peaks[name], colour)
    signal.alarms(across(shown[~np.isnan(shown["alarm"])]))

    spots = np.linspace(first, first + span - 1, max(columns // 24, 1) + 1)
    ticked = shown[np.searchsorted(shown["index"], spots[spots <= shown["index"][-1]])]
    duration = abs(shown["time"][-1] - shown["time"][0]) * span / len(shown)
    names = [
        moment(row["index"], track.on_the_wall(row["time"]), track.dated, duration)
        for row in ticked
    ]
    ticks = across(ticked).tolist(), names
    above = signal.lines([], []) if lower_height else signal.lines(*ticks)
    if alarm:
        when = moment(alarm.sample, track.on_the_wall(alarm.time), track.dated, duration)
        _entitle(above, Text(f" alarm at {when}: {alarm.evidence} ", _ALARMING))
    if not lower_height:
        return above

    errors = Canvas(width, lower_height)
    every = slice(None, None, max(span // (2 * columns), 1))
    model, baseline = (_running(rows[n], span // 2)[in_view][every] for n in ("error", "baseline"))
    errors.fit(model, baseline, np.zeros(1))
    errors.curve(across(shown[every]), baseline, BASELINE)
    errors.curve(across(shown[every]), model, PREDICTION)
    below = errors.lines(*ticks)
    _entitle(below, Text(" running error ", "dim"))
    return above + below


def episode(record: Episode, track: Track) -> Text:
    """One line: when, how bad, and what happened."""

    def when(sample: int, time: float | None) -> str:
        time = track.on_the_wall(track.time_of(sample, time))
        return moment(sample, time, track.dated, 10 if (track.rate or 0) > 1 else 60)

    end = "now" if record.end is None else when(record.end, record.end_time)
    span = f"{when(record.start, record.start_time)} to {end}, peak {record.peak_score:.2f}"
    span += ", not recovered" * (record.outcome == "accepted")
    return Text.assemble((span, _ALARMING), f"  {record.sentence}{also(record.channels[1:])}")


def _entitle(lines: list[Text], title: Text) -> None:
    """Write on the top edge of a plot's frame."""
    title.truncate(len(lines[0]) - MARGIN - 1, overflow="ellipsis")
    lines[0] = Text.assemble(lines[0][:MARGIN], title, lines[0][MARGIN + title.cell_len :])


def _draw_labels(canvas: "Canvas", x: Floats, rows: Records, names: list[str]) -> None:
    """A line for each of the commonest labels in view. A wrong prediction shows as a dot."""
    labels, counts = np.unique(rows["value"][~np.isnan(rows["value"])], return_counts=True)
    room = max(canvas.height - 3, 2)
    drawn = np.sort(labels[np.argsort(-counts, kind="stable")[: room - (len(labels) > room)]])
    canvas.name_lines([names[int(n)] for n in drawn] + ["(other)"] * (len(labels) > room))
    for name, symbol, colour in [("point", "·", PREDICTION), ("value", "■", SIGNAL)]:
        line = np.where(np.isin(rows[name], drawn), np.searchsorted(drawn, rows[name]), len(drawn))
        canvas.dots(x, np.where(np.isnan(rows[name]), np.nan, line), symbol, colour)


def _running(errors: Floats, window: int) -> Floats:
    """The mean of the errors in the last `window` rows. A huge one leaves no trace once it is out.

    >>> _running(np.array([np.nan, 1e30, 1, 3]), 2).tolist()
    [nan, 1e+30, 5e+29, 2.0]
    """
    known, box = ~np.isnan(errors), np.ones(window)
    with np.errstate(invalid="ignore"):
        means = np.convolve(np.where(known, errors, 0), box) / np.convolve(known, box)
    return means[: len(errors)]


def moment(sample: int, time: float, dated: bool, duration: float) -> str:
    """A time, as finely as a view of `duration` seconds needs it, or else the sample's number.

    >>> moment(7, 3725.26, False, 3), moment(7, 1e9, True, 1e6), moment(7, math.nan, True, 3)
    ('1:02:05.3', '2001-09-09 01:46', '#7')
    """
    if not 0 <= time < 2e11:
        return f"{time:g} s" if math.isfinite(time) else f"#{sample:,}"
    digits = 3 if duration < 1 else 1 if duration < 30 else 0
    whole, fraction = divmod(round(time * 10**digits), 10**digits)
    tail = f".{fraction:0{digits}}" if digits else ""
    if not dated:
        return f"{whole // 3600}:{whole // 60 % 60:02}:{whole % 60:02}{tail}"
    date = _EPOCH + timedelta(seconds=whole)
    return f"{date:%Y-%m-%d %H:%M}" if duration > 6 * 3600 else f"{date:%H:%M:%S}{tail}"


class Canvas:
    """One plot on plotext's only figure, so one at a time.

    plotext is handed nothing outside the unit square: a NaN makes it abort the process.
    """

    def __init__(self, width: int, height: int) -> None:
        self.height = height
        self._low, self._high = 0.0, 1.0
        plotext.terminal.limit(False, False)
        self._figure = plotext.figure.clear()
        self._figure.theme(__name__).plot_size(width, height)
        self._figure.ruler("both").lim(0, 1)

    def fit(self, *columns: Floats) -> None:
        """Scale to round limits, which stay still while the signal scrolls."""
        values = np.concatenate(columns)
        values = values[~np.isnan(values)]
        low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 0.0)
        spread = max(high - low, abs(high) * 1e-9, 1e-300) if high > low else abs(high) or 1.0
        step = 10.0 ** math.floor(math.log10(spread / 2))
        step *= 2 if spread > 10 * step else 1 if spread > 5 * step else 0.5
        self._low = math.floor(low / step) * step
        self._high = max(math.ceil(high / step) * step, self._low + step)
        places = [0.0, 0.5, 1.0] if self.height > 7 else [0.0, 1.0]
        ticks = [self._low + place * (self._high - self._low) for place in places]
        self._ticks(places, [_short(round(2 * tick / step) * step / 2) for tick in ticks])

    def name_lines(self, names: list[str]) -> None:
        self._low, self._high = 0.0, max(len(names) - 1.0, 1.0)
        places = [line / self._high for line in range(len(names))]
        self._ticks(places or [0], [printable(name, MARGIN - 2) for name in names] or [""])

    def curve(self, x: Floats, y: Floats, colour: int) -> None:
        if (signal := self._signal(x, y, "braille", colour)) is not None:
            signal.lines().density("full")
            for after_gap in np.flatnonzero(np.diff(np.flatnonzero(~np.isnan(y))) > 1).tolist():
                signal.line(after_gap + 1, False)
            self._figure.draw(signal)

    def dots(self, x: Floats, y: Floats, symbol: str, colour: int) -> None:
        y = np.where(y <= self._high, y, np.nan)
        if (signal := self._signal(x, y, symbol, colour)) is not None:
            self._figure.draw(signal)

    def alarms(self, x: Floats) -> None:
        places = np.unique(x.round(3))
        heights = np.linspace(self._low, self._high, 2 * self.height)
        self.dots(places.repeat(len(heights)), np.tile(heights, len(places)), "│", ALARM)
        self.dots(places, np.full(len(places), self._high), "▼", ALARM)

    def lines(self, places: list[float], names: list[str]) -> list[Text]:
        self._figure.ruler("x").ticks(places, names)
        return list(Text.from_ansi(self._figure.build().string().rstrip("\n")).split())

    def _ticks(self, places: list[float], names: list[str]) -> None:
        self._figure.ruler("y").ticks(places, [name.rjust(MARGIN - 2) for name in names])

    def _signal(self, x: Floats, y: Floats, symbol: str, colour: int) -> Any:
        known = ~np.isnan(y)
        if not known.any():
            return None
        up = ((y[known] - self._low) / (self._high - self._low)).clip(0, 1)
        marker = plotext.marker(symbol, plotext.pixel(colour))
        return self._figure.signal(x[known].clip(0, 1).tolist(), up.tolist(), marker=marker)


def _short(number: float) -> str:
    """As many digits as the margin has room for."""
    spellings = (f"{number:.{digits}g}" for digits in range(9, 0, -1))
    return next(text for text in spellings if len(text) <= MARGIN - 2)
