"""Vector instructions for scoring and explaining a block of rows, beyond those of `engine.simd`."""

from itertools import accumulate
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy.typing import NDArray

from engine.simd import Typed, Vector, address, instruction, targets_avx512

TABLE_SIZE = 64
_INT32 = ir.IntType(32)
_FLOATS, _INT32S = ir.VectorType(ir.FloatType(), 16), ir.VectorType(_INT32, 16)


def aligned_arrays(*sizes: tuple[int, type[np.generic]]) -> list[NDArray[Any]]:
    """An empty array for each (length, dtype). Each starts on a cache line, so that no vector straddles two."""
    lengths = [-(-length * np.dtype(dtype).itemsize // 64) * 64 for length, dtype in sizes]
    room = np.empty(sum(lengths) + 64, np.uint8)
    starts = accumulate(lengths, initial=-room.ctypes.data % 64)
    return [np.ndarray(length, dtype, room, start) for (length, dtype), start in zip(sizes, starts, strict=False)]


@instruction
def plus(_: Any, left: Any, right: Any) -> Typed:
    return left(left, left), lambda _context, builder, _signature, pair: builder.fadd(*pair)


@instruction
def times(_: Any, left: Any, right: Any) -> Typed:
    return left(left, left), lambda _context, builder, _signature, pair: builder.fmul(*pair)


@instruction
def bits_at_least(_: Any, values: Any, limits: Any) -> Typed:
    """An integer with a bit per lane, set where `values` >= `limits`. NaN never is."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.bitcast(builder.fcmp_ordered(">=", *arguments), ir.IntType(values.lanes))

    return types.Integer.from_bitwidth(values.lanes, signed=False)(values, values), emit


@instruction
def transpose(
    _: Any, source: Any, start: Any, stride: Any, target: Any, target_start: Any, target_stride: Any
) -> Typed:
    """Copy 16 rows of 16 adjacent float32s from `source` to 16 such columns of `target`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def lines(side: slice) -> list[Any]:
            first = address(context, builder, types.void(*signature.args[side]), arguments[side])
            offsets = (builder.mul(arguments[side][2], ir.IntType(64)(line)) for line in range(16))
            return [builder.bitcast(builder.gep(first, [offset]), _FLOATS.as_pointer()) for offset in offsets]

        vectors = [builder.load(line, align=1) for line in lines(slice(0, 3))]
        halves = [_INT32S([lane // 2 + lane % 2 * 16 + half for lane in range(16)]) for half in (0, 8)]
        for _ in range(4):  # four perfect shuffles of 256 cards swap the two digits of each position
            vectors = [builder.shuffle_vector(vectors[n], vectors[n + 8], half) for n in range(8) for half in halves]
        for vector, line in zip(vectors, lines(slice(3, 6)), strict=True):
            builder.store(vector, line, align=1)

    return types.void(source, types.int64, types.int64, target, types.int64, types.int64), emit


@instruction
def look_up(_: Any, table: Any, start: Any, numbers: Any) -> Typed:
    """`table[start + number % TABLE_SIZE]` for 16 int32 numbers. It may read TABLE_SIZE float32s from `start`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first, lanes = address(context, builder, signature, arguments), arguments[2]
        if not targets_avx512(context):
            found, lanes = _FLOATS(None), builder.and_(lanes, _INT32S([TABLE_SIZE - 1] * 16))
            for lane in map(_INT32, range(16)):
                item = builder.load(builder.gep(first, [builder.extract_element(lanes, lane)]))
                found = builder.insert_element(found, item, lane)
            return found
        # The table fits in four registers, and one instruction picks from two.
        pick_type = ir.FunctionType(_FLOATS, [_FLOATS, _INT32S, _FLOATS])
        pick = cgutils.get_or_insert_function(builder.module, pick_type, "llvm.x86.avx512.vpermi2var.ps.512")
        quarters = builder.bitcast(first, _FLOATS.as_pointer())
        parts = [builder.load(builder.gep(quarters, [_INT32(quarter)]), align=1) for quarter in range(4)]
        low, high = (builder.call(pick, [parts[half], lanes, parts[half + 1]]) for half in (0, 2))
        return builder.select(
            builder.icmp_unsigned("==", builder.and_(lanes, _INT32S([32] * 16)), _INT32S(None)), low, high
        )

    return Vector(types.float32, 16)(table, start, Vector(types.int32, 16)), emit


@instruction
def pieces(_: Any, masks: Any, start: Any) -> Typed:
    """The mask at `masks[start]`, to be read or written 16 rows at a time."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(address(context, builder, signature, arguments), ir.IntType(16).as_pointer())

    return types.CPointer(types.uint16)(masks, start), emit
