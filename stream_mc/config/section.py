"""What the sections of the configuration share."""

import os
from typing import Any, TypeAlias
from urllib.parse import urlsplit

import msgspec


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Frozen settings. A misspelt name is refused, not ignored."""


class FromEnvironment(Section, frozen=True):
    env: str


Secret: TypeAlias = str | FromEnvironment


def revealed(setting: Any) -> Any:
    """A setting's value, which may be in the environment."""
    if not isinstance(setting, FromEnvironment):
        return setting
    if setting.env not in os.environ:
        raise ValueError(f"the settings need the environment variable {setting.env}")
    return os.environ[setting.env]


def check_url(name: str, url: str, scheme: str = "http") -> None:
    """It is never repeated here, since it might hold a password."""
    if "@" in url:
        raise ValueError(f"{name} is logged, so give the login in settings of its own")
    if (parts := urlsplit(url)).scheme not in (scheme, f"{scheme}s") or not parts.hostname:
        raise ValueError(f"{name} must start with {scheme}s:// or {scheme}://, and name a host")


def dotted(table: dict[str, Any]) -> dict[str, Any]:
    """TOML reads `tags.host = "a"` as a table within a table."""
    flat: dict[str, Any] = {}
    for name, item in table.items():
        if isinstance(item, dict):
            flat |= {f"{name}.{rest}": inner for rest, inner in dotted(item).items()}
        else:
            flat[name] = item
    return flat
