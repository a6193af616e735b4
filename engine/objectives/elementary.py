"""exp and log in float32, as polynomials without branches, so that the loops around them vectorise.

They use plain arithmetic alone, so a vector lane and a scalar give the same bits. NaN stays NaN.
"""

from typing import Any

import numpy as np
from numpy import float32

from engine.jit import inline

Real = Any
"""A float32 in a kernel. Constants beside one are float32 too, or numba would widen the result."""

ZERO, HALF, ONE, TWO = float32(0), float32(0.5), float32(1), float32(2)
TINY = float32(1e-16)
"""The floor of hessians and of the arguments of logarithms."""

# ln 2 in two parts; the first is short enough for its product with an exponent to be exact.
_LN2_HIGH, _LN2_LOW = float32(355 / 512), float32(np.log(2) - 355 / 512)
_LOG2_E = float32(1 / np.log(2))
# Adding this rounds to a whole number, and leaves that number plus the exponent bias in the lowest bits.
_ROUNDER = float32(1.5 * 2**23 + 127)
_SQRT_HALF_BITS = int(float32(0.5**0.5).view(np.int32))


@inline
def at_least(value: Real, floor: Real) -> Real:
    return floor if value < floor else value


@inline
def at_most(value: Real, ceiling: Real) -> Real:
    return ceiling if value > ceiling else value


@inline
def exp(x: Real) -> Real:
    """e^x as 2^k e^r. It is 0 below -87.7 and infinite above 88.4."""
    x = at_most(at_least(x, float32(-88)), float32(89))
    rounded = x * _LOG2_E + _ROUNDER
    k = rounded - _ROUNDER
    r = x - k * _LN2_HIGH - k * _LN2_LOW
    square = r * r
    high_terms = float32(1 / 24) + r * float32(1 / 120) + square * (float32(1 / 720) + r * float32(1 / 5040))
    series = ONE + (r + square * (HALF + r * float32(1 / 6) + square * high_terms))
    return series * np.int32(float32(rounded).view(np.int32) << 23).view(float32)


@inline
def log(x: Real) -> Real:
    """ln x as k ln 2 + ln(1 + f), for a positive x that is not subnormal."""
    bits = float32(x).view(np.int32)
    k = np.int32(bits - _SQRT_HALF_BITS) >> 23
    f = np.int32(bits - (k << 23)).view(float32) - ONE
    s = f / (TWO + f)  # ln(1 + f) = 2 artanh s
    z = s * s
    rest = z * (float32(2 / 3) + z * (float32(2 / 5) + z * (float32(2 / 7) + z * float32(2 / 9))))
    exponent = float32(np.int32(k)) + (x - x)  # NaN unless x is finite
    return exponent * _LN2_HIGH + (f - (s * (f - rest) - exponent * _LN2_LOW))


@inline
def log1p(x: Real) -> Real:
    rounded = ONE + x
    return log(rounded) + (x - (rounded - ONE)) / rounded


@inline
def log1p_of_fraction(x: Real) -> Real:
    """For x from 0 to 1, where the series needs no reduction of its argument and so takes half the time."""
    s = x / (TWO + x)
    z = s * s
    square = z * z
    high_terms = float32(2 / 7) + z * float32(2 / 9) + square * (float32(2 / 11) + z * float32(2 / 13))
    return x - s * (x - z * (float32(2 / 3) + z * float32(2 / 5) + square * high_terms))


@inline
def sigmoid(x: Real) -> Real:
    return ONE / (ONE + exp(-x))
