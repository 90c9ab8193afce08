"""From messages to answers and alarm records, whatever carries them. See `docs/messages.md`."""
