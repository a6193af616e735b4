"""Short vectors as values in kernels, for loops that the compiler would not vectorise by itself.

These are LLVM's portable vector types: they become AVX-512, AVX2 or NEON, whichever the processor has.
Positions count elements from the start of a contiguous array, whatever its shape, and are not checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Typed = tuple[Any, Callable[..., Any]] | None
_INT32 = ir.IntType(32)


def instruction(definition: Callable[..., Typed]) -> Callable[..., Any]:
    """Declare a function that emits LLVM instructions in place of a call. It exists only inside kernels."""
    emitter: Callable[..., Any] = intrinsic(prefer_literal=True)(definition)
    return emitter


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.lanes))


def address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """The address of `array[position]`, where those are an instruction's first two arguments."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(array.data, [context.cast(builder, arguments[1], signature.args[1], types.int64)])


def broadcast(builder: Any, scalar: Any, lanes: int) -> Any:
    single = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, lanes), None), scalar, _INT32(0))
    return builder.shuffle_vector(single, single, ir.Constant(ir.VectorType(_INT32, lanes), None))


@instruction
def load(_: Any, array: Any, position: Any, lanes: Any) -> Typed:
    """`lanes` elements from `position` on. `lanes` must be a constant."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = Vector(array.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = address(context, builder, signature, arguments)
        return builder.load(builder.bitcast(pointer, context.get_value_type(vector).as_pointer()), align=1)

    return vector(array, position, lanes), emit


@instruction
def store(_: Any, array: Any, position: Any, vector: Any) -> Typed:
    if vector.dtype != array.dtype:
        return None

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = address(context, builder, signature, arguments)
        builder.store(arguments[2], builder.bitcast(pointer, arguments[2].type.as_pointer()), align=1)

    return types.void(array, position, vector), emit


@instruction
def splat(_: Any, scalar: Any, lanes: Any) -> Typed:
    """A vector with `scalar` in every lane."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return broadcast(builder, arguments[0], lanes.literal_value)

    return Vector(types.unliteral(scalar), lanes.literal_value)(scalar, lanes), emit


@instruction
def count_at_most(_: Any, vector: Any, limit: Any) -> Typed:
    """How many lanes of a float vector are <= `limit`. A NaN on either side counts for nothing."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        passed = builder.fcmp_ordered("<=", arguments[0], broadcast(builder, arguments[1], vector.lanes))
        bits = builder.bitcast(passed, ir.IntType(vector.lanes))
        return builder.ctpop(builder.zext(bits, ir.IntType(64)))

    return types.int64(vector, vector.dtype), emit


@instruction
def prefetch(_: Any, array: Any, position: Any) -> Typed:
    """Start fetching `array[position]` into the cache. A position out of range is harmless."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = builder.bitcast(address(context, builder, signature, arguments), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, _INT32, _INT32, _INT32])
        for_reading, keep_close, is_data = _INT32(0), _INT32(3), _INT32(1)
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [pointer, for_reading, keep_close, is_data])

    return types.void(array, position), emit


def _define_operator(symbol: Callable[[Any, Any], Any], llvm_name: str) -> None:
    """Let an operator work lane by lane on two integer vectors of one type."""

    def result_type(left: Any, right: Any) -> Any:
        suitable = isinstance(left, Vector) and left == right and isinstance(left.dtype, types.Integer)
        return left if suitable else None

    type_callable(symbol)(lambda _context: result_type)
    lower_builtin(symbol, Vector, Vector)(lambda _context, builder, _types, pair: getattr(builder, llvm_name)(*pair))


for _symbol, _llvm_name in {
    operator.add: "add",
    operator.sub: "sub",
    operator.and_: "and_",
    operator.or_: "or_",
    operator.xor: "xor",
}.items():
    _define_operator(_symbol, _llvm_name)


@instruction
def lane(_: Any, vector: Any, number: Any) -> Typed:
    return vector.dtype(vector, number), lambda _context, builder, _types, pair: builder.extract_element(*pair)


@instruction
def pair(_: Any, first: Any, second: Any) -> Typed:
    """A vector of two lanes."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.insert_element(broadcast(builder, arguments[0], 2), arguments[1], _INT32(1))

    return Vector(first, 2)(first, first), emit


@instruction
def blend(_: Any, bits: Any, where_set: Any, where_clear: Any) -> Typed:
    """Lane i of `where_set` if bit i of the integer `bits` is set, else of `where_clear`."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        low_bits = builder.trunc(arguments[0], ir.IntType(where_set.lanes))
        return builder.select(builder.bitcast(low_bits, ir.VectorType(ir.IntType(1), where_set.lanes)), *arguments[1:])

    return where_set(bits, where_set, where_set), emit


def targets_avx512(context: Any) -> bool:
    return "+avx512f" in context.codegen().magic_tuple()[2]


@instruction
def has_avx512(_: Any) -> Typed:
    """A constant, so the branch not taken costs nothing."""
    return types.boolean(), lambda context, *_: ir.IntType(1)(targets_avx512(context))
