"""The river classes. Each checks its input, owns its arrays and calls a kernel."""
