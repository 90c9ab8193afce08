"""Forecasts past the next step, from what followed like moments in the memory."""
