"""The pairwise terms of one row, arranged so that every pass runs over contiguous memory.

An entry's factors are one vector for each field, side by side. Feature i of field a meets, in field b, the sum over
that field's other features j of x_j V[j, a]. Those sums are gathered once, into row a of `partners`, in the order of
V[i]. Then i's share of the score is x_i <V[i], partners[a]> / 2, and the gradient for V[i] is x_i partners[a].
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from engine.arrays import Float32s, Int32s, aligned_zeros
from engine.ffm.encoding import BIAS, FIELD, SLOT, Rows
from engine.jit import index, inline, subroutine
from engine.objectives.elementary import ZERO
from engine.objectives.lanes import LANES, total
from engine.simd import Typed, broadcast, instruction, load, prefetch, splat, store

MAX_PARTNERS = 1 << 26
"""Floats of working memory for one row, which grow with the square of the fields."""

_QUAD = 4
_ABSENT = -1


class Shape(NamedTuple):
    """Of an entry's factors. Padding is zero, and stays so."""

    n_fields: int
    width: int  # of one field's vector, padded
    stride: int  # of all of them, padded to whole cache lines


def shape_of(n_fields: int, factors: int) -> Shape:
    width = -(-factors // _QUAD) * _QUAD
    return Shape(n_fields, width, -(-n_fields * width // LANES) * LANES)


class Pairs(NamedTuple):
    """One thread's working memory."""

    partners: Float32s  # (n_fields, stride)
    own_sums: Float32s  # (n_fields, width) a field's partners within itself, no feature left out yet
    members: Int32s  # (n_fields,) how many features the row has in each field
    present: Int32s  # (n_fields,) the row's fields, listed


def make_pairs(shape: Shape) -> Pairs:
    n_fields, width, stride = shape
    partners = aligned_zeros(n_fields * stride, np.float32).reshape(n_fields, stride)
    return Pairs(partners, np.empty((n_fields, width), np.float32), *np.empty((2, n_fields), np.int32))


@instruction
def _plus_scaled(_: Any, addend: Any, vector: Any, scale: Any) -> Typed:
    """For float vectors of any one length."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.fadd(values[0], builder.fmul(values[1], broadcast(builder, values[2], vector.lanes)))

    return vector(addend, vector, types.float32), emit


@inline
def _spread(
    factors: Float32s, source: int, value: float, pairs: Pairs, field: int, n_present: int, width: int, adds: bool
) -> None:
    """Hand one feature's vectors out to the fields of the row."""
    partners, nothing = pairs.partners, np.float32(-0.0)  # adding -0 compiles to no instruction
    for position in range(n_present):
        other = pairs.present[position]
        vector, target = source + other * width, other * partners.shape[1] + field * width
        for at in range(0, width - width % LANES, LANES):
            wide = load(partners, target + at, LANES) if adds else splat(nothing, LANES)
            store(partners, target + at, _plus_scaled(wide, load(factors, vector + at, LANES), value))
        for at in range(width - width % LANES, width, _QUAD):
            quad = load(partners, target + at, _QUAD) if adds else splat(nothing, _QUAD)
            store(partners, target + at, _plus_scaled(quad, load(factors, vector + at, _QUAD), value))


@subroutine
def gather_partners(rows: Rows, row: int, places: Int32s, factors: Float32s, pairs: Pairs) -> None:
    partners, own_sums, members, present = pairs
    start, stop = rows.spans[row, 0], rows.spans[row, 1]
    (n_fields, width), stride, n_present = own_sums.shape, partners.shape[1], 0
    for field in range(n_fields):
        members[field] = _ABSENT
    for token in range(start, stop):
        field = places[index(rows.features[index(token)]), FIELD]
        if members[index(field)] == _ABSENT:
            members[index(field)], present[index(n_present)] = 0, field
            n_present += 1
    for position in range(n_present if n_present < n_fields else 0):
        for at in range(0, stride, LANES):
            store(partners, present[position] * stride + at, splat(ZERO, LANES))

    for token in range(start, stop):
        feature, value = index(rows.features[index(token)]), rows.values[index(token)]
        source, field = places[feature, SLOT] * stride, places[feature, FIELD]
        adds = members[index(field)] > 0
        members[index(field)] += 1
        if width == _QUAD:  # a constant width leaves no inner loop
            _spread(factors, source, value, pairs, field, n_present, _QUAD, adds)
        elif width == LANES:
            _spread(factors, source, value, pairs, field, n_present, LANES, adds)
        else:
            _spread(factors, source, value, pairs, field, n_present, width, adds)

    for position in range(n_present):
        field = present[position]
        for at in range(field * width, (field + 1) * width, _QUAD):
            store(own_sums, at, load(partners, field * stride + at, _QUAD))
            store(partners, field * stride + at, splat(ZERO, _QUAD))


@inline
def leave_out(factors: Float32s, slot: int, field: int, value: float, pairs: Pairs) -> None:
    """Make the partners of `field` those of one of its features, which is no partner of itself."""
    if pairs.members[index(field)] > 1:
        width, stride = pairs.own_sums.shape[1], factors.shape[1]
        for at in range(field * width, (field + 1) * width, _QUAD):
            others = _plus_scaled(load(pairs.own_sums, at, _QUAD), load(factors, slot * stride + at, _QUAD), -value)
            store(pairs.partners, field * stride + at, others)


@inline
def fetch_ahead(rows: Rows, row: int, position: int, places: Int32s, factors: Float32s) -> int:
    """Start fetching the factors of a later row's feature, if the row has one at that position. Returns its slot."""
    token, stride = rows.spans[index(row), 0] + position, factors.shape[1]
    if token >= rows.spans[index(row), 1]:
        return BIAS
    slot = int(places[index(rows.features[index(token)]), SLOT])
    for at in range(0, stride, LANES):
        prefetch(factors, slot * stride + at)
    return slot


@inline
def dot(left: Float32s, left_row: int, right: Float32s, right_row: int) -> float:
    stride, sums = left.shape[1], splat(ZERO, LANES)
    for at in range(0, stride, LANES):
        sums = sums + load(left, left_row * stride + at, LANES) * load(right, right_row * stride + at, LANES)
    return total(sums)  # type: ignore[no-any-return]


@inline
def share(factors: Float32s, slot: int, field: int, weight: float, value: float, pairs: Pairs) -> float:
    """A feature's linear term, and half of each of its pairs."""
    leave_out(factors, slot, field, value, pairs)
    return value * (weight + 0.5 * dot(factors, slot, pairs.partners, field))
