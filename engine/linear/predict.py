"""Scoring kernels. Each sum runs in feature order, so a row gets the same bits in any batch and any layout."""

from typing import Any

import numpy as np

from engine.arrays import Float32s, Float64s, Int32s, Int64s
from engine.jit import index, inline, kernel, subroutine
from engine.tree.predict_rows import Rows, is_sparse, value_at

TILE_ROWS = 2048

Terms = tuple[Int32s, Int64s, Float64s, bool]
"""A model's category counts, term starts and weights, and whether any feature is categorical."""


@inline
def zero_if_missing(value: Any) -> Any:
    return value if value == value else np.float32(0)


@inline
def _locate(terms: Terms, feature: int, value: Any) -> tuple[int, float]:
    """The term that a feature's value falls in, and its amount there."""
    count, first = terms[0][index(feature)], terms[1][index(feature)]
    if count == 0:
        return first, np.float64(zero_if_missing(value))
    return (first + int(value), 1.0) if 0 <= value < count else (first, 0.0)


@subroutine
def _sum_dense(terms: Terms, rows: Rows, first: int, size: int, sums: Float64s) -> None:
    """Add into `sums`, (n_outputs, size or more)."""
    counts, term_starts, weights, _ = terms
    values, row_stride, column_stride, _, _ = rows
    for feature in range(len(counts)):
        start = first * row_stride + feature * column_stride
        for output in range(len(sums)):
            weight = weights[term_starts[feature], output]
            if counts[feature]:
                for row in range(size):
                    term, amount = _locate(terms, feature, values[index(start + row * row_stride)])
                    sums[output, row] += amount * weights[index(term), output]
            elif row_stride == 1:  # said apart, so that it is vectorised
                for row in range(size):
                    sums[output, row] += zero_if_missing(values[index(start + row)]) * weight
            else:
                for row in range(size):
                    sums[output, row] += zero_if_missing(values[index(start + row * row_stride)]) * weight


@subroutine
def _sum_sparse(terms: Terms, rows: Rows, first: int, size: int, sums: Float64s) -> None:
    """Add into `sums`, (size or more, n_outputs)."""
    _, _, weights, has_categories = terms
    values, _, _, row_starts, features = rows
    for row in range(size):
        start, stop = index(row_starts[first + row]), index(row_starts[first + row + 1])
        if sums.shape[1] == 1 and not has_categories:
            total = 0.0
            for entry in range(start, stop):
                total += values[entry] * weights[index(features[entry]), 0]
            sums[row, 0] = total
            continue
        for entry in range(start, stop):
            term, amount = np.int64(features[entry]), np.float64(values[entry])
            if has_categories:
                term, amount = _locate(terms, features[entry], values[entry])  # type: ignore[assignment]
            for output in range(sums.shape[1]):
                sums[row, output] += amount * weights[index(term), output]


@kernel
def fill_margins(
    terms: Terms, rows: Rows, start: int, stop: int, constants: Float64s, offsets: Float32s, room: Any, out: Float32s
) -> None:
    """`offsets` is shaped like `out`, or empty. `room` is one tile of sums, seen by output and seen by row."""
    by_output, by_row = room
    for first in range(start, stop, TILE_ROWS):
        size = min(TILE_ROWS, stop - first)
        for output in range(len(by_output)):
            for row in range(by_output.shape[1]):
                by_output[output, row] = 0
        if is_sparse(rows):
            _sum_sparse(terms, rows, first, size, by_row)
        else:
            _sum_dense(terms, rows, first, size, by_output)
        for output in range(len(out)):
            for row in range(size):
                margin = (by_row[row, output] if is_sparse(rows) else by_output[output, row]) + constants[output]
                out[output, index(first + row)] = margin + (offsets[output, index(first + row)] if len(offsets) else 0)


@kernel
def fill_contributions(terms: Terms, mean_effects: Float64s, rows: Rows, out: Float32s, start: int, stop: int) -> None:
    for row in range(start, stop):
        for feature in range(len(mean_effects)):
            term, amount = _locate(terms, feature, value_at(rows, row, feature))
            for output in range(out.shape[1]):
                out[row, output, feature] = amount * terms[2][term, output] - mean_effects[feature, output]
