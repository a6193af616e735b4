"""Gradients as integers, so that their sums are exact and the same in any order.

Units are powers of two, chosen for each tree. Where 19 bits are enough, a row's gradient and hessian share one
word and a histogram cell costs one add. Otherwise each gets a word, with as many bits as the sums leave room for.
"""

import math

import numpy as np

from engine.arrays import Float32s, Float64s, Int64s, Record
from engine.jit import as_int64, index, inline, kernel, subroutine
from engine.peers import Peers
from engine.threads import Team
from engine.tree.gain import Penalties

PACKED_BITS = 19
ROWS_PER_THREAD = 100_000

GRADIENT, HESSIAN = 0, 1
LARGEST, COARSE, USED, TOTAL = 0, 2, 4, 6  # columns of the tallies; all but USED are plus GRADIENT or HESSIAN
COARSE_BITS = 4
_NEGLIGIBLE_GAIN = 1e-6  # XGBoost's; on its own, it would stop a label in small units from being learnt at all
_NEGLIGIBLE_SHARE = 1e-4
_TOLERATED_SHARE = 1 / 64
_FEWEST_PACKED_ROWS = 8192  # below this, searching splits outweighs building histograms
_MAGNITUDE, _INFINITY, _MANTISSA_BITS, _EXPONENT_BIAS = 0x7FFFFFFF, 0x7F800000, 23, 127
_LEAST_EXPONENT = -60


