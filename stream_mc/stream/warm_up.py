"""Compiling kernels ahead of their use, on two cores."""

import gc
import subprocess
import sys
from typing import Literal

import numpy as np
from msgspec.structs import replace

from stream_mc.config import Config
from stream_mc.config.stream import AlarmSettings
from stream_mc.ensemble import memory, weighing
from stream_mc.ensemble.ensemble import Ensemble
from stream_mc.ensemble.reading import read_past
from stream_mc.ensemble.seasons import Seasons
from stream_mc.ensemble.views import Members
from stream_mc.estimators.detector import MarkovAnomalyDetector
from stream_mc.kernels.compiler import awaits_caching
from stream_mc.kernels.detector.model import take
from stream_mc.kernels.forecaster.layout import TRIAL
from stream_mc.stream.stream import Stream


def _use_stream(config: Config) -> Stream:
    """It takes enough noise for its tables to grow."""
    stream = Stream.from_config(config)
    noise = np.random.default_rng(0).integers(10, size=2000).astype(float)
    stream.process(noise, quantiles=config.forecast.quantiles)
    return stream


def _use_ensemble() -> None:
    line = memory.blank()
    line[:64] = np.arange(64) % 7
    if past := read_past(line, 64, None, Seasons()):
        Ensemble.of(Members(past, line), np.zeros(1, TRIAL), 64, 2)


def _use_detector() -> None:
    MarkovAnomalyDetector().replay(np.arange(600.0) % 24)


_PARTS = {"ensemble": (weighing.fit_weights, _use_ensemble), "detector": (take, _use_detector)}
"""Each with a kernel that shows whether it has been compiled."""


def load_kernels(config: Config, looks_far: bool = False) -> None:
    """All that a live stream will need, so that compiling them holds no samples up."""
    looks_far &= not config.predicts_labels
    warm_up(config, "ensemble" if looks_far else "detector" if config.alarms.enabled else None)
    limits = (0.0, None) if config.forecast.has_limits else None
    _use_stream(config).forecast(1 + looks_far, config.forecast.quantiles, limits=limits)


def warm_up(config: Config, part: Literal["ensemble", "detector"] | None) -> None:
    """On first use, a helper process compiles the part while this one compiles the model."""
    if part and awaits_caching(_PARTS[part][0]):  # type: ignore[arg-type]
        quiet, words = subprocess.DEVNULL, [sys.executable, "-P", "-m", __name__, part]
        with subprocess.Popen(words, stdin=quiet, stdout=quiet, stderr=quiet):
            _use_stream(replace(config, alarms=AlarmSettings()))


if __name__ == "__main__":
    gc.disable()
    _PARTS[sys.argv[1]][1]()
