"""Vector instructions on integers for growing trees, beyond those of `engine.simd`."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from engine.simd import Typed, Vector, instruction

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INT32, len(lanes))(lanes))


@instruction
def compress(_: Any, vector: Any, bits: Any) -> Typed:
    """The lanes whose bits are set, moved to the front. Quick only with AVX-512."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        kind, low_bits = arguments[0].type, builder.trunc(arguments[1], ir.IntType(vector.lanes))
        mask = builder.bitcast(low_bits, ir.VectorType(ir.IntType(1), vector.lanes))
        name = f"llvm.experimental.vector.compress.v{vector.lanes}i{vector.dtype.bitwidth}"
        function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind, mask.type, kind]), name)
        return builder.call(function, [arguments[0], mask, arguments[0]])

    return vector(vector, types.int64), emit


@instruction
def nonzero_bits(_: Any, vector: Any) -> Typed:
    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        nonzero = builder.icmp_unsigned("!=", arguments[0], arguments[0].type(None))
        return builder.zext(builder.bitcast(nonzero, ir.IntType(vector.lanes)), _INT64)

    return types.int64(vector), emit


@instruction
def count_bits(_: Any, bits: Any) -> Typed:
    return types.int64(types.int64), lambda _context, builder, _signature, arguments: builder.ctpop(arguments[0])


@instruction
def running_sums(_: Any, vector: Any) -> Typed:
    """Each lane plus all the lanes before it."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        sums, lanes = arguments[0], vector.lanes
        for step in (2**power for power in range(lanes.bit_length() - 1)):
            sums = builder.add(sums, _shuffle(builder, sums.type(None), sums, [*range(lanes - step, 2 * lanes - step)]))
        return sums

    return vector(vector), emit


@instruction
def last_everywhere(_: Any, vector: Any) -> Typed:
    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return _shuffle(builder, arguments[0], arguments[0], [vector.lanes - 1] * vector.lanes)

    return vector(vector), emit


@instruction
def alternate_lanes(_: Any, vector: Any, first: Any) -> Typed:
    """Every other lane from the constant `first` on."""
    if not isinstance(first, types.IntegerLiteral):
        return None

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return _shuffle(builder, arguments[0], arguments[0], [*range(first.literal_value, vector.lanes, 2)])

    return Vector(vector.dtype, vector.lanes // 2)(vector, first), emit


@instruction
def unpack_words(_: Any, words: Any) -> Typed:
    """The signed high and low halves of each int64 lane, in turn. A negative low half has borrowed from the high."""
    lanes = words.lanes

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        half = arguments[0].type([32] * lanes)
        low = builder.ashr(builder.shl(arguments[0], half), half)
        high = builder.ashr(builder.sub(arguments[0], low), half)
        return _shuffle(builder, high, low, [lane // 2 + lane % 2 * lanes for lane in range(2 * lanes)])

    return Vector(types.int64, 2 * lanes)(words), emit
