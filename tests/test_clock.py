"""The clock's rules, through a stream whose model only takes notes."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_mc._common.durations import seconds
from stream_mc.clock import LATE, Clock
from stream_mc.estimators.base import StreamForecaster
from stream_mc.stream import Batch, Results, Stream
from stream_mc.stream.learner import Learner
from tests.twins import clock as twin

DAY = 86_400


class Notes(StreamForecaster):
    """A model that lists each sample with its position, counting what it skipped."""

    def __init__(self, period=None):
        self.period, self.position, self.samples = period, 0, {}

    counters = property(lambda self: {"samples": len(self.samples)})
    learn_one = nbytes = snapshot = _from_snapshot = None

    def past(self):
        y = np.full(min(self.position, 10**5), np.nan)
        for value, position in self.samples.items():
            if self.position - position <= len(y):
                y[position - self.position] = value
        return y, {}

    def _skip(self, n):
        self.position += n

    def replay_into(self, y, x, levels, point, bounds, chance):
        for value in y:
            if np.isfinite(value):
                self.samples[value] = self.position
            self.position += 1
        chance[:] = 1

    def forecast_into(self, xs, levels, point, bounds):
        point[:] = 0


def noted(step=None, period=None, cycle=None):
    step, cycle = (length and seconds(length) for length in (step, cycle))
    period = round(cycle / step) if cycle and step else period
    return Stream([Learner(Notes(period))], Clock(step, period, cycle))


def feed(stream, times, offsets=None, values=None):
    """By default, each sample's value is its row."""
    values = np.arange(len(times)) if values is None else values
    batch = Batch(np.array([values], float), np.array(times, float), offsets)
    stream.advance(work := Results(batch, (0.05, 0.95), 1, False), 0, len(times))
    return work


def positions(times, **settings):
    """Of each row in the model, or None if it was not learned."""
    feed(stream := noted(**settings), times)
    return [stream.model.samples.get(row) for row in range(len(times))]


def unix(dates):
    return dates.as_unit("s").asi8


@pytest.mark.parametrize(
    ("duration", "length"),
    [("1d", DAY), (" 2 Hours ", 7200), ("20ms", 0.02), ("1e-3", 0.001), (5, 5), ("4hz", 0.25)],
)
def test_durations(duration, length):
    assert seconds(duration) == pytest.approx(length)


@pytest.mark.parametrize("duration", ["", "d", "0s", "-1", "3 moons", "0Hz", "1e999", np.nan])
def test_bad_durations(duration):
    with pytest.raises(ValueError, match="is not a duration"):
        seconds(duration)


def test_gaps_repeats_and_late_samples():
    work = feed(stream := noted(step=5), [100, 105, 120, 120, 101, 125])
    assert work.gaps[0].tolist() == [0, 0, 2, LATE, LATE, 0]
    assert work.places.tolist() == [0, 1, 4, 4, LATE, 5]
    assert stream.clock.counters == {"missed": 2, "late": 2, "irregular": 0, "corrections": 0}
    assert stream.clock.times([2, 6, 7]).tolist() == [110, 130, 135]


@pytest.mark.parametrize("settings", [{"step": 60}, {}, {"period": 24}])
def test_jitter_loses_no_sample_and_makes_no_gap(settings):
    times = 60 * (np.arange(5000) + np.random.default_rng(0).uniform(-0.3, 0.3, 5000))
    assert positions(times, **settings) == list(range(5000))


@pytest.mark.parametrize("jitter", [0, 0.01, 0.1])
@pytest.mark.parametrize("step", [1 / 360, 0.1, 1, 7, 300, DAY, 28 * DAY])
def test_a_steady_step_is_found_and_absent_rows_are_missing_samples(step, jitter):
    rng = np.random.default_rng(1)
    kept = np.flatnonzero((rng.random(1000) > 0.05) | (np.arange(1000) < 40))
    feed(stream := noted(), 1.7e9 + step * (kept + rng.uniform(-jitter, jitter, len(kept))))
    assert stream.clock.step == pytest.approx(step, rel=jitter / 4 + 1e-9)
    assert list(stream.model.samples.values()) == kept.tolist()


