"""Working memory on the call stack, so that predicting writes nothing into a model."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from stream_mc._common.arrays import Record


@intrinsic  # type: ignore[untyped-decorator]
def scratch(_: Any, layout: Any) -> Record:
    """An uninitialised record of the dtype `layout`, valid until the calling function returns."""
    record = layout.dtype

    def generate(context: Any, builder: Any, _signature: Any, _arguments: Any) -> Any:
        with builder.goto_entry_block():
            memory = builder.alloca(context.get_data_type(record))
        memory.align = 64
        return memory

    return record(layout), generate


@intrinsic  # type: ignore[untyped-decorator]
def copy(_: Any, target: Any, source: Any) -> Any:
    """Overwrite one record with another. Assignment goes byte by byte, and compiles for minutes."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        cgutils.raw_memcpy(builder, *arguments, cgutils.intp_t(1), target.size)
        return context.get_dummy_value()

    return (types.none(target, source), generate) if target == source else None
