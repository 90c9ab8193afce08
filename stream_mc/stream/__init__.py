"""The engine that files, pipes and Kafka share: a `Batch` goes in, and `Results` come out."""

from stream_mc.stream.batch import Batch, Forecast, Predictions, Results
from stream_mc.stream.engine import Engine
from stream_mc.stream.kinds import Values
from stream_mc.stream.stream import Stream

__all__ = ["Batch", "Engine", "Forecast", "Predictions", "Results", "Stream", "Values"]
