"""Small parts that every layer uses. Nothing here is public."""
