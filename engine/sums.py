"""Sums of floats that come out the same to the last bit, in whatever order and by whichever peers they are added.

Each term is rounded to whole units of a coarse grid, and what that leaves to a fine one. Whole numbers add exactly.
"""

import math
from typing import NamedTuple

import numpy as np

from engine.arrays import Float32s, Float64s, Int64s, read_only
from engine.jit import index, inline, kernel
from engine.peers import Peers

_ROUNDER = 1.5 * 2**52  # adding this many units leaves a whole number of them in the lowest bits
_MAGNITUDE = 2**63 - 1
_NO_NARROW, _NO_WIDE = read_only(np.empty(0, np.float32)), read_only(np.empty(0))


class _Terms(NamedTuple):
    """The values are in `narrow` or in `wide`, so that a kernel needs one signature. What is not given is empty."""

    narrow: Float32s
    wide: Float64s
    weights: Float32s
    keys: Float32s


def steady_sums(
    values: Float32s | Float64s,
    peers: Peers,
    weights: Float32s | None = None,
    keys: Float32s | None = None,
    n_keys: int = 1,
) -> Float64s:
    """(n_keys,): the weighted sum of each key's values. Without `keys`, of all. NaN if a term is not finite."""
    given = (read_only(values), _NO_WIDE) if values.dtype == np.float32 else (_NO_NARROW, read_only(values, np.float64))
    terms = _Terms(*given, *(_NO_NARROW if part is None else read_only(part, np.float32) for part in (weights, keys)))
    own = _largest_bits(terms, len(values)), len(values)
    largest_bits, n_terms = peers.combine(own, lambda one, other: (max(one[0], other[0]), one[1] + other[1]))
    if not math.isfinite(largest := np.int64(largest_bits).view(np.float64)):
        return np.full(n_keys, np.nan)
    grid_bits = 52 - n_terms.bit_length()
    coarse, fine = (math.ldexp(1, math.frexp(largest)[1] - grid * grid_bits) for grid in (1, 2))
    counts = np.zeros((2, n_keys), np.int64)
    _count_units(terms, len(values), coarse, fine, counts)
    counts = peers.sum(counts)
    return np.asarray(counts[0] * coarse + counts[1] * fine)


def steady_sum(values: Float32s | Float64s, peers: Peers, weights: Float32s | None = None) -> float:
    return float(steady_sums(values, peers, weights)[0])


@inline
def _term(terms: _Terms, row: int) -> float:
    value = terms.wide[row] if len(terms.wide) else np.float64(terms.narrow[row])
    return value * terms.weights[row] if len(terms.weights) else value


@inline
def _bits(value: float) -> int:
    return int(np.float64(value).view(np.int64))


@inline
def _in_units(term: float, unit: float) -> tuple[int, float]:
    """The nearest whole number of units, and the rest."""
    shifted = term + _ROUNDER * unit
    return _bits(shifted) - _bits(_ROUNDER * unit), term - (shifted - _ROUNDER * unit)


@kernel
def _largest_bits(terms: _Terms, n_terms: int) -> int:
    """Magnitudes order as their bits do, with NaN above all."""
    largest = 0
    for row in range(n_terms):
        largest = max(largest, _bits(_term(terms, index(row))) & _MAGNITUDE)
    return largest


@kernel
def _count_units(terms: _Terms, n_terms: int, coarse: float, fine: float, counts: Int64s) -> None:
    coarse_total = fine_total = 0  # kept apart from `counts`, so that the loop without keys vectorises
    for row in range(n_terms):
        coarse_units, rest = _in_units(_term(terms, index(row)), coarse)
        fine_units, _ = _in_units(rest, fine)
        if len(terms.keys):
            key = index(int(terms.keys[index(row)]))
            counts[0, key] += coarse_units
            counts[1, key] += fine_units
        else:
            coarse_total, fine_total = coarse_total + coarse_units, fine_total + fine_units
    counts[0, 0] += coarse_total
    counts[1, 0] += fine_total
