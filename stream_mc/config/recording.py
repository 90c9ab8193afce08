"""The `[recording]` section."""

from stream_mc.config.section import Section


class RecordingSettings(Section, frozen=True):
    pass
