"""The far forecasts of `MarkovForecaster`, which come from its memory."""
