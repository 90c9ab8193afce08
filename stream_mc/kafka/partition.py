"""A partition of a topic, which minds where its keys belong."""

from stream_mc.kafka.placement import is_at_home
from stream_mc.messages.partition import Partition
from stream_mc.messages.reader import InputRecord, Message


class InputPartition(Partition):
    @property
    def keeps_recent(self) -> bool:
        return self._config.kafka.metrics_port is not None

    def _key(self, record: InputRecord, message: Message, waiting: set[bytes]) -> bytes:
        key = super()._key(record, message, waiting)
        if not (self.rules.one_stream or message.command):
            place = self.number, self._count, self.rules.partitioner
            is_home = is_at_home(message, record.key, *place)
            if not is_home and key not in self.models and key not in waiting:
                self._note("misplaced", key)
        return key
