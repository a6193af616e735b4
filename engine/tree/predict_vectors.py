"""Vector instructions for scoring and explaining a block of rows, beyond those of `engine.simd`."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy.typing import DTypeLike, NDArray

from engine.simd import Typed, Vector, address, broadcast, instruction

TABLE_SIZE = 64
_INT32 = ir.IntType(32)


def aligned_empty(size: int, dtype: DTypeLike) -> NDArray[Any]:
    """A flat array that starts on a cache line, so that no vector straddles two."""
    n_bytes = size * np.dtype(dtype).itemsize
    room = np.empty(n_bytes + 64, np.uint8)
    start = -room.ctypes.data % 64
    return room[start : start + n_bytes].view(dtype)


@instruction
def plus(_: Any, left: Any, right: Any) -> Typed:
    return left(left, left), lambda _context, builder, _signature, pair: builder.fadd(*pair)


@instruction
def times(_: Any, left: Any, right: Any) -> Typed:
    return left(left, left), lambda _context, builder, _signature, pair: builder.fmul(*pair)


@instruction
def blend(_: Any, bits: Any, where_set: Any, where_clear: Any) -> Typed:
    """Lane i of `where_set` if bit i of the integer `bits` is set, else of `where_clear`."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        low_bits = builder.trunc(arguments[0], ir.IntType(where_set.lanes))
        return builder.select(builder.bitcast(low_bits, ir.VectorType(ir.IntType(1), where_set.lanes)), *arguments[1:])

    return where_set(bits, where_set, where_set), emit


@instruction
def bits_at_least(_: Any, vector: Any, limit: Any) -> Typed:
    """A bit for each of 64 floats, set if it is >= `limit`. NaN never is."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        passed = builder.fcmp_ordered(">=", arguments[0], broadcast(builder, arguments[1], 64))
        return builder.bitcast(passed, ir.IntType(64))

    return types.uint64(Vector(vector.dtype, 64), vector.dtype), emit


@instruction
def look_up(_: Any, table: Any, start: Any, numbers: Any) -> Typed:
    """`table[start + number]` for 16 int32 numbers below TABLE_SIZE. It may read that many float32s from `start`."""
    found = Vector(types.float32, 16)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first, lanes, kind = (
            address(context, builder, signature, arguments),
            arguments[2],
            context.get_value_type(found),
        )
        if "+avx512f" not in context.codegen().magic_tuple()[2]:
            result = ir.Constant(kind, None)
            for lane in map(_INT32, range(16)):
                item = builder.load(builder.gep(first, [builder.extract_element(lanes, lane)]))
                result = builder.insert_element(result, item, lane)
            return result
        # The table fits in four registers, and one instruction picks from two.
        pick_type = ir.FunctionType(kind, [kind, lanes.type, kind])
        pick = cgutils.get_or_insert_function(builder.module, pick_type, "llvm.x86.avx512.vpermi2var.ps.512")
        quarters = builder.bitcast(first, kind.as_pointer())
        parts = [builder.load(builder.gep(quarters, [_INT32(quarter)]), align=1) for quarter in range(4)]
        low, high = (builder.call(pick, [parts[half], lanes, parts[half + 1]]) for half in (0, 2))
        return builder.select(builder.icmp_unsigned("<", lanes, broadcast(builder, _INT32(32), 16)), low, high)

    return found(table, start, Vector(types.int32, 16)), emit
