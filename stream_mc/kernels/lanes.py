"""Short vectors as values, for kernels: `store(weights, load(weights, 16) + rate * inputs)`.

numba leaves short loops scalar, and may not reorder a sum without `fastmath`. These compile to
the widest instructions the CPU has, yet round the same on all, because `total` fixes its order.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

Lanes: TypeAlias = Any
"""Supports + - * /, lane by lane. A scalar operand stands for itself in every lane."""

_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic(prefer_literal=True)


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Lanes({dtype}, {width})")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: _LanesType) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.width))


def _address(context: Any, builder: Any, array_type: Any, array: Any, lanes: _LanesType) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(data, context.get_value_type(lanes).as_pointer())


def _pick(builder: Any, vector: Any, lanes: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), lanes)
    return builder.shuffle_vector(vector, vector, mask)


@_intrinsic
def load(_: Any, array: Any, width: Any) -> Any:
    """The first `width` items of a contiguous array. `width` is a constant power of two."""
    if not isinstance(width, types.IntegerLiteral) or not array.is_contig:
        return None
    lanes = _LanesType(array.dtype, width.literal_value)

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, arguments[0], lanes), align=1)

    return lanes(array, width), generate


@_intrinsic
def store(_: Any, array: Any, lanes: Any) -> Any:
    """Write lanes over the start of a contiguous array of the same type."""
    if array.dtype != lanes.dtype or not array.is_contig:
        return None

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, array, arguments[0], lanes)
        builder.store(arguments[1], address, align=1)
        return context.get_dummy_value()

    return types.none(array, lanes), generate


def _by_halves(emit: Callable[..., Any]) -> Callable[..., Any]:
    """An intrinsic that joins the upper half of the lanes to the lower, until one is left."""

    def typed(_: Any, lanes: Any) -> Any:
        def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            vector, width = arguments[0], lanes.width
            while width := width // 2:
                lower, upper = list(range(width)), list(range(width, 2 * width))
                vector = emit(builder, _pick(builder, vector, lower), _pick(builder, vector, upper))
            return builder.extract_element(vector, ir.IntType(32)(0))

        return lanes.dtype(lanes), generate

    return _intrinsic(typed)


def _lesser(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", first, second), first, second)


total = _by_halves(ir.IRBuilder.fadd)
least = _by_halves(_lesser)


@_intrinsic
def narrow(_: Any, lanes: Any) -> Any:
    """float64 lanes, rounded to float32."""
    narrowed = _LanesType(types.float32, lanes.width)

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.fptrunc(arguments[0], context.get_value_type(narrowed))

    return narrowed(lanes), generate


def _lane_by_lane(emit: Callable[..., Any]) -> Callable[..., Any]:
    """An intrinsic of two operands, of which one may be a scalar."""

    def typed(_: Any, left: Any, right: Any) -> Any:
        lanes = left if isinstance(left, _LanesType) else right

        def spread(context: Any, builder: Any, kind: Any, value: Any) -> Any:
            if kind == lanes:
                return value
            empty = ir.Constant(context.get_value_type(lanes), ir.Undefined)
            scalar = context.cast(builder, value, kind, lanes.dtype)
            first = builder.insert_element(empty, scalar, ir.IntType(32)(0))
            return _pick(builder, first, [0] * lanes.width)

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            operands = zip(signature.args, arguments, strict=True)
            return emit(builder, *(spread(context, builder, *operand) for operand in operands))

        return lanes(left, right), generate

    return _intrinsic(typed)


maximum = _lane_by_lane(lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), x, y))
minimum = _lane_by_lane(_lesser)
below = _lane_by_lane(lambda b, x, y: b.uitofp(b.fcmp_ordered("<", x, y), x.type))
"""1 where the first is less than the second, and 0 elsewhere."""


def _define(operators: list[Any], emit: Callable[..., Any]) -> None:
    apply = _lane_by_lane(emit)

    def choose(left: Any, right: Any) -> Any:
        if isinstance(left, _LanesType) or isinstance(right, _LanesType):
            return lambda left, right: apply(left, right)
        return None

    for symbol in operators:
        overload(symbol, strict=False, jit_options={"forceinline": True})(choose)


_define([operator.add, operator.iadd], ir.IRBuilder.fadd)
_define([operator.sub, operator.isub], ir.IRBuilder.fsub)
_define([operator.mul, operator.imul], ir.IRBuilder.fmul)
_define([operator.truediv], ir.IRBuilder.fdiv)
