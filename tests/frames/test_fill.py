"""`stream_mc.fill`."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal, assert_series_equal

from stream_mc import fill

N = 400
Y = np.sin(np.arange(N) * np.pi / 6) + np.random.default_rng(0).normal(0, 0.05, N)
HOURS = pd.date_range("2024-01-01", periods=N, freq="h")
LOST = np.r_[1, 100:110, 250, 300:303]
KEPT = np.delete(np.arange(N), LOST)


@pytest.mark.parametrize(
    "index",
    [
        HOURS,
        pd.date_range("2024-03-26 20:00", periods=N, freq="h", tz="Europe/Berlin"),
        pd.date_range("2023-12-20", periods=N, tz="Europe/Berlin"),
        pd.date_range("1990-01-31", periods=N, freq="ME"),
        pd.bdate_range("2024-01-01", periods=N),
        pd.period_range("1990-01", periods=N, freq="M"),
        pd.timedelta_range(0, periods=N, freq="4ms"),
    ],
    ids=["naive", "zoned hours", "zoned days", "month ends", "weekdays", "periods", "durations"],
)
def test_absent_rows_come_back_on_their_calendar(index):
    series = pd.Series(Y, index.rename("when"), name="y")
    whole = fill(series.iloc[KEPT])
    assert_series_equal(whole, series, atol=0.3, check_freq=False)
    assert_array_equal(whole.iloc[KEPT], Y[KEPT])


def test_it_beats_a_line_on_a_rhythm_and_matches_it_on_a_walk(ecg):
    def error(y, gap):
        holed = pd.Series(y).mask(np.arange(len(y)) % 701 >= 701 - gap)
        return abs(fill(holed) - y).sum() / abs(holed.interpolate() - y).sum()

    assert error(ecg[:14_000], 72) < 0.8
    assert error(np.random.default_rng(0).normal(size=14_000).cumsum(), 30) < 1.1


def test_a_slow_signal_meets_both_ends():
    y = np.linspace(0, 1, N) ** 2
    assert_allclose(fill(pd.Series(y).mask(pd.RangeIndex(N).isin(range(200, 240)))), y, atol=0.003)


@given(st.lists(st.none() | st.floats(-1e9, 1e9), min_size=1, max_size=40))
def test_samples_are_untouched_and_the_rest_is_filled(values):
    series = pd.Series(values, dtype=float)
    whole = fill(series)
    assert_array_equal(whole[series.notna()], series.dropna())
    assert np.isfinite(whole).all() == series.notna().any()
    assert (whole < 0).any() == (series < 0).any()


def test_columns_keep_their_types_and_are_marked():
    frame = pd.DataFrame(
        {
            "single": Y.astype(np.float32),
            "count": (100 * Y).astype(int) + 2**60 * (np.arange(N) == N - 1),
            "nullable": pd.array(Y, "Float64"),
            "site": "north",
            "note": np.arange(N).astype(str),
        },
        HOURS,
    )
    frame.loc[HOURS[5], "nullable"] = pd.NA
    whole = fill(frame.iloc[KEPT], mark=True)
    assert_frame_equal(whole.iloc[KEPT, [0, 1, 3, 4]], frame.iloc[KEPT, [0, 1, 3, 4]])
    assert (whole.nullable.dtype, set(whole.site)) == ("Float64", {"north"})
    assert list(np.flatnonzero(whole.note.isna())) == list(LOST)
    assert list(np.flatnonzero(whole.single_filled)) == list(LOST)
    assert list(np.flatnonzero(whole.nullable_filled)) == sorted([5, *LOST])


def test_labels_are_filled():
    states = pd.Series(list("abcd") * (N // 4), HOURS, "category")
    assert_series_equal(fill(states.iloc[KEPT])[2:], states[2:], check_freq=False)


def test_long_frames_keep_their_order_here_and_on_dask():
    alone = fill(pd.Series(Y, HOURS).iloc[KEPT]).to_numpy()
    long = pd.concat(pd.DataFrame({"t": HOURS, "k": k, "y": Y}).iloc[KEPT] for k in (2, 1))
    whole = fill(long, key="k")
    assert (list(whole.k), list(whole.y)) == ([2] * N + [1] * N, [*alone, *alone])
    mixed = fill(long.sort_values("t", kind="stable"), key="k")
    assert (list(mixed.k), list(mixed.y)) == ([2, 1] * N, list(alone.repeat(2)))
    assert_frame_equal(fill(long.set_index(["k", "t"])), whole.set_index(["k", "t"]))

    parts = dd.from_pandas(long.reset_index(drop=True), npartitions=3).shuffle("k")
    job = parts.map_partitions(lambda own: fill(own, key="k") if len(own) else own, meta=long[:0])
    spread = job.compute().sort_values(["k", "t"], ascending=[False, True], ignore_index=True)
    assert_frame_equal(spread, whole)


def test_long_gaps_can_be_left():
    holed = pd.Series(Y, HOURS).iloc[KEPT]
    assert list(HOURS.difference(fill(holed, max_gap="3h").index)) == list(HOURS[100:110])
    left = fill(holed.asfreq("h"), max_gap=2).isna()
    assert list(np.flatnonzero(left)) == [*range(100, 110), 300, 301, 302]
    parted = pd.concat([holed, holed[:5].set_axis(HOURS[:5] + pd.DateOffset(years=75))])
    with pytest.raises(ValueError, match=r"the gap after 2024-01-17 15:00:00 is .* max_gap="):
        fill(parted)
    assert len(fill(parted, max_gap="1d")) == N + 5
    with pytest.raises(ValueError, match="is 10,001 samples long"):
        fill(pd.Series([1, *[np.nan] * 10_001, 2]))


def test_jittered_and_repeated_rows_are_kept_as_they_are():
    times = HOURS + pd.to_timedelta(np.random.default_rng(0).integers(-200, 200, N), "s")
    holed = pd.Series(Y, times).iloc[np.sort(np.r_[KEPT, 50])]
    whole = fill(holed, mark=True)
    assert_series_equal(whole.value[~whole.filled], holed, check_names=False)
    assert list(whole.index[whole.filled].round("h")) == list(HOURS[LOST])


@pytest.mark.parametrize("phase", [0, 0.3, 0.5])
def test_a_clock_that_starts_over_keeps_its_rows_apart(phase):
    boots = [pd.Series(Y, np.arange(N) + 0.0), pd.Series(5 + Y[:120], np.arange(120) + phase)]
    holed = [boots[0].iloc[KEPT], boots[1].drop(boots[1].index[60:63])]
    assert_series_equal(fill(pd.concat(holed)), pd.concat(boots), atol=0.3)


def test_the_hour_that_daylight_saving_repeats_stays_in_its_place():
    times = pd.date_range("2024-10-24", periods=N, freq="30min", tz="Europe/Berlin")
    series = pd.Series(Y, times.tz_localize(None))
    assert_series_equal(fill(series.iloc[KEPT]), series, atol=0.3)
    assert len(fill(series, resample="1d")) == 8  # the ninth day is unfinished


@pytest.mark.parametrize(
    "order",
    [
        np.random.default_rng(0).permutation(N),
        np.r_[200:N, :200],
        np.random.default_rng(0).integers(2, size=N).argsort(kind="stable"),
        np.r_[:50, 55:N, 50:55],
        np.arange(N)[::-1],
    ],
    ids=["shuffled", "swapped halves", "split at random", "backfilled", "newest first"],
)
def test_rows_that_are_only_out_of_order_are_sorted(order):
    series = pd.Series(Y, HOURS)
    assert_series_equal(fill(series.iloc[order]), series, check_freq=False)


def test_a_fill_keeps_to_a_ceiling():
    y = np.minimum(Y + 0.3 * np.sin(np.arange(N) / 7), 0.7)
    assert fill(pd.Series(y).mask(np.arange(N) % 31 > 22)).max() == 0.7


def test_a_filled_meter_never_falls():
    meter = pd.Series(1000 + np.maximum(Y, 0).cumsum() ** 1.1).mask(np.arange(N) % 53 > 39)
    assert fill(meter).diff().min() >= 0


@pytest.mark.parametrize("end", [199, 230])
def test_a_wild_sample_at_its_end_does_not_bend_a_gap(end):
    y = pd.Series(Y).mask(pd.RangeIndex(N).isin(range(200, 230)))
    y[end] = -9999
    whole = fill(y)
    assert whole[end] == -9999
    assert abs(whole - Y)[200:230].max() < 0.25
