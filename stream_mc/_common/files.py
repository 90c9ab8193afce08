"""Writing a file so that it is either whole or untouched."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

STANDARD = Path("-")
"""In place of a file: standard input or output."""
_DRAFT = ".part"


@contextmanager
def naming(name: str | os.PathLike[str]) -> Iterator[None]:
    """Say which file an I/O error is about, as a full disk's does not."""
    try:
        yield
    except OSError as error:
        if error.filename and not str(error.filename).endswith(_DRAFT):
            raise
        raise OSError(error.errno, error.strerror or str(error), os.fspath(name)) from None


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a draft that takes the place of `path` if the block ends without an error."""
    if Path(path).exists() and not Path(path).is_file():  # a device or a pipe cannot be replaced
        with naming(path), Path(path).open("wb") as file:
            yield file
        return
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}{_DRAFT}")
    with naming(path):
        file = draft.open("xb")
        try:
            with file:
                with suppress(FileNotFoundError):
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
