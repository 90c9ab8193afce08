"""Running recordings through the engine."""
