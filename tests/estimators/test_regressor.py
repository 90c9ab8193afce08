import math
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_mc import BinnedMarkovForecaster, MarkovForecaster, MarkovRegressor, load, storage


def binned():
    return BinnedMarkovForecaster(low=-2, high=2, inputs={"load": (0, 1, 2)})


@pytest.fixture(params=[MarkovForecaster, binned])
def make(request):
    return request.param


def interleaved(ecg, n=600):
    rng = np.random.default_rng(0)
    return ecg[:n], {"lead": rng.choice([1, 2, 5], n), "load": rng.random(n)}


def one_by_one(model, y, x):
    point = []
    for value, features in zip(y, pd.DataFrame(x).to_dict("records"), strict=True):
        point.append(model.predict_one(features))
        model.learn_one(features, value)
    return point


def test_it_predicts_what_its_forecaster_does(make, ecg):
    y, x = interleaved(ecg)
    expected = make().replay(y, x).point
    assert one_by_one(MarkovRegressor(make()), y, x) == [0.0, *expected[1:]]
    np.testing.assert_array_equal(MarkovRegressor(make()).replay(y, x).point, expected)


def test_the_default_forecaster_is_its_own():
    first, second = MarkovRegressor(), MarkovRegressor()
    first.learn_one({}, 1.0)
    assert isinstance(first.forecaster, MarkovForecaster)
    assert (first.n_samples, second.n_samples) == (1, 0)


@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_intervals_hold_their_share_of_samples(coverage):
    model, held = MarkovRegressor(coverage=coverage), []
    for value in np.random.default_rng(0).normal(size=3000).cumsum().tolist():
        held.append(value in model.predict_one({}, with_interval=True))
        model.learn_one({}, value)
    assert np.mean(held[500:]) == pytest.approx(coverage, abs=0.04)


def test_each_key_is_predicted_as_if_it_were_alone(make, ecg):
    y, x = interleaved(ecg)
    model = MarkovRegressor(make(), key="lead")
    asked = {"quantiles": (0.1, 0.9), "horizon": 2}
    run = model.replay(y, pd.DataFrame(x, index=range(len(y), 0, -1)), **asked)
    for lead in (1, 2, 5):
        rows = x["lead"] == lead
        alone = make().replay(y[rows], {"load": x["load"][rows]}, **asked)
        for name, column in vars(alone).items():
            np.testing.assert_array_equal(getattr(run, name)[rows], column)
    assert (model.n_samples, model.forecaster.n_samples) == (len(y), 0)
    assert model.nbytes == sum(own.nbytes for own in model.models.values())


@given(st.lists(st.sampled_from("abcde"), min_size=1, max_size=40), st.integers(1, 5))
def test_replay_evicts_the_keys_that_the_loop_does(keys, max_keys):
    y, x = np.sin(np.arange(len(keys))), {"lead": keys}
    looped, replayed = (MarkovRegressor(binned(), "lead", max_keys) for _ in range(2))
    assert np.nan_to_num(replayed.replay(y, x).point).tolist() == one_by_one(looped, y, x)
    assert list(replayed.models) == list(looped.models)
    assert replayed.models.evictions == looped.models.evictions
    assert len(looped.models) == min(len(set(keys)), max_keys)


def test_a_saved_fleet_past_its_limit_goes_on_as_it_would_have(tmp_path):
    y, x = np.sin(np.arange(60)), {"lead": list("abcde") * 12}
    model = MarkovRegressor(binned(), "lead", max_keys=3)
    model.replay(y[:5], {"lead": x["lead"][:5]})
    model.save(tmp_path / "fleet.npz")
    found = load(tmp_path / "fleet.npz").replay(y, x).point
    np.testing.assert_array_equal(found, model.replay(y, x).point)
    assert np.isfinite(found).sum() == 36


def test_predicting_for_a_key_neither_adds_nor_refreshes_it():
    model = MarkovRegressor(binned(), key="lead", max_keys=2)
    model.replay([1.0, 1.0], {"lead": ["a", "b"]})
    before = pickle.dumps(model)
    assert model.predict_one({"lead": "a"}) > 0.5
    assert model.predict_one({"lead": "new"}) == 0
    assert pickle.dumps(model) == before


def test_a_new_key_starts_from_what_the_forecaster_had_learned(make, ecg):
    trained = make()
    trained.replay(ecg[:500])
    model = MarkovRegressor(trained, key="lead")
    assert model.predict_one({"lead": "a"}) == trained.forecast(1)[0]
    model.learn_one({"lead": "a"}, 0.1)
    assert (model.models["a"].n_samples, trained.n_samples) == (501, 500)


@pytest.mark.parametrize("key", [None, "lead"])
def test_a_saved_model_carries_on(make, key, ecg, tmp_path):
    y, x = interleaved(ecg, 200)
    model = MarkovRegressor(make(), key, max_keys=2, coverage=0.8)
    model.replay(y, x)
    model.save(tmp_path / "model.npz")
    loaded = load(tmp_path / "model.npz")
    assert repr(loaded) == repr(model)
    assert one_by_one(loaded, y, x) == one_by_one(model, y, x)
    assert loaded.models.evictions == model.models.evictions


def test_a_key_that_a_file_cannot_hold_is_refused_by_name(tmp_path):
    model = MarkovRegressor(binned(), key="lead")
    model.learn_one({"lead": b"II"}, 1.0)
    with pytest.raises(ValueError, match="cannot save the key b'II'"):
        model.save(tmp_path / "model.npz")


def test_a_file_with_a_repeated_key_is_refused(tmp_path):
    model = MarkovRegressor(binned(), key="lead")
    model.replay([1.0, 1.0], {"lead": ["a", "b"]})
    snapshot = model.snapshot()
    snapshot.fields["keys"] = ["a", "a"]
    storage.save(snapshot, tmp_path / "model.npz")
    with pytest.raises(ValueError, match="its keys do not match its models"):
        load(tmp_path / "model.npz")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.learn_one({}, 1.0), "needs a value for the key 'lead'"),
        (lambda model: model.predict_one({"lead": math.nan}), "needs a value for the key"),
        (lambda model: model.learn_one({"lead": []}, 1.0), "must be hashable"),
        (lambda model: model.learn_one({"lead": 0.707}, 1.0), "keep it out of any scaler"),
        (lambda model: model.learn_one({"lead": "b"}, "high"), "y must be a number"),
        (lambda model: model.learn_one({"lead": "b", "load": "x"}, 1), "'load' must be"),
        (lambda model: model.replay([1.0]), "needs a value for the key"),
        (lambda model: model.replay([1, 2], {"lead": ["b", None]}), "needs a value for the key"),
        (lambda model: model.replay([1, 2], {"lead": ["b"]}), "must have 2 values"),
        (lambda _: MarkovRegressor("binned"), "forecaster must be"),
        (lambda _: MarkovRegressor(key=["a"]), "key must be the name"),
        (lambda _: MarkovRegressor(max_keys=0), "max_keys"),
        (lambda _: MarkovRegressor(coverage=90), "coverage"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(call, message):
    model = MarkovRegressor(binned(), key="lead", max_keys=1)
    model.learn_one({"lead": "a"}, 1.0)
    with pytest.raises(ValueError, match=message):
        call(model)
    assert {key: own.n_samples for key, own in model.models.items()} == {"a": 1}
