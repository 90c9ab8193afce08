"""numba functions on plain arrays. They know nothing of river or of files."""
