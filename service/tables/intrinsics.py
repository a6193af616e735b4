"""What the readers' kernels need, beyond engine/simd.py, to look at many bytes at once. None checks bounds."""

from typing import Any

from llvmlite import ir
from numba import types

from engine.simd import Typed, Vector, address, broadcast, instruction

_BYTE, _WORD = ir.IntType(8), ir.IntType(64)


@instruction
def bytes_between(_: Any, window: Any, low: Any, high: Any) -> Typed:
    """A mask whose bit i says that low <= window[i] <= high."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        least, most = (broadcast(builder, builder.trunc(bound, _BYTE), window.lanes) for bound in arguments[1:])
        within = builder.icmp_unsigned("<=", builder.sub(arguments[0], least), builder.sub(most, least))
        return builder.zext(builder.bitcast(within, ir.IntType(window.lanes)), _WORD)

    return types.int64(window, types.int64, types.int64), emit


@instruction
def digit_groups(_: Any, window: Any) -> Typed:
    """The number that each eight digits spell: pairs are merged, then pairs of pairs, then halves."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        groups = arguments[0]
        for digits in 1, 2, 4:
            pairs = ir.VectorType(ir.IntType(16 * digits), window.lanes // digits // 2)
            groups = builder.bitcast(groups, pairs)
            first, second = builder.and_(groups, pairs(256**digits - 1)), builder.lshr(groups, pairs(8 * digits))
            groups = builder.add(builder.mul(first, pairs(10**digits)), second)
        return groups

    return Vector(types.int64, window.lanes // 8)(window), emit


@instruction
def eight_bytes(_: Any, text: Any, at: Any) -> Typed:
    """text[at : at + 8] as one little-endian integer."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = address(context, builder, signature, arguments)
        return builder.load(builder.bitcast(pointer, _WORD.as_pointer()), align=1)

    return types.int64(text, at), emit


@instruction
def lowest_bit(_: Any, mask: Any) -> Typed:
    """The position of the lowest set bit, or 64."""
    return types.int64(types.int64), lambda _context, builder, _types, only: builder.cttz(only[0], ir.IntType(1)(0))


@instruction
def count_bits(_: Any, mask: Any) -> Typed:
    return types.int64(types.int64), lambda _context, builder, _types, only: builder.ctpop(only[0])


@instruction
def multiply_add(_: Any, first: Any, second: Any, addend: Any) -> Typed:
    """first * second + addend, rounded once."""
    return types.float64(*[types.float64] * 3), lambda _context, builder, _types, terms: builder.fma(*terms)
