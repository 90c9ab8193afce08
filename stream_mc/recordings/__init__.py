"""Samples in from files, pipes and data frames, and predictions out. See `docs/files.md`."""

from stream_mc.recordings.block import Block
from stream_mc.recordings.file import FileRecording, open_recording
from stream_mc.recordings.recording import Recording
from stream_mc.recordings.source import Channel

__all__ = ["Block", "Channel", "FileRecording", "Recording", "open_recording"]