@subroutine
def tally_largest(gradients: Float32s, tally: Int64s) -> None:
    """`gradients` is flat, in pairs. Magnitudes are compared by their bits, where NaN is the largest of all."""
    bits = gradients.view(np.int32)
    largest_gradient = largest_hessian = np.int32(0)
    for row in range(len(bits) // 2):
        largest_gradient = max(largest_gradient, np.int32(bits[index(2 * row)] & _MAGNITUDE))
        largest_hessian = max(largest_hessian, np.int32(bits[index(2 * row + 1)] & _MAGNITUDE))
    tally[LARGEST + GRADIENT], tally[LARGEST + HESSIAN] = largest_gradient, largest_hessian


tally_largest_kernel = kernel(tally_largest)


def find_ceilings(gradients: Float32s, team: Team, peers: Peers) -> Float64s:
    """The least powers of two that no gradient and no hessian of any peer exceeds. NaN if one is not finite."""

    def tally(start: int, stop: int) -> Int64s:
        tally_largest_kernel(gradients[start:stop].ravel(), own := np.zeros(2, np.int64))
        return own

    tallies = peers.combine(np.max(team.map_rows(tally, len(gradients), ROWS_PER_THREAD), axis=0), np.maximum)[None]
    return np.array([_unit(tallies, part, 0) if all_finite(tallies) else np.nan for part in (GRADIENT, HESSIAN)])


@subroutine
def _largest(tallies: Int64s, part: int) -> int:
    largest = 0
    for shard in range(len(tallies)):
        largest = max(largest, tallies[shard, LARGEST + part])
    return largest


@subroutine
def _sum(tallies: Int64s, column: int) -> int:
    total = 0
    for shard in range(len(tallies)):
        total += tallies[shard, column]
    return total


@inline
def all_finite(tallies: Int64s) -> bool:
    return max(_largest(tallies, GRADIENT), _largest(tallies, HESSIAN)) < _INFINITY


@inline
def totals(tallies: Int64s) -> tuple[int, int]:
    return _sum(tallies, TOTAL + GRADIENT), _sum(tallies, TOTAL + HESSIAN)


@subroutine
def _unit(tallies: Int64s, part: int, bits: int) -> float:
    """The power of two that brings every value within 2**bits."""
    exponent = ((_largest(tallies, part) - 1) >> _MANTISSA_BITS) + 1 - _EXPONENT_BIAS
    return math.ldexp(1.0, int(max(exponent, _LEAST_EXPONENT) - bits))


@subroutine
def try_packing(gradients: Float32s, tallies: Int64s, tally: Int64s, packed: Int64s) -> None:
    """Pack a shard's rows, and count the values that this leaves with hardly any bits."""
    gradient_scale = np.float32(1 / _unit(tallies, GRADIENT, PACKED_BITS))
    hessian_scale = np.float32(1 / _unit(tallies, HESSIAN, PACKED_BITS))
    coarse = np.float32(2**COARSE_BITS)
    gradient_total = hessian_total = coarse_counts = used = 0
    for row in range(len(packed)):
        gradient, hessian = gradients[index(2 * row)] * gradient_scale, gradients[index(2 * row + 1)] * hessian_scale
        whole_gradient, whole_hessian = as_int64(np.int32(np.rint(gradient))), as_int64(np.int32(np.rint(hessian)))
        packed[row] = (whole_gradient << 32) + whole_hessian
        gradient_total += whole_gradient
        hessian_total += whole_hessian
        coarse_counts += as_int64((gradient != 0) & (abs(gradient) < coarse)) << 32
        coarse_counts += as_int64((hessian != 0) & (abs(hessian) < coarse))
        used += as_int64(hessian != 0)
    tally[TOTAL + GRADIENT], tally[TOTAL + HESSIAN], tally[USED] = gradient_total, hessian_total, used
    tally[COARSE + GRADIENT], tally[COARSE + HESSIAN] = coarse_counts >> 32, coarse_counts & 0xFFFFFFFF


@inline
def unit_bits(packed: bool, n_rows: int) -> int:
    """No row's gradient or hessian exceeds two to this power, in units."""
    return PACKED_BITS if packed else 61 - math.frexp(float(n_rows))[1]


@subroutine
def choose_units(tallies: Int64s, penalties: Penalties, status: Record) -> None:
    """Keep the packed rows if few values are coarse, or if all their rounding is dwarfed by the regularisation."""
    status.packed = status.n_rows >= _FEWEST_PACKED_ROWS
    for part in range(2):
        coarse = _sum(tallies, COARSE + part)
        rounding = coarse * _unit(tallies, part, PACKED_BITS)
        rare = coarse <= _TOLERATED_SHARE * _sum(tallies, USED)
        status.packed &= rare or rounding <= penalties.reg_lambda + penalties.min_child_weight
    bits = unit_bits(status.packed, status.n_rows)
    status.gradient_unit, status.hessian_unit = _unit(tallies, GRADIENT, bits), _unit(tallies, HESSIAN, bits)
    status.least_hessian = max(1, math.ceil(min(penalties.min_child_weight / status.hessian_unit, 2.0**61.5)))
    largest_row_gain = _unit(tallies, GRADIENT, 0) ** 2 / _unit(tallies, HESSIAN, 0)
    status.negligible_gain = min(_NEGLIGIBLE_GAIN, _NEGLIGIBLE_SHARE * largest_row_gain)


@subroutine
def quantise_wide(gradients: Float32s, status: Record, tally: Int64s, pairs: Int64s) -> None:
    gradient_scale, hessian_scale = 1 / status.gradient_unit, 1 / status.hessian_unit
    gradient_total = hessian_total = 0
    for row in range(len(pairs) // 2):
        gradient = as_int64(np.rint(gradients[index(2 * row)] * gradient_scale))
        hessian = as_int64(np.rint(gradients[index(2 * row + 1)] * hessian_scale))
        pairs[index(2 * row)], pairs[index(2 * row + 1)] = gradient, hessian
        gradient_total += gradient
        hessian_total += hessian
    tally[TOTAL + GRADIENT], tally[TOTAL + HESSIAN] = gradient_total, hessian_total


@inline
def unpack(word: int) -> tuple[int, int]:
    """The gradient and hessian in a packed word, or in a sum of them."""
    hessian = as_int64(np.int32(word))
    return (word - hessian) >> 32, hessian
