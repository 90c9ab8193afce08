"""The base of every section of the configuration."""

import msgspec


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Frozen settings. A misspelt name is refused, not ignored."""
