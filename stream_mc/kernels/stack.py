"""Working memory on the call stack, so that predicting writes nothing into a model."""

from typing import Any

from numba.core import cgutils
from numba.extending import intrinsic

from stream_mc.arrays import Record


@intrinsic  # type: ignore[untyped-decorator]
def scratch(_: Any, layout: Any) -> Record:
    """An uninitialised record of the dtype `layout`, valid until the calling function returns."""
    record = layout.dtype

    def generate(context: Any, builder: Any, _signature: Any, _arguments: Any) -> Any:
        memory = cgutils.alloca_once(builder, context.get_data_type(record))
        memory.align = 64
        return memory

    return record(layout), generate
