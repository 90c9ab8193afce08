"""The classes that a model file may name. Nothing else is ever imported for one."""

from importlib import import_module
from typing import Any

from stream_mc.storage import Snapshot

MODULES = {
    "BinnedMarkovForecaster": "stream_mc.estimators.binned",
    "MarkovAnomalyDetector": "stream_mc.estimators.detector",
    "MarkovClassifier": "stream_mc.estimators.classifier",
    "MarkovForecaster": "stream_mc.estimators.forecaster",
    "MarkovRegressor": "stream_mc.estimators.regressor",
    "AggregatedForecaster": "stream_mc.reduction",
    "ProjectedForecaster": "stream_mc.reduction",
}


def restore(snapshot: Snapshot) -> Any:
    if snapshot.kind not in MODULES:
        raise ValueError(f"this release has no {snapshot.kind!r}; upgrade stream_mc")
    return getattr(import_module(MODULES[snapshot.kind]), snapshot.kind).restore(snapshot)
