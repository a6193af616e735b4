"""JSON as programs write it: rows that differ only in their values. Those are found in place, as a CSV's cells are.

Any other document, and any that is not valid, is left to a real parser, which also has the words for what is wrong.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import orjson
import pyarrow as pa

from engine.arrays import Int32s, UInt8s
from engine.jit import as_int64, index, inline, kernel
from engine.simd import load
from service.tables.cells import Cells
from service.tables.errors import Place, rows_from
from service.tables.intrinsics import bytes_between, lowest_bit
from service.tables.numerals import BEYOND_INT64, DOUBTFUL_POINT, FRACTION, scan_numerals
from service.tables.spans import WINDOW, Spans, read_only_bytes
from service.tables.typed import from_values, text_column

_CELLS_PER_BLOCK, _LEAST_ROWS_PER_BLOCK = 250_000, 500  # not powers of two, which crowd the cache
_NULL, _NUMBER, _STRING, _TRUTH = 0, 1, 2, 4
_QUOTE, _BACKSLASH, _SPACE, _MINUS, _PLUS, _ZERO, _DOT, _LOWER_E = b'"\\ -+0.e'
_WORDS = np.frombuffer(b"nulltruefalse", np.uint8)


def _pattern(source: bytes) -> re.Pattern[bytes]:
    return re.compile(source.replace(b" ", rb"[ \t\r\n]*+").replace(b"TEXT", rb'"(?:[^"\\]|\\.)*+"'))


_OPENING = _pattern(rb' (\{ "rows" : )?\[ (?=[\[{])')
_VALUE = _pattern(rb" [\[{,] (?:TEXT : )?(TEXT|[-+.\w]++)")
_ROW_END = _pattern(rb"( [\]}]) , ")
_LONGEST_FIRST_ROW = 2 << 20  # a pattern holds the GIL, so a longer one is left to the general parser
_CLOSING = _pattern(rb" \] (\} )?")


class UniformBlock(NamedTuple):
    text: UInt8s
    starts: Int32s  # (n_columns, n_rows) of values as written; a null is empty
    ends: Int32s
    kinds: UInt8s  # (n_columns,) the union of their values' kinds
    place: Place

    def column(self, at: int, name: str, is_numeric: bool) -> pa.Array | Spans:
        """What its values would give if they were parsed one by one."""
        cells = Spans(self.text, self.starts[at], self.ends[at])
        if self.kinds[at] == _NUMBER and is_numeric:
            return pa.array(Cells(name, cells, self.place).numbers("."))
        if self.kinds[at] == _STRING:
            quoted = cells.starts < cells.ends
            return Spans(self.text, cells.starts + quoted, cells.ends - quoted)
        written = ",".join([value or "null" for value in cells.to_arrow().to_pylist()])
        return from_values(name, orjson.loads(f"[{written}]"), self.place)

    def as_text(self, at: int, name: str, document: bytearray) -> Spans:
        """What `text_column` would make of its values. It writes to `document`, outside any value."""
        if self.kinds[at] == _NUMBER:
            starts, ends = self.starts[at], self.ends[at]
            flags, values, seen, _ = scan_numerals(Spans(self.text, starts, ends))
            only_seems_fractional = seen & (FRACTION | DOUBTFUL_POINT) and not (np.floor(values) < values).any()
            if not (seen & BEYOND_INT64 or only_seems_fractional):
                doubtful = flags & DOUBTFUL_POINT != 0
                np.frombuffer(document, np.uint8)[ends[doubtful]] = _ZERO
                return Spans(self.text, starts, ends + doubtful)
        column = self.column(at, name, is_numeric=False)
        return column if isinstance(column, Spans) else text_column(column)


def split_uniform(text: bytearray, max_columns: int) -> tuple[object, list[UniformBlock]] | None:
    """The first row, parsed, and all rows in blocks. `text` is known to be UTF-8."""
    if len(text) >= 2**31 or not (opening := _OPENING.match(text)):
        return None
    at, joints = opening.end(), list[bytearray]()  # what stands before each value, after the last, and between rows
    while len(joints) <= max_columns and (value := _VALUE.match(text, at, opening.end() + _LONGEST_FIRST_ROW)):
        joints.append(text[at : value.start(1)])
        at = value.end()
    if not joints or not (row_end := _ROW_END.match(text, at)):
        return None
    try:
        first = orjson.loads(text[opening.end() : row_end.end(1)])
    except orjson.JSONDecodeError:
        return None
    if len(first) != len(joints):  # a key is repeated
        return None
    joints += [text[at : row_end.end(1)], text[row_end.end(1) : row_end.end()]]
    blocks, ends = zip(*_blocks(read_only_bytes(text), opening.end(), joints), strict=True)
    closing = _CLOSING.fullmatch(text, ends[-1]) if ends[-1] >= 0 else None
    return (first, list(blocks)) if closing and bool(closing[1]) == bool(opening[1]) else None


def _blocks(text: UInt8s, at: int, joints: list[bytearray]) -> Iterator[tuple[UniformBlock, int]]:
    """Each with where it ends, or with -1 if a row does not fit."""
    width, bounds = len(joints) - 2, np.cumsum([0, *map(len, joints)], dtype=np.int32)
    pattern, done, goes_on = read_only_bytes(b"".join(joints) + bytes(WINDOW)), 0, True
    while goes_on:
        room = min(max(_LEAST_ROWS_PER_BLOCK, _CELLS_PER_BLOCK // width), (len(text) - at) // int(bounds[-1]) + 1)
        (starts, ends), kinds = np.empty((2, width, room), np.int32), np.zeros(width, np.uint8)
        n_rows, at, goes_on = _split_rows(text, at, pattern, bounds, starts, ends, kinds)
        yield UniformBlock(text, starts[:, :n_rows], ends[:, :n_rows], kinds, rows_from(done)), at
        done += n_rows


@kernel
def _split_rows(
    text: UInt8s, at: int, pattern: UInt8s, bounds: Int32s, starts: Int32s, ends: Int32s, kinds: UInt8s
) -> tuple[int, int, bool]:
    """Joint N is pattern[bounds[N] : bounds[N + 1]]. Returns the rows found, where they end, and if more follow."""
    width, room = starts.shape
    for row in range(room):
        for column in range(width + 1):
            at = _after(text, at, pattern, bounds[column], bounds[column + 1])
            if at >= 0 and column < width:
                kind, end = _value(text, at)
                starts[column, row], ends[column, row] = at, end if kind else at
                kinds[column] |= kind
                at = end
            if at < 0:
                return row, -1, False
        following = _after(text, at, pattern, bounds[width + 1], bounds[width + 2])
        if following < 0:
            return row + 1, at, False
        at = following
    return room, at, True


@inline
def _after(text: UInt8s, at: int, pattern: UInt8s, start: int, end: int) -> int:
    """Where pattern[start:end] ends if it stands at `at`, or else -1."""
    length = end - start
    if length <= WINDOW and at + WINDOW <= len(text) and start + WINDOW <= len(pattern):
        differing = bytes_between(load(text, at, WINDOW) ^ load(pattern, start, WINDOW), 1, 255)
        return at + length if lowest_bit(differing) >= length else -1
    for ahead in range(length):
        if _byte(text, at + ahead) != pattern[index(start + ahead)]:
            return -1
    return at + length


@inline
def _value(text: UInt8s, start: int) -> tuple[int, int]:
    """Its kind and its end, which is -1 for a string with escapes and for what is no single value."""
    first = _byte(text, start)
    if first == _QUOTE:
        at = start + 1
        while _byte(text, at) >= _SPACE and _byte(text, at) not in (_QUOTE, _BACKSLASH):
            at += 1
        return _STRING, at + 1 if _byte(text, at) == _QUOTE else -1
    if first == _WORDS[0]:
        return _NULL, _after(text, start, _WORDS, 0, 4)
    if first > _LOWER_E:
        return _TRUTH, max(_after(text, start, _WORDS, 4, 8), _after(text, start, _WORDS, 8, 13))
    whole = start + (first == _MINUS)
    at = _after_digits(text, whole)
    is_valid = at > whole and (at == whole + 1 or _byte(text, whole) != _ZERO)
    if _byte(text, at) == _DOT:
        decimals, at = at + 1, _after_digits(text, at + 1)
        is_valid &= at > decimals
    if _byte(text, at) | 32 == _LOWER_E:
        exponent = at + 1 + (_byte(text, at + 1) in (_MINUS, _PLUS))
        at = _after_digits(text, exponent)
        is_valid &= 0 < at - exponent <= 2  # so it is finite
    return _NUMBER, at if is_valid else -1


@inline
def _after_digits(text: UInt8s, at: int) -> int:
    if at + WINDOW <= len(text):  # a longer run is cut short, and its row then does not fit
        return at + int(lowest_bit(~bytes_between(load(text, at, WINDOW), _ZERO, _ZERO + 9)))
    while _ZERO <= _byte(text, at) <= _ZERO + 9:
        at += 1
    return at


@inline
def _byte(text: UInt8s, at: int) -> int:
    return as_int64(text[index(at)]) if at < len(text) else 0
