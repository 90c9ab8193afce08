"""Which partition a key belongs on. Kafka keeps a stream in order only if it is on one."""

import zlib
from functools import lru_cache

from kafka.partitioner.default import murmur2

from stream_mc.messages.reader import Message


def is_at_home(
    message: Message, own: bytes | None, number: int, count: int, partitioner: str | None
) -> bool:
    """Refuse a message whose stream may be split, and tell whether it is at home.

    `own` is the message's key as Kafka has it, on partition `number` of `count`.
    """
    # A key that reaches two partitions is away from home on at least one of them.
    belongs = home(own if message.follows_key else message.key, count, partitioner or "murmur2")
    if belongs != number and (partitioner or not message.follows_key):
        raise ValueError(
            f"the key belongs on partition {belongs}, and must not be split over several; "
            "send it, or one of its fields, as the message's key"
        )
    return belongs == number


@lru_cache(maxsize=2**17)
def home(key: bytes, partitions: int, partitioner: str = "murmur2") -> int:
    """Java's client and kafka-python use murmur2, librdkafka crc32, and Go's Sarama fnv1a.

    >>> home(b"pump-7", 1)
    0
    """
    if partitioner == "fnv1a":
        code = 0x811C9DC5
        for byte in key:
            code = (code ^ byte) * 0x01000193 % 2**32
        return min(code, 2**32 - code) % partitions  # its size as a signed number
    code = zlib.crc32(key) if partitioner == "crc32" else murmur2(key) & 0x7FFFFFFF
    return code % partitions
