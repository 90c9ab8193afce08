"""A picture of the recent past and the forecast, with its band."""

import textwrap
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import dates, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from stream_mc._common.arrays import Floats
from stream_mc._common.files import replacing
from stream_mc._common.printing import printable
from stream_mc.config.stream import ForecastSettings
from stream_mc.jobs.series import ChannelForecast
from stream_mc.recordings.stamps import as_dates, spelled_offset
from stream_mc.report import forecast_words as words

MOST_PANELS = 8
SIGNAL, FORECAST, LIMIT, NOTE = "#1b2430", "#1f6feb", "#d1242f", "#57606a"
STYLE: Any = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "text.parse_math": False,  # a name may have dollar signs
}


def save(outcomes: Sequence[ChannelForecast], settings: ForecastSettings, path: Path) -> None:
    """Write the figure in the format that the file's ending names."""
    with rc_context(STYLE), warnings.catch_warnings(), replacing(path) as file:
        warnings.filterwarnings("ignore", "Glyph .* missing")
        draw(outcomes, settings).savefig(file, format=path.suffix[1:].lower(), dpi=120)


def draw(outcomes: Sequence[ChannelForecast], settings: ForecastSettings) -> Figure:
    shown = outcomes[:MOST_PANELS]
    figure = Figure((10, 1.4 + 2.4 * len(shown)), layout="constrained")
    for axes, outcome in zip(figure.subplots(len(shown), squeeze=False)[:, 0], shown, strict=True):
        _panel(axes, outcome, settings)
    if len(shown) < len(outcomes):
        figure.suptitle(f"The first {len(shown)} of {len(outcomes):,} channels", color=NOTE)
    keys = {
        line.get_label(): line
        for axes in figure.axes
        for line in axes.get_legend_handles_labels()[0]
    }
    figure.legend(handles=list(keys.values()), loc="outside lower center", ncols=4, frameon=False)
    return figure


def band(axes: Axes, x: Any, point: Floats, lower: Floats, upper: Floats, coverage: float) -> None:
    """A forecast within its interval."""
    axes.plot(x, point, c=FORECAST, lw=1.6, marker="o" * (len(x) < 3), label="Forecast")
    label = f"{100 * coverage:g}% interval"
    width = 8 * (len(x) == 1)
    axes.fill_between(x, lower, upper, color=FORECAST, alpha=0.18, lw=width, label=label)


def entitle(axes: Axes, title: str, note: str) -> None:
    lines = textwrap.wrap(note, 160)
    axes.annotate(
        "\n".join(lines), (0, 1), (0, 6), "axes fraction", "offset points", color=NOTE, fontsize=8
    )
    axes.set_title(title, loc="left", fontsize=10, fontweight="bold", pad=9 + 10 * len(lines))


def _panel(axes: Axes, outcome: ChannelForecast, settings: ForecastSettings) -> None:
    made, past = outcome.forecast, outcome.past
    x: Any = np.r_[outcome.past_times, made.times]
    if not np.isfinite(x).all():
        x, label = np.arange(len(x)) - len(past) + 1, "steps ahead"
    elif outcome.dated:
        x, label = as_dates(x + np.nan_to_num(outcome.offsets[0])), _zone(outcome.offsets[0])
        axes.xaxis.set_major_locator(ticks := dates.AutoDateLocator(maxticks=12))  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(ticks))  # type: ignore[no-untyped-call]
    else:
        label = "seconds" if outcome.step else "row"
        axes.ticklabel_format(axis="x", style="plain", useOffset=False)
    is_known = np.isfinite(np.r_[np.nan, past, np.nan])
    alone = np.flatnonzero(is_known[1:-1] & ~is_known[:-2] & ~is_known[2:]).tolist()
    axes.plot(x[: len(past)], past, ".-", markevery=alone, c=SIGNAL, lw=1.1, label="Recorded")
    band(axes, x[len(past) :], made.point, made.lower, made.upper, settings.coverage)
    for limit in settings.limits(outcome.column.name) or ():
        if limit is not None:
            axes.axhline(limit, c=LIMIT, lw=1, ls="--", label="Limit")
    axes.set(xlabel=label, ylabel=printable(outcome.column.unit, 20) if outcome.column.unit else "")
    axes.margins(x=0.01)
    axes.grid(axis="y", alpha=0.25)
    entitle(axes, printable(outcome.name, 80), words.verdict(outcome, settings))


def _zone(offset: float) -> str:
    if np.isnan(offset):
        return ""
    return f"UTC{spelled_offset(offset)}" if offset else "UTC"
