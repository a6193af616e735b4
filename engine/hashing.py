"""Random draws as hashes, so that they depend on what is drawn for and never on order, threads or process."""

from enum import IntEnum
from typing import Any

import numpy as np

from engine.jit import inline

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_FIRST, _SECOND = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


class Stream(IntEnum):
    """What is being drawn. Each purpose has its own stream."""

    CUTS = 1
    ROWS = 2
    COLUMNS = 3


@inline
def mix(key: Any, number: Any) -> Any:
    """Element `number` of the SplitMix64 stream that starts at `key`. In Python, `number` may be an array."""
    state = np.uint64(key) + (np.uint64(number) + np.uint64(1)) * _GOLDEN
    state = (state ^ (state >> np.uint64(30))) * _FIRST
    state = (state ^ (state >> np.uint64(27))) * _SECOND
    return state ^ (state >> np.uint64(31))


@inline
def uniform(key: Any, number: Any) -> Any:
    """A float64 in [0, 1)."""
    return np.int64(mix(key, number) >> np.uint64(11)) * 2.0**-53


def derive_key(seed: int, *numbers: int) -> np.uint64:
    """The key of the stream for one purpose, such as (seed, Stream.ROWS, tree)."""
    key = np.uint64(seed % 2**64)
    with np.errstate(over="ignore"):
        for number in numbers:
            key = mix(key, number)
    return key
