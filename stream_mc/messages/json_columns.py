"""JSON for many messages at once, written a column at a time.

A column of numbers goes from its array to text in one call, and is then cut where messages end. So
no sample becomes a Python object. Each number has the fewest digits that give the same float back.
"""

from collections.abc import Iterable, Mapping
from itertools import pairwise, repeat
from typing import TypeAlias

import msgspec
import numpy as np
import orjson

from stream_mc._common.arrays import Ints
from stream_mc.stream import Values

Texts: TypeAlias = list[bytes]
"""A JSON value for each message."""

text = msgspec.json.Encoder().encode
"""Of one value. Here as in a column, NaN and infinity are null."""


def lists(column: Values, ends: Ints) -> Texts:
    """A list for each message, of the items before its end. No message may be empty.

    >>> lists(np.array([0.1, np.nan, 1 / 3]), np.array([2, 3]))
    [b'[0.1,null]', b'[0.3333333333333333]']
    """
    if column.dtype == object:  # a label may hold a comma
        items = column.tolist()
        return [text(items[start:stop]) for start, stop in pairwise([0, *ends.tolist()])]
    if len(ends) and not np.diff(ends, 2, prepend=0).any():  # they are equally long, as is usual
        rows = _numbers(column.reshape(len(ends), -1)).split(b"[")  # one byte is found fastest
        return [b"[" + row[:-1] for row in rows[2:]]
    signs = np.frombuffer(whole := bytearray(_numbers(column)), np.uint8)
    signs[np.flatnonzero(signs == ord(","))[ends[:-1] - 1]] = ord("|")
    return bytes(whole).replace(b"|", b"]|[").split(b"|")


def numbers(column: Values) -> Texts:
    return _numbers(column)[1:-1].split(b",")


def or_null(texts: Texts, are_given: Iterable[object]) -> Texts:
    return [own if is_given else b"null" for own, is_given in zip(texts, are_given, strict=True)]


def objects(fields: Mapping[str, Texts]) -> Texts:
    """An object for each message. The names must need no escaping.

    >>> objects({"a": [b"1", b"2"], "b": [b"[]", b"null"]})
    [b'{"a":1,"b":[]}', b'{"a":2,"b":null}']
    """
    parts: list[Iterable[bytes]] = []
    for name, texts in fields.items():
        parts += repeat(b'%b"%b":' % (b"," if parts else b"{", name.encode())), texts
    return list(map(b"".join, zip(*parts, repeat(b"}"))))


def _numbers(column: Values) -> bytes:
    return orjson.dumps(np.ascontiguousarray(column), option=orjson.OPT_SERIALIZE_NUMPY)
