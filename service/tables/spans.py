"""A column of text that is still in place in its file's bytes. Numbers are read from there without being copied."""

import numpy as np
import pyarrow as pa

from engine.arrays import Bools, Int32s, Int64s, UInt8s
from engine.jit import as_int64, index, kernel
from engine.simd import load, prefetch, store
from service.tables.intrinsics import bytes_between, eight_bytes

WINDOW = 32
"""How many bytes the kernels look at in one step."""

_MOST_NUMBERED, _FREE_COLLISIONS = 1 << 16, 1 << 12
_MIX = 0x5851F42D4C957F2D
_KEPT_BITS = np.array([255, 0], np.uint8).repeat(WINDOW)  # the window from WINDOW - N on keeps N bytes of another
_LENGTHS = np.pad(np.arange(WINDOW, dtype=np.uint8)[:, None], ((0, 0), (WINDOW - 1, 0))).ravel()  # window N ends in N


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
        room = min(len(self), _MOST_NUMBERED)
        codes, firsts, counts = np.empty(len(self), np.int32), np.empty(room, np.int32), np.empty(room, np.int64)
        slots, keys = np.full(2 << room.bit_length(), -1, np.int32), np.empty(room * WINDOW, np.uint8)
        found = _number_cells(self.text, self.starts, self.ends, slots, keys, codes, firsts, counts)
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
        start, length = as_int64(starts[cell]), as_int64(ends[cell] - starts[cell])
        if length <= WINDOW and start + WINDOW <= len(text):
            store(data, written, load(text, start, WINDOW))
        else:
            for at in range(length):
                data[index(written + at)] = text[index(start + at)]
        written += length
        offsets[cell + 1] = written


@kernel
def _number_cells(
    text: UInt8s,
    starts: Int32s,
    ends: Int32s,
    slots: Int32s,
    keys: UInt8s,
    codes: Int32s,
    firsts: Int32s,
    counts: Int64s,
) -> int:
    """A hash table, for the usual column of short values. Returns -1 for any that it does not suit.

    `keys` has a window for each value found: its bytes, then zeros, and last its length.
    """
    found, collisions, last_slot = 0, 0, len(slots) - 1
    for cell in range(len(starts)):
        start, length = as_int64(starts[cell]), as_int64(ends[cell] - starts[cell])
        if length >= WINDOW or found == len(firsts) or collisions > 2 * cell + _FREE_COLLISIONS:
            return -1
        ahead = starts[index(min(cell + 16, len(starts) - 1))]
        prefetch(text, ahead)
        prefetch(text, ahead + WINDOW)
        new = found * WINDOW
        if start + WINDOW <= len(text):
            window = load(text, start, WINDOW)
        else:
            for at in range(length):
                keys[index(new + at)] = text[index(start + at)]
            window = load(keys, new, WINDOW)
        key = window & load(_KEPT_BITS, WINDOW - length, WINDOW) | load(_LENGTHS, length * WINDOW, WINDOW)
        store(keys, new, key)
        mixed = (eight_bytes(keys, new) * _MIX ^ eight_bytes(keys, new + 8)) * _MIX
        mixed ^= eight_bytes(keys, new + 16) + eight_bytes(keys, new + 24)
        slot = ((mixed ^ mixed >> 32) * _MIX >> 44) & last_slot
        while slots[index(slot)] >= 0 and bytes_between(key ^ load(keys, slots[index(slot)] * WINDOW, WINDOW), 1, 255):
            slot = (slot + 1) & last_slot
            collisions += 1
        if slots[index(slot)] < 0:
            slots[index(slot)], firsts[index(found)], counts[index(found)] = found, cell, 0
            found += 1
        codes[cell] = slots[index(slot)]
        counts[index(codes[cell])] += 1
    return found
