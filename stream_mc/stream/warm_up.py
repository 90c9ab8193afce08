"""Compiling the kernels that a job needs later on a second core, while the first is busy."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import numpy as np

from stream_mc.ensemble import memory, weighing
from stream_mc.ensemble.ensemble import Ensemble
from stream_mc.ensemble.reading import read_past
from stream_mc.ensemble.seasons import Seasons
from stream_mc.ensemble.views import Members
from stream_mc.estimators.detector import MarkovAnomalyDetector
from stream_mc.kernels.compiler import awaits_caching
from stream_mc.kernels.detector.model import take
from stream_mc.kernels.forecaster.layout import TRIAL


def _use_ensemble() -> None:
    line = memory.blank()
    line[:64] = np.arange(64) % 7
    if past := read_past(line, 64, None, Seasons()):
        Ensemble.of(Members(past, line), np.zeros(1, TRIAL), 64, 2)


def _use_detector() -> None:
    MarkovAnomalyDetector().replay(np.arange(600.0) % 24)


_PARTS = {"ensemble": (weighing.fit_weights, _use_ensemble), "detector": (take, _use_detector)}
"""Each with the kernel that it compiles last."""


@contextmanager
def warming_up(part: Literal["ensemble", "detector"]) -> Iterator[None]:
    """The helper only fills numba's cache, so nothing waits for it or depends on it."""
    if not awaits_caching(_PARTS[part][0]):  # type: ignore[arg-type]
        yield
        return
    quiet = subprocess.DEVNULL
    words = [sys.executable, "-P", "-m", __name__, part]
    with subprocess.Popen(words, stdin=quiet, stdout=quiet, stderr=quiet) as helper:
        try:
            yield
        finally:
            helper.kill()


if __name__ == "__main__":
    _PARTS[sys.argv[1]][1]()
