"""The demo's picture: a forecast, above figures 2 to 5 of Garajayewa and Hofreiter."""

from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase
from matplotlib.lines import Line2D

from stream_mc._common.arrays import Floats
from stream_mc._common.files import replacing
from stream_mc.config.stream import ForecastSettings
from stream_mc.jobs.series import ChannelForecast
from stream_mc.report.comparison import Comparison, Contender
from stream_mc.report.forecast_figure import FORECAST, SIGNAL, STYLE, band, entitle
from stream_mc.report.forecast_words import trust

SECONDS_SHOWN, SECONDS_ENLARGED = 1.7, 0.14

_LAST, _BARE, _SMOOTHED = "#8993a1", "#d1242f", "#e8770e"


def save(
    comparison: Comparison, beat: tuple[ChannelForecast, Floats], rate: float, path: Path
) -> None:
    """Write the figure in the format that the file's ending names."""
    with rc_context(STYLE), replacing(path) as file:
        figure = Figure((10, 7.6), layout="constrained")
        above, below = figure.subfigures(2, squeeze=False, height_ratios=[2.9, 4.7]).flat
        draw_beat(above.subplots(), *beat)
        draw(below, comparison, rate)
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=120)


def draw_beat(axes: Axes, outcome: ChannelForecast, came: Floats) -> None:
    made, settings = outcome.forecast, ForecastSettings()
    axes.plot(outcome.past_times, outcome.past, c=SIGNAL, lw=1.2, label="ECG so far")
    axes.plot(made.times, came, c=_LAST, lw=1.2, label="What came")
    band(axes, made.times, made.point, made.lower, made.upper, settings.coverage)
    axes.axvline(made.times[0], c=_LAST, lw=0.8, ls=":")
    axes.set(xlabel="seconds", ylabel="mV", xmargin=0.01)
    axes.legend(loc="upper left", ncols=4, frameon=False)
    title = f"A forecast through the next beat, {len(came)} samples ahead"
    entitle(axes, title, f"One of the better examples. {trust(outcome, settings)}")


def draw(figure: FigureBase, comparison: Comparison, rate: float) -> None:
    (without, enlarged), (smoothed, mad) = figure.subplots(2, 2, width_ratios=[5, 4])
    smoothed.sharey(without)
    times = np.arange(1, len(comparison.signal) + 1) / rate

    def trace(axes: Axes, part: slice, runs: list[tuple[Contender, str]], marker: str = "") -> None:
        """The signal and predictions, with the first run's circled where the context is unseen."""
        t, unseen = times[part], comparison.unseen[part]
        axes.plot(t, comparison.signal[part], f"{marker}-", c=SIGNAL, lw=1.2)
        for run, colour in runs:
            axes.plot(t, run.point[part], c=colour, lw=1.1)
        circled = t[unseen], runs[0][0].point[part][unseen]
        axes.plot(*circled, "o", c=runs[0][1], mfc="none", ms=5, mew=0.9)
        axes.set(xlabel="seconds", ylabel="mV", xmargin=0.01)

    start = slice(round(SECONDS_SHOWN * rate))
    trace(without, start, [(comparison.bare_chain, _BARE)])
    trace(smoothed, start, [(comparison.smoothed_chain, _SMOOTHED)])

    half, reach = start.stop // 2, round(SECONDS_ENLARGED * rate / 2)
    peak = half + int(comparison.signal[half : start.stop].argmax())
    beat = slice(peak - reach, peak + reach)
    runs = [(comparison.smoothed_chain, _SMOOTHED), (comparison.forecaster, FORECAST)]
    trace(enlarged, beat, runs, ".")
    smoothed.axvspan(times[beat][0], times[beat][-1], color=_LAST, alpha=0.15, lw=0)

    counts = np.unique(np.geomspace(rate / 2, len(times), 500).astype(int))
    for run, colour in zip(comparison.runs, (_LAST, _BARE, _SMOOTHED, FORECAST), strict=True):
        running = run.deviation.cumsum()[counts - 1] / counts
        mad.plot(times[counts - 1], running, c=colour, lw=1.4, label=run.name)
    mad.set(xscale="log", xlabel="seconds", ylabel="MAD (bins)", xmargin=0, ylim=(0, None))
    mad.xaxis.set_major_formatter("{x:g}")

    titles = {
        without: "One step ahead, an unseen context is a blind guess",
        smoothed: "With neighbours, it borrows from the contexts nearby",
        enlarged: "The shaded beat, enlarged",
        mad: "Mean absolute deviation so far",
    }
    for axes, title in titles.items():
        axes.set_title(title, loc="left", fontsize=10, fontweight="bold")
    keys = [
        Line2D([], [], c=SIGNAL, label="ECG"),
        *mad.lines,
        Line2D([], [], c=SIGNAL, marker="o", mfc="none", ms=5, ls="", label="Unseen context"),
    ]
    figure.legend(
        handles=keys, loc="outside lower center", ncols=len(keys), frameon=False, columnspacing=1.2
    )
