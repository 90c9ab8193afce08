"""The engine that files, pipes and Kafka share."""

from stream_mc.stream.stream import Forecast, Predictions, Stream, Values, is_present

__all__ = ["Forecast", "Predictions", "Stream", "Values", "is_present"]
