"""A column of text that is still in place in its file's bytes. Numbers are read from there without being copied."""

import numpy as np
import pyarrow as pa

from engine.arrays import Bools, Int32s, Int64s, UInt8s
from engine.jit import index, inline, kernel, subroutine
from engine.simd import prefetch
from service.tables.intrinsics import WINDOW, copy_window, eight_bytes

_SLOTS = 1 << 12
_MIX = 0x5851F42D4C957F2D


def read_only_bytes(data: bytes | bytearray | pa.Buffer) -> UInt8s:
    """Kernels have one signature, and it takes read-only text."""
    return np.frombuffer(memoryview(data).toreadonly(), np.uint8)


class Spans:
    """Cell i is text[starts[i]:ends[i]], in UTF-8."""

    def __init__(self, text: UInt8s, starts: Int32s, ends: Int32s) -> None:
        self.text, self.starts, self.ends = text, starts, ends

    @classmethod
    def of(cls, strings: pa.StringArray) -> "Spans":
        """A null becomes an empty cell."""
        strings = strings.fill_null("") if strings.null_count else strings
        _, offsets, data = strings.buffers()
        bounds = np.frombuffer(offsets, np.int32, len(strings) + 1, 4 * strings.offset).copy()
        return cls(read_only_bytes(data or b""), bounds[:-1], bounds[1:])

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, row: int) -> str:
        return self.text[self.starts[row] : self.ends[row]].tobytes().decode()

    def take(self, rows: Int32s | Int64s) -> "Spans":
        return Spans(self.text, self.starts[rows], self.ends[rows])

    def to_arrow(self, valid: Bools | None = None) -> pa.StringArray:
        offsets = np.empty(len(self) + 1, np.int32)
        data = np.empty(int((self.ends - self.starts).sum()) + WINDOW, np.uint8)
        _gather(self.text, self.starts, self.ends, offsets, data)
        validity = None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))
        return pa.StringArray.from_buffers(len(self), pa.py_buffer(offsets), pa.py_buffer(data[:-WINDOW]), validity)

    def distinct(self) -> tuple[pa.StringArray, Int32s, Int64s]:
        """The distinct cells in order of appearance, which of them each cell is, and how often each occurs."""
        codes, firsts = np.empty(len(self), np.int32), np.empty(_SLOTS // 4, np.int32)
        counts = np.zeros(len(firsts), np.int64)
        found = _number_cells(self.text, self.starts, self.ends, np.full(_SLOTS, -1, np.int32), codes, firsts, counts)
        if found >= 0:
            return self.take(firsts[:found]).to_arrow(), codes, counts[:found]
        encoded = self.to_arrow().dictionary_encode()
        return encoded.dictionary, encoded.indices.to_numpy(), np.bincount(encoded.indices.to_numpy())


@kernel
def _gather(text: UInt8s, starts: Int32s, ends: Int32s, offsets: Int32s, data: UInt8s) -> None:
    """`data` has a window to spare at its end."""
    offsets[0] = 0
    written = 0
    for cell in range(len(starts)):
        start, length = int(starts[cell]), int(ends[cell] - starts[cell])
        if length <= WINDOW and start + WINDOW <= len(text):
            copy_window(text, start, data, written)
        else:
            for at in range(length):
                data[index(written + at)] = text[index(start + at)]
        written += length
        offsets[cell + 1] = written


@kernel
def _number_cells(
    text: UInt8s, starts: Int32s, ends: Int32s, slots: Int32s, codes: Int32s, firsts: Int32s, counts: Int64s
) -> int:
    """A small hash table, for the usual column of a few short values. Returns -1 for any that it does not suit."""
    found = collisions = 0
    for cell in range(len(starts)):
        start, length = starts[cell], ends[cell] - starts[cell]
        prefetch(text, starts[index(min(cell + 16, len(starts) - 1))])
        packed = _packed(text, start, length)
        slot = (((packed[0] * _MIX ^ packed[1]) * _MIX ^ packed[2] ^ packed[3]) * _MIX >> 52) & (_SLOTS - 1)
        while slots[index(slot)] >= 0:
            other = index(firsts[index(slots[index(slot)])])
            if ends[other] - starts[other] == length and _same(packed, _packed(text, starts[other], length)):
                break
            slot = (slot + 1) & (_SLOTS - 1)
            collisions += 1
        if length > WINDOW or found == len(firsts) or collisions > 2 * cell + _SLOTS:
            return -1
        if slots[index(slot)] < 0:
            slots[index(slot)] = found
            firsts[index(found)] = cell
            found += 1
        codes[cell] = slots[index(slot)]
        counts[index(codes[cell])] += 1
    return found


@inline
def _same(one: tuple[int, int, int, int], other: tuple[int, int, int, int]) -> bool:
    return not (one[0] ^ other[0]) | (one[1] ^ other[1]) | (one[2] ^ other[2]) | (one[3] ^ other[3])


@inline
def _packed(text: UInt8s, start: int, length: int) -> tuple[int, int, int, int]:
    return (
        _word(text, start, length),
        _word(text, start + 8, length - 8),
        _word(text, start + 16, length - 16),
        _word(text, start + 24, length - 24),
    )


@inline
def _word(text: UInt8s, at: int, length: int) -> int:
    """Up to 8 of the `length` bytes from `at`, filled up with zeros."""
    length = min(max(length, 0), 8)
    if at + 8 <= len(text):
        return int(eight_bytes(text, at) & ((1 << 4 * length << 4 * length) - 1))
    return _word_near_end(text, at, length)


@subroutine
def _word_near_end(text: UInt8s, at: int, length: int) -> int:
    word = 0
    for byte in range(length):
        word |= int(np.int64(text[index(at + byte)])) << 8 * byte
    return word
