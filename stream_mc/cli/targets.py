"""Checks of the files that a command is to write."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from stream_mc._common.files import STANDARD

_PICTURES = (".png", ".svg", ".pdf", ".jpg", ".jpeg", ".webp")


def check_picture(path: Path | None) -> None:
    if path and path.suffix.lower() not in _PICTURES:
        raise ValueError(f"{path}: the name of a plot must end in one of {', '.join(_PICTURES)}")


def check_targets(targets: list[Path | None], others: list[Path | None]) -> None:
    """Refuse, before any work, a file that cannot be written or that has another use."""
    used = [_identity(path) for path in others if path]
    for path in targets:
        if not path or path == STANDARD or (path.exists() and not path.is_file()):
            continue
        if _identity(path) in used:
            raise ValueError(f"{path} has another use in this run, and would be overwritten")
        if not os.access(path.resolve().parent, os.W_OK | os.X_OK):
            raise ValueError(f"cannot write {path}: its folder is missing or read-only")
        used.append(_identity(path))


def _identity(path: Path) -> object:
    """What is the same for every name of one file."""
    with suppress(OSError):
        status = os.fstat(sys.stdin.fileno()) if path == STANDARD else path.stat()
        return status.st_dev, status.st_ino
    return path.resolve()
