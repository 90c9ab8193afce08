"""`learn_one` reaches a model's arrays by their addresses."""

import copy
import gc
import pickle

import numba
import numpy as np
import pytest

from stream_mc import MarkovForecaster, example_ecg, load
from stream_mc.kernels.forecaster.layout import NO_MODEL

ECG = example_ecg()[:3000]


def reloaded(model, path):
    model.save(path)
    return load(path)


@pytest.mark.parametrize(
    "duplicate",
    [
        lambda model, _: copy.deepcopy(model),
        lambda model, _: pickle.loads(pickle.dumps(model)),
        lambda model, _: model.clone(include_attributes=True),
        reloaded,
    ],
    ids=["copy", "pickle", "clone", "file"],
)
def test_a_duplicate_learns_in_its_own_arrays(duplicate, tmp_path):
    model, expected = MarkovForecaster(), MarkovForecaster().replay(ECG).point
    for y in ECG[:1000]:
        model.learn_one(y)
    other = duplicate(model, tmp_path / "model.npz")
    other.learn_one(ECG[1000])
    assert (model.n_samples, other.n_samples) == (1000, 1001)
    del model
    gc.collect()
    for y in ECG[1001:-1]:
        other.learn_one(y)
    assert other.forecast(1) == [expected[-1]]


def test_every_model_has_the_types_that_kernels_are_pinned_to(tmp_path):
    model = MarkovForecaster(period=24)
    for _ in range(2):
        assert numba.typeof(model._arrays.model) == numba.typeof(NO_MODEL)
        model.replay(ECG, {"a": np.roll(ECG, 3), "b": np.where(ECG > 0, "up", "down")})
        assert numba.typeof(model._arrays.model) == numba.typeof(NO_MODEL)
        model = reloaded(model, tmp_path / "model.npz")
