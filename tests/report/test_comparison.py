import numpy as np
import pytest
from matplotlib.figure import Figure

from stream_mc import BinnedMarkovForecaster, MarkovForecaster, example_ecg
from stream_mc.report import demo_figure
from stream_mc.report.comparison import Comparison

ECG = example_ecg()[:5000]


@pytest.fixture(scope="module")
def comparison():
    return Comparison.on(ECG)


def test_the_mad_is_equation_8(comparison):
    model = BinnedMarkovForecaster(ECG.min(), ECG.max(), bins=34, order=2)
    width, deviations = np.ptp(ECG) / 34, []
    for y in ECG.tolist():
        symbol = min(int((y - ECG.min()) / width), 33)
        deviations.append(abs(symbol - model.distribution() @ np.arange(34)))
        model.learn_one(y)
    assert comparison.smoothed_chain.deviation == pytest.approx(deviations[1:], abs=1e-9)
    assert comparison.unseen.sum() == model.counters["unseen"]


def test_neighbours_matter_only_where_the_context_is_unseen(comparison):
    bare, smoothed, unseen = comparison.bare_chain, comparison.smoothed_chain, comparison.unseen
    assert np.array_equal(bare.point[1:][~unseen[1:]], smoothed.point[1:][~unseen[1:]])
    assert smoothed.deviation[unseen].mean() < 0.6 * bare.deviation[unseen].mean()


def test_real_valued_predictions_are_scored_as_they_were_made(comparison):
    assert np.array_equal(comparison.last_value.error, abs(np.diff(ECG)))
    assert np.array_equal(
        comparison.last_value.deviation, abs(np.diff(comparison.bins.symbols(ECG)))
    )
    assert np.array_equal(comparison.forecaster.point, MarkovForecaster().replay(ECG).point[1:])


def test_the_figure_circles_unseen_contexts_and_ends_at_each_mad(comparison):
    demo_figure.draw(picture := Figure(layout="constrained"), comparison, 360)
    without, _, _, mad = picture.axes
    signal, _, circles = without.lines
    in_view = comparison.unseen[: len(signal.get_xdata())]
    assert np.array_equal(circles.get_xdata(), signal.get_xdata()[in_view])
    for line, run in zip(mad.lines, comparison.runs, strict=True):
        assert line.get_label() == run.name
        assert line.get_ydata()[-1] == pytest.approx(run.deviation.mean())
