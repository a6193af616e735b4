"""Barriers and locks for threads that stay inside one kernel, where a hand-over takes nanoseconds."""

from typing import Any

from numba import types

from engine.arrays import Int64s
from engine.jit import inline, subroutine
from engine.simd import Typed, address, instruction

_SPINS, _YIELDS, _NAP_MICROSECONDS = 4_000, 8_000, 50
_give_way = types.ExternalFunction("sched_yield", types.int32())
_sleep = types.ExternalFunction("usleep", types.int32(types.uint32))


@instruction
def fetch_add(_: Any, counters: Any, position: Any, amount: Any) -> Typed:
    """Add to a counter atomically, and return what it held before."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.atomic_rmw("add", address(context, builder, signature, arguments), arguments[2], "acq_rel")

    return types.int64(counters, position, types.int64), emit


@instruction
def _observe(_: Any, counters: Any, position: Any) -> Typed:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(address(context, builder, signature, arguments), "acquire", 8)

    return types.int64(counters, position), emit


@subroutine
def _wait_until(counters: Int64s, position: int, target: int) -> None:
    """Spin at first, then give way: the awaited thread may need this very core."""
    tries = 0
    while _observe(counters, position) < target:
        tries += 1
        if tries > _YIELDS:
            _sleep(_NAP_MICROSECONDS)
        elif tries > _SPINS:
            _give_way()


@inline
def barrier(counters: Int64s, position: int, members: int) -> None:
    """Wait for all members. The counter only ever rises, so it needs no reset."""
    if members > 1:
        arrival = fetch_add(counters, position, 1)
        _wait_until(counters, position, (arrival // members + 1) * members)


@inline
def acquire(locks: Int64s, number: int) -> int:
    """Take a lock, which is a pair of counters. Returns how many times it has been held before."""
    turn: int = fetch_add(locks, 2 * number, 1)
    _wait_until(locks, 2 * number + 1, turn)
    return turn


@inline
def release(locks: Int64s, number: int) -> None:
    fetch_add(locks, 2 * number + 1, 1)
