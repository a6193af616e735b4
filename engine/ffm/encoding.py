"""The features that a model knows, and rows written in terms of them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from engine.arrays import Float32s, Int32s, Int64s
from engine.data.matrix import Matrix, SparseMatrix
from engine.ffm.tokens import NO_FIELD, Columns, Tokens, token_bounds, tokenise
from engine.hashing import mix
from engine.jit import index, inline, kernel
from engine.simd import prefetch
from engine.threads import Team

Result = TypeVar("Result")

SLOT, FIELD = 0, 1
BIAS = 0
"""The slot of the bias, which has no feature and no use for its factors."""

TOKENS_PER_RUN = 1 << 17
_VACANT = -1
_LOOK_AHEAD = 16  # tokens


class Rows(NamedTuple):
    """Known features only, scaled and normalised. There may be gaps between rows."""

    spans: Int64s  # (n_rows, 2) start and stop
    features: Int32s
    values: Float32s


@dataclass(frozen=True, eq=False)
class Encoding:
    columns: Columns | None  # None if trained on sparse rows
    field_names: Int64s  # (n_fields,) rising: the columns, or the numbers that sparse rows gave their fields
    keys: Int64s  # (n_known,) a feature's number is its position here
    scales: Float32s  # (n_known,) multiplies a feature's values
    hash_bits: int | None
    normalize: bool

    @cached_property
    def places(self) -> Int32s:
        """(n_known, 2): each feature's SLOT and FIELD. Slots go by first use, so that more keys move none."""
        slots = np.arange(len(self.keys))
        if self.hash_bits:
            buckets = mix(0, self.keys.view(np.uint64)) >> np.uint64(64 - self.hash_bits)
            _, first_uses, bucket_of = np.unique(buckets, return_index=True, return_inverse=True)
            slots = first_uses.argsort().argsort()[bucket_of]
        fields = self.field_names.searchsorted(fields_of(self.keys, self.columns))
        return np.column_stack([BIAS + 1 + slots, fields]).astype(np.int32)

    @property
    def n_slots(self) -> int:
        return int(self.places[:, SLOT].max(initial=BIAS)) + 1

    def encode(self, matrix: Matrix, team: Team) -> Rows:
        bounds, table = token_bounds(self.columns, matrix), self._table
        spans = np.empty((matrix.shape[0], 2), np.int64)
        features, values = np.empty(bounds[-1], np.int32), np.empty(bounds[-1], np.float32)
        by_row = self.normalize and self.columns is None
        fixed = len(self.field_names) ** -0.5 if self.normalize and not by_row else 1.0

        def encode_run(start: int, stop: int) -> None:
            out = Rows(spans[start:stop], features, values)
            _look_up(self.tokens(matrix, start, stop), table, self.scales, by_row, fixed, bounds[start], out)

        map_runs(encode_run, bounds, team)
        return Rows(spans, features, values)

    def tokens(self, matrix: Matrix, start: int, stop: int) -> Tokens:
        """A sparse feature that comes without its field is taken to be in the first that training saw it in."""
        tokens = tokenise(self.columns, matrix, start, stop)
        if self.columns is not None or not len(self.keys):
            return tokens
        if self.field_names[0] == NO_FIELD:
            return tokens._replace(keys=tokens.keys | NO_FIELD)
        if isinstance(matrix, SparseMatrix) and matrix.fields is not None:
            return tokens
        nearest = self._rising_keys.take(self._rising_keys.searchsorted(tokens.keys - NO_FIELD), mode="clip")
        return tokens._replace(keys=np.where(nearest | NO_FIELD == tokens.keys, nearest, tokens.keys))

    @cached_property
    def _rising_keys(self) -> Int64s:
        return np.sort(self.keys)

    @cached_property
    def _table(self) -> Int64s:
        """(a power of two, 2): keys and their numbers, by open addressing."""
        table = np.full((2 << len(self.keys).bit_length(), 2), _VACANT)
        _insert(self.keys, table)
        return table


def fields_of(keys: Int64s, columns: Columns | None) -> Int64s:
    return keys & NO_FIELD if columns is None else keys >> 32


def map_runs(work: Callable[[int, int], Result], bounds: Int64s, team: Team) -> list[Result]:
    """Call `work(start, stop)` on runs of rows whose tokens fit in the cache."""
    if bounds[-1] <= TOKENS_PER_RUN:
        return [work(0, len(bounds) - 1)]
    starts = np.unique(bounds.searchsorted(np.arange(0, bounds[-1], TOKENS_PER_RUN))).tolist()
    return team.map(lambda run: work(*run), pairwise([*starts, len(bounds) - 1]))


@inline
def _home(table: Int64s, key: int) -> int:
    return int(np.int64(mix(0, key))) & (len(table) - 1)


@inline
def _find(table: Int64s, key: int) -> int:
    """Where the key is, or else would go."""
    at = _home(table, key)
    while table[index(at), 0] != key and table[index(at), 1] != _VACANT:
        at = (at + 1) & (len(table) - 1)
    return index(at)


@kernel
def _insert(keys: Int64s, table: Int64s) -> None:
    for feature in range(len(keys)):
        at = _find(table, keys[feature])
        table[at, 0], table[at, 1] = keys[feature], feature


@kernel
def _look_up(tokens: Tokens, table: Int64s, scales: Float32s, by_row: bool, fixed: float, stop: int, out: Rows) -> None:
    for row in range(len(out.spans)):
        start, squares = stop, 0.0
        for token in range(tokens.row_starts[row], tokens.row_starts[row + 1]):
            prefetch(table, 2 * _home(table, tokens.keys[index(min(token + _LOOK_AHEAD, len(tokens.keys) - 1))]))
            feature = table[_find(table, tokens.keys[index(token)]), 1]
            if feature != _VACANT and tokens.values[index(token)] != 0:
                value = tokens.values[index(token)] * scales[index(feature)]
                out.features[index(stop)], out.values[index(stop)] = feature, value
                squares += np.float64(value) ** 2
                stop += 1
        factor = 1 / np.sqrt(squares) if by_row and squares > 0 else fixed
        for entry in range(start, stop):
            out.values[index(entry)] *= factor
        out.spans[row, 0], out.spans[row, 1] = start, stop
