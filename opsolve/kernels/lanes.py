"""A Numba value of 16 floats, or a group of 64, that lives in SIMD registers.

LLVM does not vectorise a loop over stencil taps known only at run time, nor runs as short as
a scratch is wide. With this type a kernel says so itself; LLVM splits the 16 lanes over the
registers that the processor has. Arrays are indexed as flat, and bounds are not checked.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 16
GROUP = 4  # Sweeps take this many sets of lanes at a time.
ALL = (1 << LANES) - 1
_INT32 = ir.IntType(32)


class _Lanes(types.Type):
    def __init__(self, dtype: Any, count: int = LANES) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(name=f"lanes({dtype}, {count})")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        scalar = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(scalar, lanes.count))


def _address(context: Any, builder: Any, signature: Any, arguments: Any, pointee: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    index = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [index]), pointee.as_pointer())


def _shuffle(builder: Any, a: Any, b: Any, order: Sequence[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_INT32, len(order)), list(order)))


def _spread(context: Any, builder: Any, value: Any, kind: Any, lanes: _Lanes) -> Any:
    """Give the type `lanes` to a scalar, or to lanes of another precision or, repeated, fewer."""
    if not isinstance(kind, _Lanes):
        vector = ir.Constant(context.get_value_type(lanes), ir.Undefined)
        scalar = context.cast(builder, value, kind, lanes.dtype)
        vector = builder.insert_element(vector, scalar, _INT32(0))
        return _shuffle(builder, vector, vector, [0] * lanes.count)
    if kind.count != lanes.count:
        value = _shuffle(builder, value, value, [i % kind.count for i in range(lanes.count)])
    if kind.dtype == lanes.dtype:
        return value
    cast = builder.fpext if kind.dtype.bitwidth < lanes.dtype.bitwidth else builder.fptrunc
    return cast(value, context.get_value_type(lanes))


def _loader(count: int) -> Callable[..., Any]:
    """Make `f(array, index)`, which returns `array.flat[index : index + count]`."""

    @intrinsic
    def load(typing: Any, array: Any, index: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            vector = context.get_value_type(signature.return_type)
            return builder.load(_address(context, builder, signature, arguments, vector), align=1)

        return _Lanes(array.dtype, count)(array, index), build

    return load


load, load_group = _loader(LANES), _loader(GROUP * LANES)


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Write lanes, or a scalar 16 times, from `array.flat[index]` on."""
    lanes = _Lanes(array.dtype, getattr(value, "count", LANES))

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = _spread(context, builder, arguments[2], value, lanes)
        builder.store(vector, _address(context, builder, signature, arguments, vector.type), 1)

    return types.none(array, index, value), build


