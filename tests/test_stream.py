from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from stream_mc import MarkovForecaster, load
from stream_mc.config import read_config
from stream_mc.stream import Batch, Engine, Predictions, Stream
from stream_mc.stream.loading import load_contents, save_streams
from stream_mc.stream.tally import Tally

INTERVAL = (0.05, 0.95)


def stream(**flags):
    return Stream.from_config(read_config(flags={k.replace("_", "."): v for k, v in flags.items()}))


def test_a_gap_passes_as_missing_samples_and_a_late_sample_is_not_learned(ecg):
    y, times = ecg[:200], np.r_[0:100, 98, 110:209].astype(float)
    made = stream(time_step=1).process(y, times, quantiles=INTERVAL)
    expected = MarkovForecaster().replay(np.r_[y[:100], [np.nan] * 10, y[101:]]).point
    assert_array_equal(made.point, np.r_[expected[:101], expected[110:]])
    assert np.flatnonzero(made.late).tolist() == [100]
    assert np.isnan(made.surprise[100])


def test_saved_streams_go_on_with_their_clocks_and_alarms(ecg, tmp_path):
    y, times = ecg[:900], np.r_[0:500, 507:907].astype(float)
    whole, cut = (stream(time_step=1, alarms_enabled=True) for _ in range(2))
    expected = whole.process(y, times, quantiles=INTERVAL)
    cut.process(y[:500], times[:500], quantiles=INTERVAL)
    cut.channels[0].name, whole.channels[0].name = "ab"
    save_streams([cut, whole], path := tmp_path / "streams.npz")
    resumed = load_contents(path)[0].process(y[500:], times[500:], quantiles=INTERVAL)
    assert_array_equal([resumed.point, resumed.score], [expected.point[500:], expected.score[500:]])
    assert {name: model.n_samples for name, model in load(path).items()} == {"a": 500, "b": 900}


def test_a_jump_in_time_can_be_taken_back_after_a_save(ecg, tmp_path):
    y, times = ecg[:300], np.where(np.arange(300) == 200, 9000.0, np.arange(300))
    cut = stream()
    cut.process(y[:201], times[:201], quantiles=INTERVAL)
    save_streams([cut], path := tmp_path / "streams.npz")
    (resumed,) = load_contents(path)
    made = resumed.process(y[201:], times[201:], quantiles=INTERVAL)
    expected = MarkovForecaster().replay(np.where(times < 300, y, np.nan))
    assert_array_equal(made.point, expected.point[201:])
    assert resumed.before_jump is None


@pytest.mark.parametrize("horizon", [1, 3])
def test_messages_of_several_values_and_keys_are_answered_as_each_signal_alone(ecg, horizon):
    config = read_config(flags={"forecast.horizon": horizon})
    engine = Engine(
        lambda key: SimpleNamespace(stream=Stream.from_config(config, channels=2)),
        config.forecast,
        max_keys=2,
        alarms=False,
    )
    values = ecg[:240].reshape(2, 120)
    (done,) = engine.process(Batch(values, keys="aab" * 4, ends=np.arange(10, 121, 10)))
    for c in range(2):
        forecasts = iter(done.results.forecasts(c).point.reshape(-1, horizon).tolist())
        for group in done.groups:
            model, points = MarkovForecaster(), []
            for message in group.messages:
                points += model.replay(values[c, 10 * message :][:10]).point.tolist()
                assert next(forecasts) == model.forecast(horizon)
            assert_array_equal(done.results.predictions(c, group.rows).point, points)


def test_the_tally_leaves_out_the_first_the_missing_and_the_late():
    values, point = np.array([1, 3, np.nan, 9, 4]), np.array([np.nan, 2, 3, 3, 6.0])
    made = Predictions(point, point - 1, point + 1, np.full(5, 2.0), np.arange(5) == 3)
    tally = Tally()
    tally.add(values, made)
    assert (tally.scored, tally.error, tally.baseline_error) == (2, 1.5, 1.5)
    assert (tally.coverage, tally.bits) == (0.5, 2.0)


def test_flags_override_the_file_in_any_letter_case(tmp_path):
    (path := tmp_path / "a.toml").write_text('[Model]\nPeriod = "1h"\n[time]\nstep = 1\n')
    assert Stream.from_config(read_config(path, {"time.step": "5min"})).model.period == 12


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[model]\nperoid = 3", "unknown field `peroid`"),
        ("[model]\nkind = 'binned'", "missing required field `low`"),
        ("[time]\nstep = 'soon'", "'soon' is not a duration"),
        ("[forecast]\ncoverage = 90", "forecast.coverage"),
        ("[model", "line 1|end of document"),
    ],
)
def test_a_bad_configuration_names_the_file_and_the_cause(tmp_path, text, message):
    (path := tmp_path / "a.toml").write_text(text)
    with pytest.raises(ValueError, match=rf"a\.toml: .*({message})"):
        read_config(path)
