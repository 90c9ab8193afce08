"""The partition that a producer's default partitioner gives a key."""

import zlib
from functools import lru_cache

from kafka.partitioner.default import murmur2


@lru_cache(maxsize=2**17)
def home(key: bytes, partitions: int, partitioner: str = "murmur2") -> int:
    """Java's client and kafka-python use murmur2. librdkafka uses crc32.

    >>> home(b"pump-7", 1)
    0
    """
    code: int = zlib.crc32(key) if partitioner == "crc32" else murmur2(key) & 0x7FFFFFFF
    return code % partitions
