"""Figures 2 to 5 of Garajayewa and Hofreiter, drawn from a comparison."""

from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from stream_mc._common.files import replacing
from stream_mc.report.comparison import Comparison, Run

SECONDS_SHOWN, SECONDS_ENLARGED = 1.7, 0.14

_SIGNAL, _LAST, _BARE, _SMOOTHED, _DEFAULT = "#1b2430", "#8993a1", "#d1242f", "#e8770e", "#1f6feb"


def save(comparison: Comparison, rate: float, path: Path) -> None:
    """Write the figure in the format that the file's ending names."""
    style = {"font.size": 9, "axes.spines.top": False, "axes.spines.right": False}
    with rc_context(style), replacing(path) as file:  # type: ignore[arg-type]
        draw(comparison, rate).savefig(file, format=path.suffix[1:].lower(), dpi=120)


def draw(comparison: Comparison, rate: float) -> Figure:
    figure = Figure((10, 5.2), layout="constrained")
    (without, enlarged), (smoothed, mad) = figure.subplots(2, 2, width_ratios=[5, 4])
    smoothed.sharey(without)
    times = np.arange(1, len(comparison.signal) + 1) / rate

    def trace(axes: Axes, part: slice, runs: list[tuple[Run, str]], marker: str = "") -> None:
        """The signal and predictions, with the first run's circled where the context is unseen."""
        t, unseen = times[part], comparison.unseen[part]
        axes.plot(t, comparison.signal[part], f"{marker}-", c=_SIGNAL, lw=1.2)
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
    runs = [(comparison.smoothed_chain, _SMOOTHED), (comparison.forecaster, _DEFAULT)]
    trace(enlarged, beat, runs, ".")
    smoothed.axvspan(times[beat][0], times[beat][-1], color=_LAST, alpha=0.15, lw=0)

    counts = np.unique(np.geomspace(rate / 2, len(times), 500).astype(int))
    for run, colour in zip(comparison.runs, (_LAST, _BARE, _SMOOTHED, _DEFAULT), strict=True):
        running = run.deviation.cumsum()[counts - 1] / counts
        mad.plot(times[counts - 1], running, c=colour, lw=1.4, label=run.name)
    mad.set(xscale="log", xlabel="seconds", ylabel="MAD (bins)", xmargin=0, ylim=(0, None))
    mad.xaxis.set_major_formatter("{x:g}")

    titles = {
        without: "Without neighbours, an unseen context is a blind guess",
        smoothed: "With them, it borrows from the contexts nearby",
        enlarged: "The shaded beat, enlarged",
        mad: "Mean absolute deviation so far",
    }
    for axes, title in titles.items():
        axes.set_title(title, loc="left", fontsize=10, fontweight="bold")
    keys = [
        Line2D([], [], c=_SIGNAL, label="ECG"),
        *mad.lines,
        Line2D([], [], c=_SIGNAL, marker="o", mfc="none", ms=5, ls="", label="Unseen context"),
    ]
    figure.legend(
        handles=keys, loc="outside lower center", ncols=len(keys), frameon=False, columnspacing=1.2
    )
    return figure