@pytest.mark.parametrize("period", [None, 24])
@pytest.mark.parametrize("seed", range(5))
def test_irregular_times_cost_no_sample(seed, period):
    rng = np.random.default_rng(seed)
    for waits in (rng.exponential(60, 2000), rng.uniform(30, 90, 2000), rng.random(2000) < 0.1):
        assert None not in positions(waits.cumsum(), period=period)


@given(st.lists(st.sampled_from([10, 10, 10, 0, 1, 7, 13, 18, 22, 31]), min_size=1, max_size=60))
def test_a_given_step_places_samples_as_its_twin_does(waits):
    times = np.cumsum(waits) + 1e-3 * np.sqrt(np.cumsum(waits))  # so that none lies half way
    assert feed(noted(step=10), times).gaps[0].tolist() == twin.gaps(times.tolist(), 10)


def test_a_slow_sender_stays_in_phase():
    assert positions(np.arange(1000) * 1.01, step=1)[-1] == pytest.approx(999 * 1.01, abs=1)


@pytest.mark.parametrize("settings", [{"step": 1}, {}, {"period": 24}])
@pytest.mark.parametrize("wrong", [[57], [900], [1e12, 5e3], [-(2**63)], [0], [-1e9, 7], [np.inf]])
def test_wrong_times_cost_only_their_own_samples(wrong, settings):
    found = positions([*range(50), *wrong, *range(50 + len(wrong), 100)], **settings)
    assert found[:50] == list(range(50))
    assert found[50 + len(wrong) :] == list(range(50 + len(wrong), 100))


@pytest.mark.parametrize("between", range(1, 6))
@pytest.mark.parametrize("settings", [{}, {"step": 60}])
def test_a_wrong_time_soon_after_a_gap_is_undone(between, settings):
    true = np.r_[:10, 15:30]
    times = 60.0 * true
    times[wrong := 10 + between] = 300_000
    expected = [None if row == wrong else place for row, place in enumerate(true)]
    if between == 1:  # two jumps in a row are undone together
        expected[10] = None
    assert positions(times, **settings) == expected

    stream = noted(**settings)
    for row, time in enumerate(times):
        feed(stream, [time], values=[row])
    assert [stream.model.samples.get(row) for row in range(len(times))] == expected


@pytest.mark.parametrize("settings", [{"step": 10}, {}, {"period": 24}])
@pytest.mark.parametrize("first", [-(2**63), 3, 1e15])
def test_a_wrong_first_time_is_got_over(first, settings):
    times = [first, *(1.7e9 + 10 * np.arange(60))]
    feed(stream := noted(**settings), times)
    assert stream.model.n_samples >= 58
    assert stream.clock.upcoming(2).tolist() == [times[-1] + 10, times[-1] + 20]


@pytest.mark.parametrize("settings", [{"step": 1}, {}])
def test_an_outage_is_a_gap(settings):
    times = [*range(50), *range(5000, 5050)]
    assert positions(times, **settings) == times


def test_a_clock_that_starts_over_costs_three_samples_and_keeps_the_phase():
    times = [*range(500), *range(100)]
    found = positions(times, step=1, period=24)
    assert found[500:504].count(None) == found.count(None) == 3
    assert all(at % 24 == time % 24 for at, time in zip(found[503:], times[503:], strict=True))


def test_a_clock_that_is_reset_and_then_put_right_leaves_no_long_gap():
    times = [*range(10**9, 10**9 + 50), *range(20), *range(10**9 + 70, 10**9 + 99)]
    found = positions(times, step=1, period=24)
    assert found[-1] % 24 == 98 % 24
    assert found[-1] < 200


def test_samples_that_are_sent_again_are_not_learned_again():
    times = [*range(300), *range(100, 400)]
    work = feed(stream := noted(step=1), times, values=times)
    assert (work.gaps == LATE).sum() == 200
    assert stream.model.samples == {time: time for time in range(400)}


