"""Every `replay` takes the absent rows of a time index, and pandas' NA, as missing samples."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from stream_mc import (
    BinnedMarkovForecaster,
    MarkovAnomalyDetector,
    MarkovClassifier,
    MarkovForecaster,
    MarkovRegressor,
)

N = 400
Y = np.round(np.sin(np.arange(N) / 4) + np.random.default_rng(0).normal(0, 0.1, N), 1)
Y[350:360] += 9
KEPT = np.delete(np.arange(N), np.r_[1:3, 100:110, 200, 300:304])
HOURS = pd.date_range("2024-03-25", periods=N, freq="h")
MODELS = {
    "forecaster": (MarkovForecaster, "point"),
    "binned": (lambda: BinnedMarkovForecaster(-2, 2), "point"),
    "regressor": (MarkovRegressor, "point"),
    "classifier": (MarkovClassifier, "point"),
    "detector": (MarkovAnomalyDetector, "score"),
}


def blanked():
    return np.where(np.isin(np.arange(N), KEPT), Y, np.nan)


@pytest.mark.parametrize(("make", "field"), MODELS.values(), ids=MODELS)
def test_absent_rows_and_na_are_missing_samples(make, field):
    expected = getattr(make().replay(blanked()), field)
    holed = pd.Series(Y, HOURS).iloc[KEPT]
    assert_array_equal(getattr(make().replay(holed), field), expected[KEPT])
    listed = [pd.NA if np.isnan(y) else y for y in blanked()]
    for given in (listed, pd.Series(listed, dtype=object), pd.Series(listed, dtype="Float64")):
        assert_array_equal(getattr(make().replay(given), field), expected)


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2024-03-25", periods=N, freq="h", tz="Europe/Berlin"),
        pd.date_range("2024-01-01", periods=N, freq="D", tz="Europe/Berlin"),
        pd.date_range("1990-01-31", periods=N, freq="ME"),
        pd.bdate_range("2024-01-01", periods=N),
        pd.period_range("1990-01", periods=N, freq="M"),
        pd.timedelta_range(0, periods=N, freq="4ms"),
    ],
    ids=["zoned hours", "zoned days", "month ends", "weekdays", "periods", "durations"],
)
def test_the_grid_follows_the_calendar(index):
    model = BinnedMarkovForecaster(-2, 2)
    model.replay(pd.Series(Y, index).iloc[KEPT])
    assert (model.n_samples, model.counters["missing"]) == (len(KEPT), N - len(KEPT))


def test_inputs_and_horizons_keep_their_rows():
    u = np.where(np.isnan(blanked()), np.nan, np.roll(Y, -1))
    expected = MarkovForecaster().replay(blanked(), {"u": u}, quantiles=[0.1], horizon=3)
    frame = pd.DataFrame({"u": u}, HOURS).iloc[KEPT]
    run = MarkovForecaster().replay(Y[KEPT], x=frame, quantiles=[0.1], horizon=3)
    assert_array_equal(run.ahead_quantiles, expected.ahead_quantiles[KEPT])
    model = MarkovForecaster()
    with pytest.raises(ValueError, match="has 5 values"):
        model.replay(frame["u"], {"u": u[:5]})
    assert model.n_samples == 0


def test_each_key_has_its_own_gaps():
    long = pd.concat([pd.DataFrame({"y": Y, "k": "a"}, HOURS).iloc[KEPT]] * 2)
    long = long.assign(k=np.repeat(["a", "b"], len(KEPT))).sort_index(kind="stable")
    run = MarkovRegressor(key="k").replay(long["y"], long[["k"]])
    assert_array_equal(run.point[1::2], MarkovForecaster().replay(blanked()).point[KEPT])


def test_episodes_name_the_rows_that_were_given():
    run = MarkovAnomalyDetector().replay(pd.DataFrame({"a": Y, "b": -Y}, HOURS).iloc[KEPT])
    pairs = zip(run.episode_rows, run.episodes, strict=True)
    starts = [row for row, record in pairs if record.end is None]
    assert starts == list(np.flatnonzero(run.alarm))
    assert 350 in KEPT[starts]


def test_no_row_is_lost_to_repeated_or_shuffled_times():
    for index in (HOURS.repeat(2)[:N], HOURS[np.random.default_rng(0).permutation(N)]):
        model = BinnedMarkovForecaster(-2, 2)
        model.replay(pd.Series(Y, index))
        assert model.n_samples == N
