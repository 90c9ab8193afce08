"""`stream_mc.forecast` and `stream_mc.fill`, for pandas objects. See `docs/forecast.md`."""
