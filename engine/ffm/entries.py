"""Entries in training: a weight, factors and optimiser state for each slot, in flat arrays that threads share.

Threads take no locks. They would spend their time passing the cache lines of frequent features to and fro, so each
works on its own copy of those, and now and then adds what it has learnt to the shared entry.
"""

from typing import NamedTuple

import numpy as np

from engine.arrays import Float32s, Int32s, Int64s, Records, aligned_zeros, record_type
from engine.ffm.encoding import SLOT
from engine.ffm.optimisers import FTRL, Rule, solve_ftrl
from engine.ffm.pairs import Shape
from engine.hashing import mix
from engine.jit import index, kernel, subroutine
from engine.objectives.lanes import LANES
from engine.simd import load, store
from engine.threads import Team

ENTRY = record_type(  # one cache line
    weight="f8",
    weight_squares="f8",  # of its gradients
    z="f8",  # FTRL's
    factor_squares="f8",  # one sum for all factors: half the memory of a sum for each, and one square root
    weight_decay="f8",  # the slope of the penalty, per unit of weight and per row
    factor_decay="f8",
    # Of a thread's copy. The next slot holds the entry as it was when they last agreed.
    drift="f8",  # about how much of an error the copy has corrected since then
    original="i4",
    is_copy="i4",
)


class Entries(NamedTuple):
    records: Records  # (n_slots + copies,) ENTRY
    factors: Float32s  # (n_slots + copies, stride)


def entry_bytes(shape: Shape) -> int:
    return ENTRY.itemsize + 4 * shape.stride


def zero_entries(count: int, shape: Shape) -> Entries:
    factors = aligned_zeros(count * shape.stride, np.float32).reshape(count, shape.stride)
    return Entries(aligned_zeros(count, ENTRY), factors)


def factor_mask(shape: Shape, n_factors: int) -> Float32s:
    """(stride,): 1 for a factor, 0 for padding."""
    at = np.arange(shape.stride)
    return ((at < shape.n_fields * shape.width) & (at % shape.width < n_factors)).astype(np.float32)


def randomise(factors: Float32s, limits: Float32s, key: np.uint64, team: Team) -> None:
    """Draw each factor evenly from between its limit and minus that."""
    team.map_rows(lambda start, stop: _draw(factors, start, stop, limits, key), len(factors), 4096)


@kernel
def _draw(factors: Float32s, start: int, stop: int, limits: Float32s, key: np.uint64) -> None:
    stride = len(limits)
    for slot in range(start, stop):
        for at in range(stride):
            factors[index(slot), at] = (
                np.float32(np.int32(mix(key, slot * stride + at))) * np.float32(2**-31) * limits[at]
            )


class Copies(NamedTuple):
    """One thread's view of the entries."""

    places: Int32s  # as the encoding's, but frequent features point at this thread's copies
    start: int  # the first copy is of the bias
    stop: int


def make_copies(entries: Entries, places: Int32s, n_slots: int, frequent: Int64s, rank: int) -> Copies:
    """Copies of the `frequent` slots, in the spare entries after `n_slots`."""
    start = n_slots + 2 * len(frequent) * rank
    stop = start + 2 * len(frequent)
    originals = np.repeat(frequent, 2)
    entries.records[start:stop], entries.factors[start:stop] = entries.records[originals], entries.factors[originals]
    entries.records["original"][start:stop], entries.records["is_copy"][start:stop] = originals, 1
    redirected, places = np.arange(n_slots), places.copy()
    redirected[frequent] = range(start, stop, 2)
    places[:, SLOT] = redirected[places[:, SLOT]]
    return Copies(places, start, stop)


@subroutine
def merge(entries: Entries, slot: int, rule: Rule) -> None:
    """Add a copy's changes to the shared entry, and take up those of other threads."""
    records, factors = entries
    copy, agreed = records[index(slot)], records[index(slot + 1)]
    shared, stride = records[index(copy.original)], factors.shape[1]
    shared.weight += copy.weight - agreed.weight
    shared.weight_squares += copy.weight_squares - agreed.weight_squares
    shared.z += copy.z - agreed.z
    shared.factor_squares += copy.factor_squares - agreed.factor_squares
    if rule.optimiser == FTRL:
        solve_ftrl(rule, shared)
    copy.weight = agreed.weight = shared.weight
    copy.weight_squares = agreed.weight_squares = shared.weight_squares
    copy.z = agreed.z = shared.z
    copy.factor_squares = agreed.factor_squares = shared.factor_squares
    copy.drift = 0
    for at in range(0, stride, LANES):
        in_copy, in_shared = slot * stride + at, copy.original * stride + at
        change = load(factors, in_copy, LANES) - load(factors, in_copy + stride, LANES)
        merged = load(factors, in_shared, LANES) + change
        store(factors, in_shared, merged)
        store(factors, in_copy, merged)
        store(factors, in_copy + stride, merged)


@kernel
def merge_all(entries: Entries, start: int, stop: int, rule: Rule) -> None:
    for slot in range(start, stop, 2):
        merge(entries, slot, rule)
