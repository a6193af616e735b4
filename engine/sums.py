"""Sums of floats that come out the same to the last bit, in whatever order and by whichever peers they are added."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from engine.arrays import Float32s, Float64s
from engine.peers import Peers

_RUN_ROWS = 2**14  # stays in the cache


def steady_sums(
    values: Float32s | Float64s,
    peers: Peers,
    weights: Float32s | None = None,
    keys: NDArray[np.generic] | None = None,
    n_keys: int = 1,
) -> Float64s:
    """(n_keys,): the weighted sum of each key's values. Without `keys`, of all.

    Terms are rounded to a grid so coarse that no sum of them needs rounding, and what that leaves to a finer one.
    """
    run_rows = max(_RUN_ROWS, n_keys)

    def runs() -> Iterator[tuple[slice, Float64s]]:
        for start in range(0, len(values), run_rows):
            run = slice(start, start + run_rows)
            terms = values[run].astype(np.float64)
            yield run, terms if weights is None else np.multiply(terms, weights[run], out=terms)

    own = max((float(np.abs(terms).max()) for _, terms in runs()), default=0.0), len(values)
    largest, n_terms = peers.combine(own, lambda one, other: (max(one[0], other[0]), one[1] + other[1]))
    bits, sums = 52 - n_terms.bit_length(), np.zeros((2, n_keys))
    shifters = [math.ldexp(1.5, math.frexp(largest)[1] + 52 - grid * bits) for grid in (1, 2)]
    with np.errstate(invalid="ignore"):  # an infinite term makes NaN
        for run, terms in runs():
            for total, shifter in zip(sums, shifters, strict=True):
                rounded = terms + shifter - shifter
                total += rounded.sum() if keys is None else np.bincount(keys[run].astype(np.intp), rounded, n_keys)
                terms -= rounded
    return np.add(*peers.sum(sums))  # type: ignore[no-any-return]


def steady_sum(values: Float32s | Float64s, peers: Peers, weights: Float32s | None = None) -> float:
    return float(steady_sums(values, peers, weights)[0])
