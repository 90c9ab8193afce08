"""How kernels are compiled and cached.

A model may move to another CPU in mid-stream, so whatever feeds its state must round the same
everywhere. Kernels therefore use no `fastmath` and no libm: `+ - * /` and `sqrt` only. They do
not allocate either, which spares them reference counting, and they check no bounds.
"""

import hashlib
import logging
import pickle
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, cgutils, codegen, compiler
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_IMPORT = re.compile(r"^from ([\w.]+) import (\([^)]*\)|.*)", re.MULTILINE)
_ROOT = Path(__file__).parents[__name__.count(".")]
_PACKAGE = _ROOT / __name__.partition(".")[0]

log = logging.getLogger(__name__)


def kernel(function: Function, nogil: bool = True) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    compiled = numba.njit(nogil=nogil, **_OPTIONS)(function)
    with suppress(RuntimeError):  # no folder is writable, so every process compiles
        compiled._cache = _Cache(function)
    return cast(Function, compiled)


def brief_kernel(function: Function) -> Function:
    """One that is over before releasing the GIL would pay."""
    return kernel(function, nogil=False)


def inlined(function: Function) -> Function:
    """Compile a part of a kernel. It is inlined there, and Python must not call it.

    It should return no record: numba copies one byte by byte, which takes minutes to compile.
    """
    options = _OPTIONS | {"forceinline": True, "no_cpython_wrapper": True}
    return cast(Function, numba.njit(pipeline_class=_PartCompiler, **options)(function))


class _PartLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _PartCompiler(compiler.Compiler):  # type: ignore[misc]
    """Leaves optimising a part, and making its machine code, to the kernels that inline it.

    That is a fifth of all compiling, and numba has no public way to spare it.
    """

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        state = self.state
        state.library = _PartLibrary(state.targetctx.codegen(), function.__qualname__)
        state.flags.no_compile = True
        compiled = super().compile_extra(function)
        stand_in = [function].clear  # callers look a part up by a builtin that is its own
        state.targetctx.insert_user_function(stand_in, compiled.fndesc, [state.library])
        return compiled._replace(entry_point=stand_in)


def one_of(functions: Sequence[Callable[..., None]]) -> Callable[..., None]:
    """For kernels: `one_of(functions)(i, arguments)` is `functions[i](*arguments)`."""

    def call(typing: Any, position: Any, arguments: Any) -> Any:
        kinds = [numba.typeof(function) for function in functions]
        signatures = [typing.resolve_function_type(own, tuple(arguments), {}) for own in kinds]

        def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
            given = cgutils.unpack_tuple(builder, values[1])
            for i, (kind, signature) in enumerate(zip(kinds, signatures, strict=True)):
                with builder.if_then(builder.icmp_signed("==", values[0], values[0].type(i))):
                    context.get_function(kind, signature)(builder, given)

        return numba.void(position, arguments), emit

    return cast(Callable[..., None], intrinsic(call))


class _Files(caching.IndexDataCacheFile):  # type: ignore[misc]
    """One file a signature, valid while the kernel's source and all that it imports are unchanged.

    numba's own index watches only the function's file, so it would run a stale callee. It is
    also written before the code it lists, which processes that start together can trip over.
    numba has no public way to change either. A file that a power cut left empty, short or
    with a hole fails its checksum, and is compiled again.
    """

    def save(self, key: object, data: object) -> None:
        code = self._dump(data)
        with suppress(OSError), self._open_for_write(self._data_path(self._name(key))) as file:
            file.write(self._checksum(code) + code)

    def load(self, key: object) -> object:
        if code := self._read(Path(self._data_path(self._name(key)))):
            return pickle.loads(code)
        log.info("Compiling kernels for their first use. This may take up to a minute.")
        return None

    def has_any(self) -> bool:
        pattern = self._data_name(0).replace(".0.nbc", ".*.nbc")
        return any(map(self._read, Path(self._cache_path).glob(pattern)))

    def _read(self, path: Path) -> bytes | None:
        with suppress(OSError):
            stored = path.read_bytes()
            return stored[32:] if stored[:32] == self._checksum(stored[32:]) else None
        return None

    def _name(self, key: object) -> str:
        digest = hashlib.sha256(repr((numba.__version__, key)).encode()).digest()
        return str(self._data_name(int.from_bytes(digest[:8])))

    def _checksum(self, code: bytes) -> bytes:
        paths = [Path(self._source_stamp)]
        for path in paths:
            paths += sorted(_imported_by(path).difference(paths))
        return hashlib.sha256(b"".join(map(Path.read_bytes, paths)) + code).digest()


@cache
def _imported_by(path: Path) -> set[Path]:
    """The modules of this package that one imports, or imports from."""
    found = _IMPORT.findall(path.read_text("utf-8"))
    modules = {f"{module}.{name}" for module, names in found for name in re.findall(r"\w+", names)}
    modules |= {module for module, _ in found}
    paths = (_ROOT / f"{module.replace('.', '/')}.py" for module in modules)
    return {own for own in paths if own.is_relative_to(_PACKAGE) and own.is_file()}


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _Files(
            self._cache_path, self._impl.filename_base, function.__code__.co_filename
        )


def awaits_caching(compiled: Callable[..., Any]) -> bool:
    """Whether a kernel has no valid file yet, in a folder that can take one."""
    files = getattr(cast(Any, compiled)._cache, "_cache_file", None)
    return files is not None and not files.has_any()


def pinned(compiled: Function, *example: Any) -> Function:
    """A kernel's code for arguments of exactly the example's types, which no call then checks.

    Working out the types is most of what a call costs.
    """
    return cast(Function, cast(Any, compiled).compile(tuple(map(numba.typeof, example))))


def pinned_on_use(compiled: Function) -> Function:
    """The same, for the types of its first call."""
    code: list[Function] = []

    def call(*arguments: Any) -> Any:
        if not code:
            code.append(pinned(compiled, *arguments))
        return code[0](*arguments)

    return cast(Function, call)
