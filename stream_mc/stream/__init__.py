"""The engine that files, pipes and Kafka share: a `Batch` goes in, and `Results` come out."""

from stream_mc.estimators.episodes import Episode
from stream_mc.stream.batch import Batch, Forecast, Predictions, Results
from stream_mc.stream.engine import Engine
from stream_mc.stream.episode_times import Change
from stream_mc.stream.kinds import Values
from stream_mc.stream.stream import Stream

__all__ = [
    "Batch",
    "Change",
    "Engine",
    "Episode",
    "Forecast",
    "Predictions",
    "Results",
    "Stream",
    "Values",
]
