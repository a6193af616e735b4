"""Float arithmetic on the vectors of `engine.simd`. A scalar beside a vector stands for itself in every lane."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import overload

from engine.simd import Typed, Vector, broadcast, instruction

LANES = 16


def _lane_by_lane(emit: Callable[..., Any], *operands: Any) -> Typed:
    """An instruction on float32s, of which any may be vectors."""
    result = next((operand for operand in operands if isinstance(operand, Vector)), types.float32)
    if any(getattr(operand, "dtype", operand) != types.float32 for operand in operands):
        return None

    def emit_widened(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        pairs = zip(operands, values, strict=True)
        return emit(builder, *(value if kind == result else broadcast(builder, value, LANES) for kind, value in pairs))

    return result(*operands), emit_widened


@instruction
def where_positive(_: Any, test: Any, chosen: Any, otherwise: Any) -> Typed:
    def emit(builder: Any, test: Any, chosen: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", test, ir.Constant(test.type, None)), chosen, otherwise)

    return _lane_by_lane(emit, test, chosen, otherwise)


@instruction
def magnitude(_: Any, value: Any) -> Typed:
    def emit(builder: Any, value: Any) -> Any:
        negated = builder.fneg(value)
        return builder.select(builder.fcmp_ordered(">", value, negated), value, negated)

    return _lane_by_lane(emit, value)


@instruction
def total(_: Any, vector: Any) -> Typed:
    """The sum of the lanes, taken half onto half on every processor."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        sums, integer, half = arguments[0], ir.IntType(32), LANES
        while half := half // 2:
            swap = ir.Constant(ir.VectorType(integer, LANES), [lane ^ half for lane in range(LANES)])
            sums = builder.fadd(sums, builder.shuffle_vector(sums, sums, swap))
        return builder.extract_element(sums, integer(0))

    return types.float32(vector), emit


def _define_operator(symbol: Callable[[Any, Any], Any], emit: Callable[..., Any]) -> None:
    apply = instruction(lambda _, left, right: _lane_by_lane(emit, left, right))

    def combine(left: Any, right: Any) -> Any:
        return apply(left, right)

    def choose(left: Any, right: Any) -> Any:
        return combine if Vector(types.float32, LANES) in (left, right) else None

    overload(symbol, jit_options={"forceinline": True, "_nrt": False})(choose)


_define_operator(operator.add, ir.IRBuilder.fadd)
_define_operator(operator.sub, ir.IRBuilder.fsub)
_define_operator(operator.mul, ir.IRBuilder.fmul)
_define_operator(operator.truediv, ir.IRBuilder.fdiv)
