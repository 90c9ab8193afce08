"""The estimators in river's own tools."""

import copy
import pickle

import numpy as np
import pytest
from river import (
    anomaly,
    checks,
    compose,
    conf,
    ensemble,
    evaluate,
    linear_model,
    metrics,
    model_selection,
    preprocessing,
    utils,
)

from stream_mc import (
    BinnedMarkovForecaster,
    MarkovAnomalyDetector,
    MarkovClassifier,
    MarkovForecaster,
    MarkovRegressor,
)

WAVE = np.sin(np.arange(800) * np.pi / 8) + np.random.default_rng(0).normal(0, 0.01, 800)
SAMPLES = [({}, y) for y in WAVE.tolist()]
REPEATING = np.abs(np.diff(WAVE)).mean()
LABELS = [({}, label) for label in "abacad" * 100]

FORECASTERS = [MarkovForecaster(), BinnedMarkovForecaster(low=-1.1, high=1.1, order=2)]
CHECKED = [
    MarkovForecaster(),
    BinnedMarkovForecaster(low=0, high=50),
    MarkovRegressor(),
    MarkovRegressor(BinnedMarkovForecaster(low=30, high=50)),
    MarkovClassifier(),
    MarkovClassifier(features=("https", "is_popular")),
]


def name(model):
    return type(model).__name__


def error(model, samples=SAMPLES):
    return evaluate.progressive_val_score(samples, model, metrics.MAE()).get()


def accuracy(model, samples=LABELS):
    return evaluate.progressive_val_score(samples, model, metrics.Accuracy()).get()


def run(model, values):
    """What any of the estimators says before each value."""
    if isinstance(model, MarkovAnomalyDetector):
        return model.replay(values).score
    if isinstance(model, MarkovClassifier):
        return model.replay(np.round(values, 1)).surprise
    keyed = isinstance(model, MarkovRegressor) and model.key
    return model.replay(values, {"lead": np.arange(len(values)) % 2} if keyed else None).point


@pytest.mark.parametrize("model", CHECKED, ids=name)
def test_rivers_checks_pass(model):
    assert not model._unit_test_skips()
    checks.check_estimator(model)


@pytest.mark.parametrize(
    "model",
    [
        *FORECASTERS,
        MarkovRegressor(),
        MarkovRegressor(FORECASTERS[1], key="lead", max_keys=5),
        MarkovClassifier(features=["mode"], max_size=1),
        MarkovAnomalyDetector(),
    ],
    ids=name,
)
def test_copies_carry_on_and_clones_start_afresh(model):
    model = model.clone()
    first = run(model, WAVE[:500])
    copies, clone = [copy.deepcopy(model), pickle.loads(pickle.dumps(model))], model.clone()
    second = run(model, WAVE[500:])
    for other in copies:
        np.testing.assert_array_equal(run(other, WAVE[500:]), second)
    np.testing.assert_array_equal(run(clone, WAVE[:500]), first)
    assert repr(clone) == repr(model)
    assert all(f"{parameter}=" in repr(model) for parameter in model._get_params())


def test_a_pipeline_passes_on_its_features_and_with_interval():
    valve = np.random.default_rng(0).normal(100, 10, 1500)
    samples = [({"valve": opening}, 0.2 * opening) for opening in valve.tolist()]
    pipeline = preprocessing.StandardScaler() | MarkovRegressor()
    error(pipeline, samples[:1000])
    assert error(pipeline, samples[1000:]) < 0.2 * error(
        MarkovRegressor(), [({}, y) for _, y in samples]
    )
    interval = pipeline.predict_one({"valve": 110.0}, with_interval=True)
    assert isinstance(interval, conf.Interval)
    assert 21 < interval.lower < interval.upper < 23


def test_a_key_passes_around_a_scaler():
    features = compose.Select("pump") + (compose.Discard("pump") | preprocessing.StandardScaler())
    pipeline = features | MarkovRegressor(key="pump")
    samples = [({"pump": p, "load": 1.0}, y + 10 * p) for _, y in SAMPLES for p in (1, 2)]
    assert error(pipeline, samples) < REPEATING / 2
    assert list(pipeline["MarkovRegressor"].models) == [1, 2]


def test_a_classifier_takes_features_from_a_pipeline():
    levels = np.random.default_rng(0).normal(size=400).tolist()
    pipeline = compose.FuncTransformer(lambda x: {"high": x["level"] > 0}) | MarkovClassifier(
        "high"
    )
    assert accuracy(pipeline, [({"level": v}, "drain" if v > 0 else "fill") for v in levels]) > 0.95


def test_a_classifier_is_scored_by_its_probabilities():
    score = evaluate.progressive_val_score(LABELS, MarkovClassifier(), metrics.CrossEntropy())
    assert score.get() < 0.3


@pytest.mark.parametrize(
    "select",
    [
        model_selection.GreedyRegressor,
        lambda models: model_selection.SuccessiveHalvingRegressor(models, metrics.MAE(), 600),
    ],
    ids=["greedy", "halving"],
)
def test_model_selection_finds_the_order_that_a_wave_needs(select):
    template = MarkovRegressor(FORECASTERS[1])
    grid = {
        "forecaster": [(BinnedMarkovForecaster, {"low": [-1.1], "high": [1.1], "order": [1, 2]})]
    }
    selector = select(utils.expand_param_grid(template, grid))
    assert error(selector) < REPEATING / 2
    assert selector.best_model.forecaster.order == 2


def test_an_average_of_regressors_comes_to_trust_it():
    model = ensemble.EWARegressor([linear_model.LinearRegression(), MarkovRegressor()])
    assert error(model) < REPEATING / 2
    assert model.weights[1] > 0.99


def test_the_jackknife_wraps_it():
    model = conf.RegressionJackknife(MarkovRegressor(), window_size=200)
    error(model, SAMPLES[:-1])
    assert SAMPLES[-1][1] in model.predict_one({}, with_interval=True)


@pytest.mark.parametrize(
    "combine",
    [
        ensemble.VotingClassifier,
        lambda models: model_selection.SuccessiveHalvingClassifier(models, metrics.Accuracy(), 400),
    ],
    ids=["voting", "halving"],
)
def test_classifiers_combine(combine):
    assert accuracy(combine([MarkovClassifier(), MarkovClassifier("mode")])) > 0.95


@pytest.mark.parametrize("model", FORECASTERS, ids=name)
def test_forecaster_evaluation_scores_each_step_ahead(model):
    """river compares a forecast with the sample after its target, so the loop here does too."""
    scores = evaluate.evaluate(SAMPLES[:200], model.clone(), metrics.MAE(), horizon=3).get()
    own, errors = model.clone(), []
    own.replay(WAVE[:3])
    for t in range(3, 197):
        errors.append(np.abs(own.forecast(3) - WAVE[t + 1 : t + 4]))
        own.learn_one(WAVE[t])
    assert scores == pytest.approx(np.mean(errors, axis=0).tolist())


@pytest.mark.parametrize("model", [*FORECASTERS, MarkovRegressor()], ids=name)
def test_predictive_anomaly_detection_finds_a_spike(model):
    detector = anomaly.PredictiveAnomalyDetection(model.clone(), warmup_period=300)
    scores = []
    for t, (x, y) in enumerate(SAMPLES[:701]):
        scores.append(detector.score_one(x, y + (t == 700)))
        detector.learn_one(x, y + (t == 700))
    assert scores[-1] == 1
    assert np.mean(np.array(scores[400:-1]) == 1) < 0.05
