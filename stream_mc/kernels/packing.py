"""A tuple of arrays as one argument. Passing each array costs a brief kernel about 15 ns.

The packed form holds only addresses, so whoever keeps it must keep the arrays too.
"""

from collections.abc import Callable
from typing import Any, cast

import numba
from numba.extending import intrinsic

from stream_mc._common.arrays import Ints

WORDS_AN_ARRAY = 9
"""Enough for one with two dimensions."""


def _place(context: Any, builder: Any, words_type: Any, words: Any, kind: Any) -> Any:
    held = context.get_value_type(kind)
    assert context.get_abi_sizeof(held) <= 8 * WORDS_AN_ARRAY * len(kind)
    data = context.make_array(words_type)(context, builder, words).data
    return builder.bitcast(data, held.as_pointer())


@intrinsic  # type: ignore[untyped-decorator]
def pack(_: Any, words: Any, arrays: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        builder.store(arguments[1], _place(context, builder, words, arguments[0], arrays))
        return context.get_dummy_value()

    return numba.void(words, arrays), generate


def unpacker(example: tuple[Any, ...]) -> Callable[[Ints], Any]:
    """For kernels: the inverse of `pack`, for arrays of the example's types."""
    kind = numba.typeof(example)

    def unpack(_: Any, words: Any) -> Any:
        def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            return builder.load(_place(context, builder, words, arguments[0], kind))

        return kind(words), generate

    return cast(Callable[[Ints], Any], intrinsic(unpack))
