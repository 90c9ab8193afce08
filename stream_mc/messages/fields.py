"""Finding a message's fields by their paths, to filter it or to name its stream."""

from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase
from typing import Any
from uuid import UUID

from stream_mc.config.kafka import MESSAGE_KEY, is_wildcard

ABSENT: Any = object()


def find(body: Any, path: str) -> Any:
    """A name may itself have dots in it, so the whole path is tried first.

    >>> find({"a": {"b.c": 1}}, "a.b.c")
    1
    """
    if type(body) is not dict or not path:
        return ABSENT
    found = body.get(path, ABSENT)
    if found is ABSENT and "." in path:
        outer, _, rest = path.partition(".")
        return find(body.get(outer), rest)
    return found


def members(body: Any, wildcard: str) -> list[tuple[str, Any]]:
    """The names and values under a path that ends in `*`, in the order of their names."""
    found = body if wildcard == "*" else find(body, wildcard[:-2])
    return sorted(found.items()) if type(found) is dict else []


def as_text(key: Any) -> str:
    """A message's own key, as its codec gave it."""
    if type(key) is dict:
        return _join([as_text(part) for part in key.values()])
    if type(key) is bytes:
        return key.decode(errors="surrogateescape")
    return "" if key is None else str(key)


class Filter:
    """
    >>> wanted = Filter({"name": ["mem", "disk*"], "used": "*"})
    >>> wanted.takes({"name": "diskio", "used": 3}, ""), wanted.takes({"name": "mem"}, "")
    (True, False)
    """

    def __init__(self, conditions: Mapping[str, Any]) -> None:
        self._patterns = {
            path: [_spelt(item) for item in (given if type(given) in (list, tuple) else [given])]
            for path, given in conditions.items()
        }
        self._for_key = self._patterns.pop(MESSAGE_KEY, None)

    def takes_key(self, key: str) -> bool:
        return self._for_key is None or _matches(key, self._for_key)

    def takes(self, body: Any, key: str) -> bool:
        conditions = self._patterns.items()
        return self.takes_key(key) and all(
            _matches(find(body, p), any_of) for p, any_of in conditions
        )


def _matches(found: Any, patterns: list[str]) -> bool:
    if found is ABSENT:
        return False
    return "*" in patterns or any(fnmatchcase(_spelt(found), pattern) for pattern in patterns)


def _spelt(value: Any) -> str:
    """So that 7, 7.0 and "7" are one, and true and "true"."""
    if type(value) is bool:
        return str(value).lower()
    return str(int(value) if type(value) is float and value.is_integer() else value)


def stream_key(body: Any, paths: Collection[str], own: str) -> tuple[str, bool]:
    """The key that these fields make, and whether the message's `own` key is part of it.

    If it is, all of the stream's messages have that key, and so Kafka keeps them in order.

    >>> stream_key({"name": "disk", "tags": {"path": "/", "host": "a"}}, ["name", "tags.*"], "a")
    ('disk,host=a,path=/', True)
    """
    parts, holds_own = [], False
    for path in paths:
        if is_wildcard(path):
            named = [(f"{name}=", _part(item, path)) for name, item in members(body, path)]
        else:
            named = [("", _part(own if path == MESSAGE_KEY else find(body, path), path))]
        parts += [name + part for name, part in named]
        holds_own = holds_own or any(part == own for _, part in named)
    if not parts:
        raise ValueError(f"the message has no field {', '.join(map(repr, paths))}")
    key = _join(parts)
    return key, holds_own or key == own


def _part(found: Any, path: str) -> str:
    if type(found) not in (str, int, UUID) or found == "":
        if path == MESSAGE_KEY:
            raise ValueError("the message has no key")
        if found is ABSENT:
            raise ValueError(f"the message has no field {path!r}")
        raise ValueError(f"the field {path!r} must hold a text or a whole number")
    return str(found)


def _join(parts: list[str]) -> str:
    if len(parts) == 1:
        return parts[0]
    return ",".join(part.replace("\\", "\\\\").replace(",", "\\,") for part in parts)
