"""Compiling the ensemble's kernels on a second core, while the first compiles the model's."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from stream_mc.ensemble import memory, weighing
from stream_mc.ensemble.ensemble import Ensemble
from stream_mc.ensemble.reading import read_past
from stream_mc.ensemble.seasons import Seasons
from stream_mc.ensemble.views import Members
from stream_mc.kernels.compiler import awaits_caching
from stream_mc.kernels.forecaster.layout import TRIAL


@contextmanager
def warming_up() -> Iterator[None]:
    """The helper only fills numba's cache, so nothing waits for it or depends on it."""
    if not awaits_caching(weighing.fit_weights):
        yield
        return
    quiet = subprocess.DEVNULL
    words = [sys.executable, "-P", "-m", __name__]
    with subprocess.Popen(words, stdin=quiet, stdout=quiet, stderr=quiet) as helper:
        try:
            yield
        finally:
            helper.kill()


if __name__ == "__main__":
    line = memory.blank()
    line[:64] = np.arange(64) % 7
    if past := read_past(line, 64, None, Seasons()):
        Ensemble.of(Members(past, line), np.zeros(1, TRIAL), 64, 2)
