"""Summing gradients by bin, one stripe at a time. `cells` always starts at the stripe's first cell."""

from typing import Any

import numpy as np

from engine.arrays import Int32s, Int64s, Record, Records, UInt8s, UInt16s, UInt32s, record_type
from engine.data.binning import RowBins
from engine.data.layout import NARROW, SPARSE, STRIPE_BYTES
from engine.jit import as_int64, index, inline, subroutine
from engine.simd import load, pair, prefetch, splat, store
from engine.tree.grow_vectors import unpack_words
from engine.tree.quantise import PACKED_BITS, unpack

LOOK_AHEAD = 24
"""Rows are prefetched this far ahead, so a list of rows must be followed by as many readable entries."""

_PACKED_STRIDE = 264  # not 256: columns with few bins would all compete for the same cache sets
_HALVES = STRIPE_BYTES * _PACKED_STRIDE  # where the half-size cells start
PACKED_CELLS = _HALVES * 3 // 2
_NEARLY_EMPTY = 2**28
_RUN_ROWS = (2**31 - _NEARLY_EMPTY >> PACKED_BITS) - 1  # so many more rows cannot overflow half a word
PLACE = record_type(element="i8", shift="i8", mask="i8", cell="i8")
COPY, ADD, SUBTRACT, CLEAR = 0, 1, 2, 3


@subroutine
def combine(action: int, stripe: Record, columns: Records, live: Int32s, source: Int64s, cells: Int64s) -> None:
    """Apply `source` to the live columns' cells. What the other cells then hold is of no interest."""
    whole_stripe = 4 * len(live) >= stripe.n_columns
    for run in range(1 if whole_stripe else len(live)):
        column = columns[live[run]]
        start = 0 if whole_stripe else 2 * (column.first_cell - stripe.first_cell)
        into, given = cells[start:], source[start:]
        size = 2 * (stripe.n_cells if whole_stripe else column.n_cells)
        if action == CLEAR:
            for cell in range(size):
                into[cell] = 0
        elif action == SUBTRACT:
            for cell in range(size):
                into[cell] -= given[cell]
        else:
            for cell in range(size):
                into[cell] = given[cell] + (into[cell] if action == ADD else 0)


