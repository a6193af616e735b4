"""A float32 and 32 bits of cargo in one int64 that sorts as the float does.

numpy sorts integers with SIMD, many times faster than it finds the order of floats with `argsort`.
"""

from typing import Any

import numpy as np

from engine.jit import inline
from engine.objectives.elementary import ZERO, Real

CARGO = 0xFFFF_FFFF


@inline
def _flip_negative(bits: Any) -> Any:
    return bits ^ ((bits >> 31) & 0x7FFF_FFFF)


@inline
def pack(value: Real, cargo: Any) -> Any:
    bits = np.int64(np.float32(value + ZERO).view(np.int32))  # the sum turns -0 into 0
    return _flip_negative(bits) << 32 | cargo & CARGO


@inline
def pack_weighted(value: Real, weight: Real) -> Any:
    return pack(value, np.float32(weight).view(np.int32))


@inline
def value_of(key: Any) -> Real:
    return np.int32(_flip_negative(key >> 32)).view(np.float32)


@inline
def weight_of(key: Any) -> Real:
    return np.int32(key).view(np.float32)
