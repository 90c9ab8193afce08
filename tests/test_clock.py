import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_mc._common.durations import seconds
from stream_mc.stream.clock import LATE, STRAYS_BEFORE_RESET, Clock


def place(clock, times):
    return clock.place(np.array(times, float))


@pytest.mark.parametrize(
    ("duration", "length"),
    [("1d", 86_400), (" 2 Hours ", 7200), ("20ms", 0.02), ("1e-3", 0.001), (5, 5), ("4hz", 0.25)],
)
def test_durations(duration, length):
    assert seconds(duration) == pytest.approx(length)


@pytest.mark.parametrize("duration", ["", "d", "0s", "-1", "3 months", "0Hz", "1e999", np.nan])
def test_bad_durations(duration):
    with pytest.raises(ValueError, match="is not a duration"):
        seconds(duration)


def test_gaps_repeats_and_late_samples():
    clock = Clock(step=5)
    assert place(clock, [100, 105, 120, 120, 110, 125]) == [(2, 2), (3, LATE), (4, LATE)]
    assert (clock.missed, clock.late) == (2, 2)
    assert clock.upcoming(2).tolist() == [130, 135]


def test_jitter_loses_no_sample():
    times = np.arange(5000) + np.random.default_rng(0).uniform(-0.35, 0.35, 5000)
    assert place(Clock(step=1), times) == []


def test_a_slow_sender_stays_in_phase():
    clock = Clock(step=1)
    breaks = place(clock, np.arange(1000) * 1.01)
    assert {gap for _, gap in breaks} == {1}
    assert abs(clock.tick - 999 * 1.01) < 1


def test_one_wild_time_does_not_make_the_rest_late():
    clock = Clock(step=1, period=24)
    breaks = place(clock, [0, 1, 1e12, *range(3, 100)])
    assert clock.late == STRAYS_BEFORE_RESET - 1
    steps_taken = 100 - clock.late + sum(gap for _, gap in breaks if gap != LATE)
    assert steps_taken % 24 == 100 % 24


def test_without_a_step_samples_are_taken_as_they_come():
    clock = Clock()
    assert place(clock, [0, 1, 1, 2, 3, 30, 29]) == []
    assert clock.irregular == 3
    assert Clock().upcoming(1) is None


@given(st.lists(st.floats() | st.integers(0, 30)), st.integers(0, 9), st.sampled_from([None, 1.0]))
def test_chunking_changes_nothing(times, cut, step):
    whole, pieces = Clock(step), Clock(step)
    breaks = place(pieces, times[:cut])
    breaks += [(cut + position, gap) for position, gap in place(pieces, times[cut:])]
    assert breaks == place(whole, times)
    assert pieces == whole


@given(
    st.sampled_from([None, 1.0]),
    st.lists(st.sampled_from([1.0] * 60 + [0.9, 1.1, 0.0, 3.0, -2.0]), min_size=40, max_size=90),
)
def test_a_long_block_is_placed_as_its_samples_would_be(step, waits):
    at_once, singly, times = Clock(step, origin=0.0), Clock(step, origin=0.0), np.cumsum(waits)
    breaks = [(i, gap) for i, time in enumerate(times) for _, gap in singly.place(time[None])]
    assert at_once.place(times) == breaks
    assert at_once == singly
