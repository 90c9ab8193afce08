"""The migrations of `MarkovAnomalyDetector`."""

STEPS = ()
