"""What the page holds. `test_page.py` checks what a browser makes of it."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from stream_mc import example_ecg
from stream_mc.config import Config
from stream_mc.report import html
from stream_mc.report.html import Report
from stream_mc.stream import Stream
from stream_mc.stream.tally import Tally
from tests.report.made_up import channels, labels, numbers, page, part, raise_alarms, reported


def only(report):
    (channel,) = channels(page(report))
    return channel, channel["detail"]


@pytest.fixture
def small(monkeypatch):
    """A report that has to thin a short signal as the real one does a long one."""
    monkeypatch.setattr(html, "ROWS", 2000)


def test_a_short_recording_is_held_whole():
    values, made = numbers(500)
    channel, detail = only(reported(values, made, rate=250, unit="mV"))
    assert (channel["samples"], channel["unit"], detail["axis"]) == (500, "mV", "elapsed")
    assert detail["x"] == pytest.approx(np.arange(500) / 250)
    for name, column in [("value", values), ("point", made.point), ("upper", made.upper)]:
        assert detail[name] == pytest.approx(column, abs=1e-4)


def test_the_figures_are_those_of_the_summary():
    values, made = numbers(3000)
    values[[0, 50, 51]] = np.nan, np.inf, np.nan
    made.late[[70, 900]] = True
    tally = Tally()
    tally.add(values, made)
    channel, detail = only(reported(values, made))
    assert (channel["missing"], channel["late"], channel["alarms"]) == (3, 2, None)
    assert (channel["error"], channel["coverage"]) == (tally.error, tally.coverage)
    trend = {name: sum(sums) for name, sums in detail["trend"].items()}
    assert trend["scored"] == tally.scored
    assert trend["error"] == pytest.approx(tally.total_error)
    assert trend["baseline"] == pytest.approx(tally.total_baseline_error)
    sides = np.sum([group["counts"] for group in detail["widths"]], axis=0).tolist()
    assert sides == [trend["below"], tally.covered, trend["above"]]


def test_calibration_tells_narrow_intervals_from_wide_ones():
    values, made = numbers(4000)
    made.lower[::2], made.upper[::2] = made.point[::2], made.point[::2] + 0.01
    narrow, wide = only(reported(values, made))[1]["widths"]
    assert 0.01 < narrow["under"] < 0.015
    assert np.divide(narrow["counts"], 2000) == pytest.approx([0.5, 0.04, 0.46], abs=0.03)
    assert np.divide(wide["counts"], 2000) == pytest.approx([0.05, 0.9, 0.05], abs=0.02)


def test_thinning_keeps_peaks_gaps_and_every_sample_around_an_event(small):
    values, made = numbers(60_000)
    values[[12_345, 43_210]] = 9, -9
    values[30_000:31_000] = np.nan
    for column in (made.point, made.lower, made.upper):
        column[2001] += 50  # just past the end of a batch
    raise_alarms(made, [30_500, 50_000])
    _, detail = only(reported(values, made))
    held = dict(zip(detail["sample"], detail["value"], strict=True))
    assert len(held) < 3000
    assert (held[12_345], held[43_210], held[30_500]) == (9, -9, None)
    assert detail["surprises"][0]["row"] == 2001
    assert [episode["x"] for episode in detail["episodes"]] == [30_500, 50_000]
    assert {0, 59_999, *range(1981, 2022), *range(49_980, 50_021)} <= held.keys()


def test_every_listed_alarm_has_its_own_sample_and_the_strongest_are_listed(small):
    values, made = numbers(60_000)
    raise_alarms(made, slice(1000, None, 500))
    made.changes = [
        own._replace(episode=replace(own.episode, peak_score=own.episode.start % 7000 / 7000))
        for own in made.changes
    ]
    channel, detail = only(reported(values, made))
    listed = [episode["row"] for episode in detail["episodes"]]
    assert (channel["alarms"], len(listed)) == (118, 31)
    assert min(row % 7000 for row in listed) == 5000
    assert {row + k for row in listed for k in (-1, 0, 1)} <= set(detail["sample"])


def test_a_number_inside_its_interval_is_no_surprise():
    values, made = numbers(1000)
    made.lower, made.upper = made.point - 0.5, made.point + 9
    values[[200, 400]] = made.point[[200, 400]] + [8, -1]
    (surprise,) = only(reported(values, made))[1]["surprises"]
    assert (surprise["row"], surprise["surprise"]) == (400, pytest.approx(2))


def test_a_new_label_is_the_greatest_surprise_and_a_right_prediction_is_none():
    values, made = labels(["a"] * 300 + ["b"] + ["a"] * 300 + ["new"], ["a"] * 602)
    made.surprise[[100, 601]] = 9, np.nan
    surprises = only(reported(values, made))[1]["surprises"]
    assert [(own["value"], own["surprise"]) for own in surprises] == [("new", None), ("b", 3)]


def test_a_wild_sample_is_the_most_surprising_though_its_bits_are_not():
    values, made = numbers(2000)
    values[[500, 1500]] += 5, -50
    made.lower[1] = made.upper[1] = made.point[1]  # as a model's first interval may be
    first, second, *_ = only(reported(values, made))[1]["surprises"]
    assert (first["row"], second["row"]) == (1500, 500)
    assert first["surprise"] == pytest.approx(50 / 0.1645, rel=0.01)


def test_the_size_of_the_blocks_does_not_matter(small):
    values, made = numbers(7000)
    raise_alarms(made, [10, 4000])
    report = Report()
    for rows in np.split(np.arange(7000), [0, 1, 2, 2, 1999, 2020, 2021, 6500]):
        report.add("signal", values[rows], part(made, rows))
    assert only(report)[1] == only(reported(values, made))[1]


def test_memory_does_not_grow_with_the_recording(small):
    values, made = numbers(10_000)
    raise_alarms(made, slice(None, None, 100))
    report, sizes = Report(), []
    for _ in range(40):
        report.add("signal", values, made)
        sizes.append(len(pickle.dumps(report._digests)))
    assert max(sizes[20:]) < 1.2 * max(sizes[:10])


def test_twelve_full_channels_of_noise_stay_under_ten_megabytes():
    report, rng = Report(), np.random.default_rng(0)
    values, made = numbers(html.ROWS // 24)
    made.lower, made.upper = rng.normal(0, 1e4, (2, len(values)))
    raise_alarms(made, slice(None, None, 10))
    for lead in range(12):
        report.describe(f"lead {lead}", rate=360)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda lead: report.add(f"lead {lead}", values, made), range(12)))
    written = page(report)
    assert 5e6 < len(written) < 1e7
    for channel in channels(written):
        assert channel["samples"] == len(values)
        assert channel["detail"]["thinning"] > 1
        assert max(channel["detail"]["value"]) == pytest.approx(values.max(), abs=1e-3)


def test_half_an_hour_of_two_leads_is_held_whole():
    ecg = example_ecg()
    made = Stream.from_config(Config()).process(ecg, quantiles=(0.05, 0.95))
    rows = np.arange(650_000) % len(ecg)  # which is too long a way back for gzip to see
    report = Report()
    for lead in ("MLII", "V1"):
        report.describe(lead, rate=360)
    for lead in ("MLII", "V1"):
        report.add(lead, ecg[rows], part(made, rows))
    written = page(report)
    assert len(written) < 1e7
    for channel in channels(written):
        assert np.allclose(channel["detail"]["value"], ecg[rows], rtol=0, atol=1e-9)


def test_too_many_channels_are_refused():
    report = Report()
    for channel in range(html.MAX_CHANNELS):
        report.describe(str(channel))
    with pytest.raises(ValueError, match="at most 1,000 channels"):
        report.describe("one more")


@pytest.mark.parametrize(
    ("times", "axis", "x"),
    [
        ([0, 0, 10, 10, 20, 20], "date", [0, 5, 10, 15, 20, 25]),
        ([np.nan, 10, np.nan, 30, 40, 900], "date", [0, 10, 20, 30, 40, 900]),
        ([50, 60, 70, 0, 10, 20], "sample", range(6)),
        ([7] * 6, "sample", range(6)),
        ([np.nan] * 6, "sample", range(6)),
    ],
)
def test_the_axis_always_runs_forward(times, axis, x):
    _, detail = only(reported(*numbers(6), np.array(times, float), dated=True))
    assert (detail["axis"], detail["x"]) == (axis, list(x))


@pytest.mark.parametrize(("offset", "scale"), [(1e9, 1), (0, 1e-30), (0, 1e30)])
def test_rounding_keeps_the_shape_in_any_unit(offset, scale):
    values, made = numbers(300)
    made.point = offset + scale * made.point
    _, detail = only(reported(offset + scale * values, made))
    assert (np.array(detail["value"]) - offset) / scale == pytest.approx(values, abs=1e-3)


def test_labels_are_counted_and_named():
    channel, detail = only(
        reported(*labels(["b", "b", None, "a", "b", "a"], [None, "b", "b", "b", "b", "a"]))
    )
    assert (channel["error"], channel["baseline"], channel["missing"]) == (0.25, 0.75, 1)
    assert (detail["labels"], detail["value"]) == (["a", "b"], [1, 1, None, 0, 1, 0])
    assert detail["counts"] == [[2, 2], [1, 3], [1, 2]]
    assert [(m["value"], m["point"]) for m in detail["surprises"]] == [("a", "b")]


def test_rare_labels_share_a_line_and_are_still_told_apart():
    channel, detail = only(reported(*labels(range(3000), range(1, 3001))))
    assert (len(detail["labels"]), detail["labels"][-1]) == (25, "(other labels)")
    assert channel["error"] == 1
    assert detail["counts"][2] == [0] * 25
