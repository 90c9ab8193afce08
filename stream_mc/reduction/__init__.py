"""Frozen chains and processes, their reduction, and small predictors. See `docs/reduction.md`."""

from stream_mc.reduction.aggregation import Aggregation, aggregate, is_lumpable, is_reverse_lumpable
from stream_mc.reduction.compression import compress
from stream_mc.reduction.frozen import AggregatedForecaster, FrozenForecaster, ProjectedForecaster
from stream_mc.reduction.learned import LearnedProcess, to_process
from stream_mc.reduction.markov import HiddenMarkovProcess, MarkovChain
from stream_mc.reduction.process import Filtered, Process, QuasiRealization
from stream_mc.reduction.projection import project
from stream_mc.reduction.realization import (
    distinguishing_word,
    equivalent,
    hankel,
    minimal,
    realize,
    similarity,
    words,
)

__all__ = [
    "AggregatedForecaster",
    "Aggregation",
    "Filtered",
    "FrozenForecaster",
    "HiddenMarkovProcess",
    "LearnedProcess",
    "MarkovChain",
    "Process",
    "ProjectedForecaster",
    "QuasiRealization",
    "aggregate",
    "compress",
    "distinguishing_word",
    "equivalent",
    "hankel",
    "is_lumpable",
    "is_reverse_lumpable",
    "minimal",
    "project",
    "realize",
    "similarity",
    "to_process",
    "words",
]
