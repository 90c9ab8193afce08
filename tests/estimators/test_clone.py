import copy
import pickle

import numpy as np
import pytest

import stream_mc

MODELS = [
    stream_mc.MarkovForecaster(period=24),
    stream_mc.BinnedMarkovForecaster(-2, 2),
    stream_mc.MarkovRegressor(),
    stream_mc.MarkovClassifier(),
    stream_mc.MarkovAnomalyDetector(),
]


@pytest.mark.parametrize("blank", MODELS, ids=lambda model: type(model).__name__)
def test_a_clone_with_attributes_goes_on_as_a_deep_copy_does(blank, ecg):
    model = blank.clone()
    model.replay(ecg[:2000])
    twins = [model.clone(include_attributes=True), copy.deepcopy(model)]
    runs = [twin.replay(ecg[2000:5000]) for twin in twins]
    arrays = [[a.tolist() for a in vars(run).values() if type(a) is np.ndarray] for run in runs]
    assert pickle.dumps(arrays[0]) == pickle.dumps(arrays[1])
    assert [m.n_samples for m in (model.clone(), model, twins[0])] == [0, 2000, 5000]


def test_a_clone_with_attributes_changes_only_what_learning_does_not_depend_on():
    assert MODELS[2].clone({"coverage": 0.5}, include_attributes=True).coverage == 0.5
    with pytest.raises(ValueError, match="depends on period"):
        MODELS[0].clone({"period": 12}, include_attributes=True)
