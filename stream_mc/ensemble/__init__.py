"""Forecasts past the next step, as one ensemble of futures. `docs/method.md` has the equations.

    past → members → combiner → calibrator → futures

With `inputs`, the members view the past twice: as it is, and without the inputs' effects.

All of it is worked out on demand from a model's memory as it was at a checkpoint. So learning
never pays for it, asking changes nothing, and nothing here is saved.
"""
