"""Which partition a key belongs on. Kafka keeps a stream in order only if it is on one."""

import zlib
from functools import lru_cache

from kafka.partitioner.default import murmur2

from stream_mc.kafka.messages import MAX_NAME, Message


def settle_key(
    message: Message, own: bytes | None, number: int, count: int, partitioner: str | None
) -> bool:
    """Refuse a message whose stream has no key or may be split, and tell whether it is at home.

    `own` is the message's key as Kafka has it, on partition `number` of `count`.
    """
    if not message.key:
        raise ValueError("the message has no key; if the topic is one stream, set one_stream")
    if len(message.key) > MAX_NAME:
        raise ValueError(f"a key is over {MAX_NAME} bytes")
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
