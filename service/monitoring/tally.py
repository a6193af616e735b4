"""Counts of requests, in memory that one process writes and its siblings may read.

With one writer there are no locks. A process that replaces another goes on from its counts, so no total ever falls.
"""

from bisect import bisect_left
from ctypes import Array, c_ubyte
from typing import NamedTuple

import numpy as np
import orjson

from engine.arrays import Float64s

BOUNDS = 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0, 30.0, float("inf")
SECONDS, ROWS = len(BOUNDS), len(BOUNDS) + 1
"""A series has a count of requests for each bound, and then these two sums."""

OTHER = "other"

_WIDTH = ROWS + 1
_LABEL_BYTES = 256
_MAX_SERIES = 2048
_MAX_SERIES_WITH_MODELS = 1000  # the rest is far more than every route with every status
TALLY_BYTES = _MAX_SERIES * (_LABEL_BYTES + 8 * _WIDTH)


class Labels(NamedTuple):
    method: str
    route: str
    status: int
    model: str | None


class Tally:
    def __init__(self, memory: Array[c_ubyte]) -> None:
        whole = memoryview(memory).cast("B")
        self._labels = whole[: _MAX_SERIES * _LABEL_BYTES]
        self._numbers = whole[_MAX_SERIES * _LABEL_BYTES :].cast("d")
        self._starts = {labels: series * _WIDTH for series, labels in enumerate(self._listed())}

    def add(self, labels: Labels, seconds: float, rows: int) -> None:
        if (start := self._starts.get(labels)) is None:
            start = self._open(labels)
        numbers = self._numbers
        numbers[start + bisect_left(BOUNDS, seconds)] += 1
        numbers[start + SECONDS] += seconds
        numbers[start + ROWS] += rows

    def read(self) -> dict[Labels, Float64s]:
        return dict(zip(self._listed(), np.array(self._numbers).reshape(-1, _WIDTH), strict=False))

    def _open(self, labels: Labels) -> int:
        series = len(self._starts)
        if labels.model and series >= _MAX_SERIES_WITH_MODELS:
            labels = labels._replace(model=OTHER)
        if labels not in self._starts:
            text, at = orjson.dumps(tuple(labels)).ljust(_LABEL_BYTES), series * _LABEL_BYTES
            self._labels[at + 1 : at + _LABEL_BYTES] = text[1:]
            self._labels[at] = text[0]  # last, because it tells readers that the labels are there
            self._starts[labels] = series * _WIDTH
        return self._starts[labels]

    def _listed(self) -> list[Labels]:
        places = range(0, len(self._labels), _LABEL_BYTES)
        return [Labels(*orjson.loads(self._labels[at : at + _LABEL_BYTES])) for at in places if self._labels[at]]
