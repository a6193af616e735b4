"""What the threads of a block do together. All of them must make each call."""

import numpy as np
from numba import cuda

from engine.arrays import Int32s, Int64s
from engine.gpu.runtime import MOST_THREADS, device_function
from engine.jit import as_int64


@device_function
def add_to(totals: Int64s, place: int, value: int) -> None:
    """One atomic add for the whole block, since those on one address queue up."""
    values = cuda.shared.array(MOST_THREADS, np.int64)
    values[cuda.threadIdx.x] = value
    cuda.syncthreads()
    if cuda.threadIdx.x == 0:
        total = as_int64(0)
        for thread in range(cuda.blockDim.x):
            total += values[thread]
        cuda.atomic.add(totals, place, total)
    cuda.syncthreads()


@device_function
def raise_to(largest: Int64s, place: int, value: int) -> None:
    values = cuda.shared.array(MOST_THREADS, np.int64)
    values[cuda.threadIdx.x] = value
    cuda.syncthreads()
    if cuda.threadIdx.x == 0:
        peak = values[0]
        for thread in range(cuda.blockDim.x):
            peak = max(peak, values[thread])
        cuda.atomic.max(largest, place, peak)
    cuda.syncthreads()


@device_function
def scan(value: int) -> tuple[int, int]:
    """The sum over earlier threads, and over all."""
    values = cuda.shared.array(MOST_THREADS, np.int64)
    values[cuda.threadIdx.x] = value
    cuda.syncthreads()
    earlier = total = as_int64(0)
    for thread in range(cuda.blockDim.x):
        if thread == cuda.threadIdx.x:
            earlier = total
        total += values[thread]
    cuda.syncthreads()
    return earlier, total


@device_function
def reserve(counters: Int32s, place: tuple[int, int], count: int) -> int:
    """Take `count` numbers from a counter and return the first. A block's numbers are adjacent."""
    taken = cuda.shared.array(2, np.int32)
    if cuda.threadIdx.x == 0:
        taken[0] = 0
    cuda.syncthreads()
    offset = cuda.atomic.add(taken, 0, np.int32(count))
    cuda.syncthreads()
    if cuda.threadIdx.x == 0:
        taken[1] = cuda.atomic.add(counters, place, taken[0])
    cuda.syncthreads()
    return as_int64(taken[1] + offset)


@device_function
def winning_rank(gain: float, rank: int) -> int:
    """The rank that came with the highest gain; among equals, the lowest."""
    gains = cuda.shared.array(MOST_THREADS, np.float64)
    ranks = cuda.shared.array(MOST_THREADS, np.int64)
    gains[cuda.threadIdx.x], ranks[cuda.threadIdx.x] = gain, rank
    cuda.syncthreads()
    best_gain, best_rank = gains[0], ranks[0]
    for thread in range(cuda.blockDim.x):
        if outranks(gains[thread], ranks[thread], best_gain, best_rank):
            best_gain, best_rank = gains[thread], ranks[thread]
    cuda.syncthreads()
    return as_int64(best_rank)


@device_function
def outranks(gain: float, rank: int, other_gain: float, other_rank: int) -> bool:
    return gain > other_gain or (gain == other_gain and rank < other_rank)


@device_function
def own_run(count: int) -> tuple[int, int]:
    """This thread's part of `count` items, when each takes adjacent ones."""
    each = (count + cuda.blockDim.x - 1) // cuda.blockDim.x
    return min(count, cuda.threadIdx.x * each), min(count, (cuda.threadIdx.x + 1) * each)
