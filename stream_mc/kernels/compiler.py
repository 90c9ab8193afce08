"""How kernels are compiled and cached.

A model may move to another CPU in mid-stream, so whatever feeds its state must round the same
everywhere. Kernels therefore use no `fastmath` and no libm: `+ - * /` and `sqrt` only. They do
not allocate either, which spares them reference counting, and they check no bounds.
"""

import hashlib
import logging
import pickle
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_SOURCES = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
).digest()

log = logging.getLogger(__name__)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # no folder is writable, so every process compiles
        compiled._cache = _Cache(function)
    return cast(Function, compiled)


def step(function: Function) -> Function:
    """Compile a part of a kernel. It is inlined there, and Python must not call it.

    It should return no record: numba copies one byte by byte, which takes minutes to compile.
    """
    return cast(
        Function, numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)
    )


class _Files(caching.IndexDataCacheFile):  # type: ignore[misc]
    """One file a signature, valid while no kernel's source changes.

    numba's own index watches only the function's file, so it would run a stale callee. It is
    also written before the code it lists, which processes that start together can trip over.
    numba has no public way to change either. A file that a power cut left empty, short or
    with a hole fails its checksum, and is compiled again.
    """

    def save(self, key: object, data: object) -> None:
        code = self._dump(data)
        with suppress(OSError), self._open_for_write(self._data_path(self._name(key))) as file:
            file.write(_checksum(code) + code)

    def load(self, key: object) -> object:
        with suppress(OSError):
            stored = Path(self._data_path(self._name(key))).read_bytes()
            checksum, code = stored[: len(_SOURCES)], stored[len(_SOURCES) :]
            if checksum == _checksum(code):
                return pickle.loads(code)
        log.info("Compiling kernels for their first use. This may take up to a minute.")
        return None

    def _name(self, key: object) -> str:
        digest = hashlib.sha256(repr((numba.__version__, key)).encode()).digest()
        return str(self._data_name(int.from_bytes(digest[:8])))


def _checksum(code: bytes) -> bytes:
    return hashlib.sha256(_SOURCES + code).digest()


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _Files(self._cache_path, self._impl.filename_base, _SOURCES)


def pinned(compiled: Function, *example: Any) -> Function:
    """A kernel's code for arguments of exactly the example's types, which no call then checks.

    Working out the types is most of what a call costs.
    """
    return cast(Function, cast(Any, compiled).compile(tuple(map(numba.typeof, example))))
