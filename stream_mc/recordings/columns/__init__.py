"""What a file's columns are for: which hold its signals, inputs, key and times."""