@intrinsic
def stream(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """As `store`, at a cache line, without reading it first. `fence` must follow."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, arguments[2].type)
        done = builder.store(arguments[2], address, 64)
        done.set_metadata("nontemporal", builder.module.add_metadata([_INT32(1)]))

    return types.none(array, index, value), build


@intrinsic
def fence(typing: Any) -> Any:
    """Let other threads see what was streamed."""
    return types.none(), lambda context, builder, *_: builder.fence("seq_cst") and None


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Ask for a group from `array.flat[index]` on, which may lie past the end, to be cached."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        octet = ir.IntType(8)
        byte = octet.as_pointer()
        kind = ir.FunctionType(ir.VoidType(), [byte, _INT32, _INT32, _INT32])
        call = builder.module.declare_intrinsic("llvm.prefetch", [byte], kind)
        first = _address(context, builder, signature, arguments, octet)
        for line in range(array.dtype.bitwidth // 8):
            builder.call(call, [builder.gep(first, [_INT32(64 * line)]), *map(_INT32, (0, 3, 1))])

    return types.none(array, index), build


@intrinsic
def zeros(typing: Any, array: Any) -> Any:
    """Return zero lanes of the array's type."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return ir.Constant(context.get_value_type(signature.return_type), None)

    return _Lanes(array.dtype)(array), build


@intrinsic
def blend(typing: Any, bits: Any, chosen: Any, other: Any) -> Any:
    """Take `chosen` in the lanes whose bit is set and `other` elsewhere; one may be a scalar."""
    lanes = chosen if isinstance(chosen, _Lanes) else other

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = context.cast(builder, arguments[0], bits, types.Integer(f"uint{lanes.count}"))
        return builder.select(
            builder.bitcast(word, ir.VectorType(ir.IntType(1), lanes.count)),
            _spread(context, builder, arguments[1], chosen, lanes),
            _spread(context, builder, arguments[2], other, lanes),
        )

    return lanes(bits, chosen, other), build


@intrinsic
def above(typing: Any, value: Any, limit: Any) -> Any:
    """Return one bit a lane, set where `value > limit`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        other = _spread(context, builder, arguments[1], limit, value)
        return builder.bitcast(builder.fcmp_ordered(">", arguments[0], other), ir.IntType(LANES))

    return types.uint16(value, limit), build


@intrinsic
def nonzero(typing: Any, value: Any) -> Any:
    """Return one bit a lane of integers, set where it is not zero."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        differs = builder.icmp_unsigned("!=", arguments[0], ir.Constant(arguments[0].type, None))
        return builder.bitcast(differs, ir.IntType(LANES))

    return types.uint16(value), build


@intrinsic
def magnitude(typing: Any, value: Any) -> Any:
    """Return each lane's absolute value."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, name = arguments[0].type, f"llvm.fabs.v{LANES}f{value.dtype.bitwidth}"
        fabs = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(vector, [vector]), name
        )
        return builder.call(fabs, arguments)

    return value(value), build


@intrinsic(prefer_literal=True)
def shifted(typing: Any, a: Any, b: Any, first: Any) -> Any:
    """Return the lanes that begin a constant `first` cells after a's, where b's begin 16 after."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        cells = range(first.literal_value, first.literal_value + a.count)
        order = [cell if cell < a.count else a.count + cell - LANES for cell in cells]
        return _shuffle(builder, arguments[0], arguments[1], order)

    return a(a, b, first), build


def _rearrangement(source: Callable[[int, int], int]) -> Callable[..., Any]:
    """Make `f(a, b)`, whose lane i of n is lane `source(i, n)` of a followed by b."""

    @intrinsic
    def rearrange(typing: Any, a: Any, b: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            order = [source(i, a.count) for i in range(a.count)]
            return _shuffle(builder, arguments[0], arguments[1], order)

        return a(a, b), build

    return rearrange


evens = _rearrangement(lambda i, n: 2 * i)
odds = _rearrangement(lambda i, n: 2 * i + 1)
delayed = _rearrangement(lambda i, n: n - 1 + i)  # b, one lane later, after a's last.
weave_low = _rearrangement(lambda i, n: i // 2 + i % 2 * n)
weave_high = _rearrangement(lambda i, n: (i + n) // 2 + i % 2 * n)


def _define(symbol: Callable[..., Any], instruction: str) -> None:
    """Give lanes an arithmetic operator, with lanes or a scalar on the other side.

    The result has the type of the first lanes.
    """

    @intrinsic
    def apply(typing: Any, a: Any, b: Any) -> Any:
        lanes = a if isinstance(a, _Lanes) else b

        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            left = _spread(context, builder, arguments[0], a, lanes)
            right = _spread(context, builder, arguments[1], b, lanes)
            return getattr(builder, instruction)(left, right, flags=("contract",))

        return lanes(a, b), build

    @overload(symbol)
    def choose(a, b):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
        # Numba wants the same signature, annotations included, as the lambda's.
        if isinstance(a, _Lanes) or isinstance(b, _Lanes):
            return lambda a, b: apply(a, b)
        return None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
