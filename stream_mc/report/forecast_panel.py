"""A small plot of a forecast, for the terminal."""

import numpy as np
from rich.text import Text

from stream_mc._common.arrays import Floats
from stream_mc._common.printing import printable
from stream_mc.config.stream import ForecastSettings
from stream_mc.jobs.series import ChannelForecast
from stream_mc.report import panels
from stream_mc.report.panels import ALARM, BASELINE, MARGIN, PREDICTION, SIGNAL, Canvas

HEIGHT, HORIZONS_SHOWN = 14, 2


def plot(
    outcome: ChannelForecast, settings: ForecastSettings, width: int, came: Floats | None = None
) -> list[Text]:
    """The latest samples, then the forecast between the ends of its interval, and what `came`."""
    if width < 3 * MARGIN:
        return []
    made = outcome.forecast
    shown = slice(-max(HORIZONS_SHOWN * len(made.point), 24), None)
    past, times = outcome.past[shown], np.r_[outcome.past_times[shown], made.times]
    x = np.linspace(0, 1, len(times))
    limits = [own for own in settings.limits(outcome.column.name) or () if own is not None]
    recorded = past if came is None else np.r_[past, came]
    canvas = Canvas(width, HEIGHT)
    canvas.fit(recorded, made.lower, made.upper, np.array(limits, float))
    for limit in limits:
        canvas.curve(np.array([0.0, 1.0]), np.full(2, limit), ALARM)
    for bound in made.lower, made.upper:
        canvas.curve(x[len(past) :], bound, BASELINE)
    canvas.curve(x[: len(recorded)], recorded, SIGNAL)
    canvas.curve(x[len(past) :], made.point, PREDICTION)

    rows = np.unique([0, len(past), len(times) - 1])
    wall = times + np.nan_to_num(outcome.offsets[0]) if outcome.step else times * np.nan
    names = [
        panels.moment(int(np.nan_to_num(times[row])), wall[row], outcome.dated, wall[-1] - wall[0])
        for row in rows
    ]
    keys = [("━ recorded", SIGNAL), ("━ forecast", PREDICTION)]
    keys += [(f"━ {100 * settings.coverage:g}% interval", BASELINE)]
    keys += [("━ limit", ALARM)] * bool(limits)
    name = Text(" " * (MARGIN - 1) + printable(outcome.name, 32), "bold")
    heading = Text("   ").join([name, *(Text(key, f"color({colour})") for key, colour in keys)])
    return [heading, *canvas.lines(x[rows].tolist(), names)]
