"""Replay, forecast and fill: recordings through the engine, for commands and for pandas."""