@subroutine
def add_rows(
    bins: RowBins,
    stripe: Record,
    columns: Records,
    live: Int32s,
    order: UInt32s,
    n_rows: int,
    quantised: Int64s,
    status: Record,
    packed_cells: Int64s,
    places: Records,
    cells: Int64s,
) -> None:
    """Add the first `n_rows` rows of `order`, by whichever loop suits the stripe and the node."""
    packed, bits = status.packed, status.gradient_bits
    if stripe.storage == SPARSE:
        starts = bins.sparse_starts[stripe.place * bins.n_rows :]
        _add_sparse(starts, bins.sparse_cells, order, n_rows, quantised, packed, cells)
        return
    origin = stripe.place * bins.n_rows
    repays_unpacking = n_rows * len(live) >= stripe.packed_cells and 2 * len(live) > stripe.row_bytes
    if stripe.storage == NARROW and packed and repays_unpacking:
        own = columns[stripe.first_column : stripe.first_column + stripe.n_columns]
        narrow, step, width = bins.narrow[origin:], stripe.row_bytes, own[-1].element + 1
        for first in range(0, n_rows, _RUN_ROWS):
            count = min(_RUN_ROWS, n_rows - first)
            if bits:
                _add_few_bits(narrow, step, width, order[first:], count, quantised, bits, packed_cells)
            else:
                _add_packed(narrow, step, width, order[first:], count, quantised, 0, packed_cells)
            _drain(packed_cells, own, first + count == n_rows, cells)
        return
    for number in range(len(live)):
        column, place = columns[live[number]], places[number]
        place.element, place.shift, place.mask = column.element, column.shift, (1 << column.bits) - 1
        place.cell = 2 * (column.first_cell - stripe.first_cell)
    if stripe.storage == NARROW:
        _add_dense(bins.narrow[origin:], stripe.row_bytes, places[: len(live)], order, n_rows, quantised, packed, cells)
    else:
        codes = bins.wide[origin // 2 :]
        _add_dense(codes, stripe.row_bytes // 2, places[: len(live)], order, n_rows, quantised, packed, cells)


@inline
def _pair_of(quantised: Int64s, packed: bool, row: int) -> Any:
    if packed:
        gradient, hessian = unpack(quantised[index(row)])
        return pair(gradient, hessian)
    return load(quantised, 2 * row, 2)


@subroutine
def _add_few_bits(
    codes: UInt8s,
    step: int,
    width: int,
    order: UInt32s,
    n_rows: int,
    quantised: Int64s,
    bits: int,
    packed_cells: Int64s,
) -> None:
    """Sum in cells of half the size, which crowd the cache less, and widen them before they can overflow."""
    halves, run_rows, zeros = packed_cells[_HALVES:].view(np.int32), 2 ** (16 - bits) - 1, PACKED_BITS + 1 - bits
    for first in range(0, n_rows, run_rows):
        _add_packed(codes, step, width, order[first:], min(run_rows, n_rows - first), quantised, zeros, halves)
        for cell in range((width + 1) // 2 * 2 * _PACKED_STRIDE):
            hessian = as_int64(np.int16(halves[cell]))
            packed_cells[cell] += ((halves[cell] - hessian << 16) + hessian) << zeros
            halves[cell] = 0


@subroutine
def _add_packed(
    codes: UInt8s,
    step: int,
    width: int,
    order: UInt32s,
    n_rows: int,
    quantised: Int64s,
    zeros: int,
    packed_cells: Int64s | Int32s,
) -> None:
    """For int32 cells, both halves of each word end in `zeros` bits that are dropped."""
    for position in range(n_rows):
        coming = as_int64(order[index(position + LOOK_AHEAD)])
        prefetch(codes, coming * step)
        prefetch(codes, coming * step + step - 1)
        prefetch(quantised, coming)
        row = as_int64(order[index(position)])
        word = quantised[index(row)]
        if packed_cells.itemsize == 4:
            gradient, hessian = unpack(word)
            word = (gradient >> zeros << 16) + (hessian >> zeros)
        # A constant bound lets the compiler unroll the loop, with every cell offset in the instruction itself.
        for column in range(STRIPE_BYTES):
            if (column < 12 or column % 2 == 0) and column >= width:
                break
            packed_cells[index(column * _PACKED_STRIDE + codes[index(row * step + column)])] += word


@subroutine
def _drain(packed_cells: Int64s, columns: Records, everything: bool, cells: Int64s) -> None:
    """Move packed sums into `cells`, leaving zeros. Columns with room for another run of rows can wait."""
    for number in range(len(columns) - 1, -1, -1):
        column = columns[number]
        words = packed_cells[column.element * _PACKED_STRIDE :]
        into = cells[2 * (column.first_cell - columns[0].first_cell) :]
        if column.shift:
            _take_top_bits(words, 1 << column.shift, column.n_cells, into)
        elif everything or column.bits < 8 or _is_filling(words[: column.n_cells]):
            in_vectors = column.n_cells // 4 * 4
            for cell in range(0, in_vectors, 4):
                store(into, 2 * cell, load(into, 2 * cell, 8) + unpack_words(load(words, cell, 4)))
                store(words, cell, splat(as_int64(0), 4))
            for cell in range(in_vectors, column.n_cells):
                _add_word(words[cell], into, cell)
                words[cell] = 0
    for padding in range(columns[-1].element + 1, STRIPE_BYTES):  # only ever fills bin 0
        packed_cells[padding * _PACKED_STRIDE] = 0


@inline
def _is_filling(words: Int64s) -> bool:
    """Whether either half of any word has reached _NEARLY_EMPTY in size."""
    both_halves, found = 2**32 + 1, 0
    for cell in range(len(words)):
        found |= words[cell] + _NEARLY_EMPTY * both_halves
    return found & ~((2 * _NEARLY_EMPTY - 1) * both_halves) != 0


@inline
def _take_top_bits(words: Int64s, block: int, n_codes: int, into: Int64s) -> None:
    """Sum each block of a shared byte's cells for the column in its top bits, and fold the blocks into the first."""
    for code in range(n_codes):
        own, total = words[code * block :], 0
        for cell in range(block):
            total += own[cell]
        _add_word(total, into, code)
        if code:
            for cell in range(block):
                words[cell] += own[cell]
                own[cell] = 0


@inline
def _add_word(word: int, cells: Int64s, cell: int) -> None:
    gradient, hessian = unpack(word)
    store(cells, 2 * cell, load(cells, 2 * cell, 2) + pair(gradient, hessian))


@subroutine
def _add_dense(
    codes: UInt8s | UInt16s,
    step: int,
    places: Records,
    order: UInt32s,
    n_rows: int,
    quantised: Int64s,
    packed: bool,
    cells: Int64s,
) -> None:
    shared = places[-1].mask < 0xFF  # the columns with fewest bits come last
    for position in range(n_rows):
        coming = as_int64(order[index(position + LOOK_AHEAD)])
        prefetch(codes, coming * step)
        prefetch(quantised, coming if packed else 2 * coming)
        row = as_int64(order[index(position)])
        sums = _pair_of(quantised, packed, row)
        for number in range(len(places)):
            place = places[index(number)]
            code = as_int64(codes[index(row * step + place.element)])
            cell = place.cell + 2 * (code >> place.shift & place.mask if shared else code)
            store(cells, cell, load(cells, cell, 2) + sums)


@subroutine
def _add_sparse(
    starts: Int64s, entries: UInt32s, order: UInt32s, n_rows: int, quantised: Int64s, packed: bool, cells: Int64s
) -> None:
    for position in range(n_rows):
        prefetch(starts, order[index(position + LOOK_AHEAD)])
        prefetch(entries, starts[order[index(position + LOOK_AHEAD // 3)]])
        row = as_int64(order[index(position)])
        sums = _pair_of(quantised, packed, row)
        for entry in range(starts[index(row)], starts[index(row + 1)]):
            cell = 2 * as_int64(entries[index(entry)])
            store(cells, cell, load(cells, cell, 2) + sums)
