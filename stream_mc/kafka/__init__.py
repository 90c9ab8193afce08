"""Samples in from Kafka, and predictions out, exactly once. See `docs/kafka.md`."""
