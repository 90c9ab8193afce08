"""Predict a live sensor or ECG feed from sparse transition counts, with nothing to tune."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stream_mc.data import example_ecg
    from stream_mc.estimators.binned import BinnedMarkovForecaster
    from stream_mc.estimators.classifier import MarkovClassifier
    from stream_mc.estimators.detector import MarkovAnomalyDetector
    from stream_mc.estimators.forecaster import MarkovForecaster
    from stream_mc.estimators.regressor import MarkovRegressor
    from stream_mc.jobs.frames import fill, forecast
    from stream_mc.stream.loading import load

__all__ = [
    "BinnedMarkovForecaster",
    "MarkovAnomalyDetector",
    "MarkovClassifier",
    "MarkovForecaster",
    "MarkovRegressor",
    "example_ecg",
    "fill",
    "forecast",
    "load",
]

# Imported on first use: numba and river take a second, which `stream-mc --help` should not.
_MODULES = {
    "BinnedMarkovForecaster": "estimators.binned",
    "MarkovAnomalyDetector": "estimators.detector",
    "MarkovClassifier": "estimators.classifier",
    "MarkovForecaster": "estimators.forecaster",
    "MarkovRegressor": "estimators.regressor",
    "example_ecg": "data",
    "fill": "jobs.frames",
    "forecast": "jobs.frames",
    "load": "stream.loading",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
