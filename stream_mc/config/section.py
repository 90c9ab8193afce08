"""The base of every section of the configuration."""

from typing import Any

import msgspec


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Frozen settings. A misspelt name is refused, not ignored."""


def dotted(table: dict[str, Any]) -> dict[str, Any]:
    """TOML reads `tags.host = "a"` as a table within a table."""
    flat: dict[str, Any] = {}
    for name, item in table.items():
        if isinstance(item, dict):
            flat |= {f"{name}.{rest}": inner for rest, inner in dotted(item).items()}
        else:
            flat[name] = item
    return flat
