"""The migrations of `Stream`."""

STEPS = ()