@pytest.mark.parametrize(("before", "after"), [(600, 60), (60, 600), (60, 45)])
def test_an_inferred_step_and_its_period_follow_the_times(before, after):
    work = feed(stream := noted(cycle="1d"), np.repeat([before, after], 500).cumsum())
    assert (stream.clock.step, stream.model.period) == (after, DAY // after)
    assert (work.gaps == LATE).sum() <= 12


def test_a_short_burst_keeps_the_model():
    feed(stream := noted(cycle="1d"), np.repeat([600, 60, 600], [500, 100, 500]).cumsum())
    assert stream.model.period == 144
    assert stream.model.n_samples > 1080


@pytest.mark.parametrize("settings", [{"step": 60}, {}])
def test_a_blank_row_before_each_sample_costs_none(settings):
    times = np.add.outer(60 * np.arange(100), [-1, 0]).ravel()
    feed(stream := noted(**settings), times, values=np.where(times % 60, np.nan, times))
    assert stream.model.n_samples == 100
    assert set(np.diff(list(stream.model.samples.values()))[6:]) == {1}


@pytest.mark.parametrize("given", [False, True])
@pytest.mark.parametrize(
    ("frequency", "step"),
    [("MS", "1mo"), ("ME", "1mo"), ("QS", "3mo"), ("QE", "3mo"), ("YS", "1y"), ("YE", "1y")],
)
def test_months_and_years_follow_the_calendar(frequency, step, given):
    times = unix(pd.date_range("1895-01-01 06:00", periods=150, freq=frequency))
    stream = noted(step if given else None)
    feed(stream, times[:12])
    for row in (*range(12, 60), *range(62, 140)):
        feed(stream, times[row : row + 1], values=[row])
        assert stream.model.samples[row] == row
        assert stream.clock.times(range(row - 3, row + 9)).tolist() == list(
            times[row - 3 : row + 9]
        )


@pytest.mark.parametrize("step", [None, "1d"])
def test_weekends_without_samples_are_no_gaps(step):
    times = unix(pd.bdate_range("2022-01-05", periods=110))
    feed(stream := noted(step, cycle="1w"), np.delete(times[:100], 50))
    assert stream.model.period == 5
    assert list(stream.model.samples.values()) == [*range(50), *range(51, 100)]
    assert stream.clock.upcoming(10).tolist() == times[100:].tolist()


def test_a_period_of_seven_samples_counts_its_weekends():
    times = unix(pd.bdate_range("2022-01-05", periods=100))
    assert positions(times, step="1d", period=7) == ((times - times[0]) // DAY).tolist()


@pytest.mark.parametrize(("frequency", "period"), [("15min", "1d"), ("h", "1w"), ("D", "1w")])
def test_a_period_follows_the_wall_clock_through_daylight_saving(frequency, period):
    dates = pd.date_range("2023-03-01", "2023-11-20", freq=frequency, tz="Europe/Berlin")
    wall = unix(dates.tz_localize(None))
    work = feed(stream := noted(cycle=period), unix(dates), wall - unix(dates) + 0.0)
    assert not work.gaps.any()
    phases = (wall - wall[0]) / stream.clock.step % stream.model.period
    assert (np.array(list(stream.model.samples.values())) % stream.model.period == phases).all()
    assert stream.clock.upcoming(1)[0] == unix(dates)[-1] + stream.clock.step


WAITS = st.sampled_from([1.0] * 30 + [0.9, 0.1, 0, 3, -2, 40, -40, 1e5, -1e5]) | st.floats()


@given(
    st.lists(st.tuples(WAITS, st.booleans(), st.integers(0, 5)), min_size=30, max_size=90),
    st.sampled_from([{}, {"step": 1, "period": 4}, {"cycle": "8s"}, {"step": "1mo"}]),
)
def test_rows_are_placed_alike_one_by_one_and_at_once(rows, settings):
    times, now = [], 0.0
    for wait, lasts, _ in rows:
        times.append(now + wait)
        now += wait if lasts and abs(wait) < 1e6 else 1
    values = [row if kind else np.nan for row, (*_, kind) in enumerate(rows)]
    at_once, singly = noted(**settings), noted(**settings)
    gaps = [feed(singly, [t], values=[y]).gaps[0, 0] for t, y in zip(times, values, strict=True)]
    assert feed(at_once, times, values=values).gaps[0].tolist() == gaps
    assert at_once.model.samples == singly.model.samples
    assert at_once.clock.state.item()[:12] == singly.clock.state.item()[:12]
    np.testing.assert_array_equal(at_once.clock.upcoming(2), singly.clock.upcoming(2))
