"""The `[kafka]` section."""

from stream_mc.config.section import Section


class KafkaSettings(Section, frozen=True):
    pass
