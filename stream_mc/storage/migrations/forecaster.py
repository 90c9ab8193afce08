"""The migrations of `MarkovForecaster`."""

STEPS = ()
