"""Samples in from files and pipes, and predictions out. See `docs/files.md`."""

from stream_mc.recordings.recording import Block, Recording, open_recording
from stream_mc.recordings.source import Channel

__all__ = ["Block", "Channel", "Recording", "open_recording"]
