"""The model file: arrays and a JSON header in a NumPy archive. See `docs/formats.md`."""

import json
import math
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from stream_mc._common.files import replacing
from stream_mc.storage.snapshot import Snapshot

FORMAT_VERSION = 1
_HEADER = "header.json"


def save(snapshot: Snapshot, path: str | os.PathLike[str]) -> None:
    with replacing(path) as file:
        write(snapshot, file)


def write(snapshot: Snapshot, file: BinaryIO) -> None:
    """The same snapshot always gives the same bytes. They are not compressed."""
    arrays: list[NDArray[Any]] = []

    def describe(part: Snapshot) -> dict[str, Any]:
        members = {name: f"{len(arrays) + i}.npy" for i, name in enumerate(part.arrays)}
        arrays.extend(part.arrays.values())
        parts = {name: describe(inner) for name, inner in part.parts.items()}
        return vars(part) | {"arrays": members, "parts": parts}

    header = json.dumps({"format": FORMAT_VERSION, "model": describe(snapshot)}, allow_nan=False)
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), header)
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, version=(1, 0), allow_pickle=False)


def read(file: BinaryIO) -> Snapshot:
    """Read what `write` wrote, within `refusing`. Memory stays in proportion to the file."""
    size = file.seek(0, os.SEEK_END)
    with _decoding():
        archive = zipfile.ZipFile(file)
        if sum(member.file_size for member in archive.infolist()) > size:
            raise ValueError("it is compressed")
        header = json.loads(archive.read(_HEADER))
    if header["format"] != FORMAT_VERSION:
        raise ValueError(
            f"its format version is {header['format']}, and this release reads "
            f"{FORMAT_VERSION}; upgrade stream_mc"
        )
    with _decoding():
        arrays = {name: _read_array(archive, name) for name in set(archive.namelist()) - {_HEADER}}

    def assemble(part: dict[str, Any]) -> Snapshot:
        return Snapshot(
            part["kind"],
            part["algorithm"],
            part["fields"],
            {name: arrays.pop(member) for name, member in part["arrays"].items()},
            {name: assemble(inner) for name, inner in part["parts"].items()},
        )

    return assemble(header["model"])


def _read_array(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    """Unlike `np.load`, this does not allocate what the array's header merely claims."""
    with archive.open(name) as member:
        np.lib.format.read_magic(member)
        shape, by_column, dtype = np.lib.format.read_array_header_1_0(member)
        values = np.frombuffer(member.read(), dtype, math.prod(shape))
    return values.reshape(shape, order="F" if by_column else "C")


@contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # zipfile, zlib and NumPy raise a dozen kinds between them
        raise ValueError(f"it is damaged, or is not a model file ({error})") from error
