"""Machine operations with which the readers' kernels look at many bytes at once. None checks bounds."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

WINDOW = 32
"""How many bytes `bytes_between` reads."""

_BYTE, _WORD = ir.IntType(8), ir.IntType(64)


def _load(context: Any, builder: Any, array_type: Any, array: Any, at: Any, kind: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.load(builder.bitcast(builder.gep(data, [at]), kind.as_pointer()), align=1)


@intrinsic  # type: ignore[untyped-decorator]
def bytes_between(_typing: Any, text: Any, at: Any, low: Any, high: Any) -> Any:
    """A mask whose bit i says that low <= text[at + i] <= high."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        window, lane = ir.VectorType(_BYTE, WINDOW), ir.IntType(32)

        def spread(value: Any) -> Any:
            first = builder.insert_element(window(None), builder.trunc(value, _BYTE), lane(0))
            return builder.shuffle_vector(first, first, ir.VectorType(lane, WINDOW)(None))

        array, position, least, most = arguments
        found = _load(context, builder, signature.args[0], array, position, window)
        within = builder.icmp_unsigned("<=", builder.sub(found, spread(least)), spread(builder.sub(most, least)))
        return builder.zext(builder.bitcast(within, ir.IntType(WINDOW)), _WORD)

    return types.int64(text, types.int64, types.int64, types.int64), build


@intrinsic  # type: ignore[untyped-decorator]
def eight_bytes(_typing: Any, text: Any, at: Any) -> Any:
    """text[at : at + 8] as one little-endian integer."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _load(context, builder, signature.args[0], arguments[0], arguments[1], _WORD)

    return types.int64(text, types.int64), build


@intrinsic  # type: ignore[untyped-decorator]
def lowest_bit(_typing: Any, mask: Any) -> Any:
    """The position of the lowest set bit, or 64."""

    def build(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.int64(types.int64), build


@intrinsic  # type: ignore[untyped-decorator]
def multiply_add(_typing: Any, first: Any, second: Any, addend: Any) -> Any:
    """first * second + addend, rounded once."""

    def build(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.fma(*arguments)

    return types.float64(types.float64, types.float64, types.float64), build


@intrinsic  # type: ignore[untyped-decorator]
def copy_window(_typing: Any, text: Any, at: Any, out: Any, to: Any) -> Any:
    """out[to : to + WINDOW] = text[at : at + WINDOW]"""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        window = ir.VectorType(_BYTE, WINDOW)
        found = _load(context, builder, signature.args[0], arguments[0], arguments[1], window)
        data = context.make_array(signature.args[2])(context, builder, arguments[2]).data
        builder.store(found, builder.bitcast(builder.gep(data, [arguments[3]]), window.as_pointer()), align=1)

    return types.void(text, types.int64, out, types.int64), build
