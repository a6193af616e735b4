"""The training rows as one column for each term, with what is needed to sum each column accurately in float32."""

from functools import partial
from typing import NamedTuple

import numpy as np

from engine.arrays import Float32s, Float64s, Int32s, Int64s, UInt8s, UInt32s
from engine.data.columns import by_column
from engine.data.matrix import Matrix, SparseMatrix
from engine.jit import index, kernel
from engine.linear.model import locate_terms
from engine.linear.predict import zero_if_missing
from engine.objectives.rows import Rows, readable
from engine.threads import Team

FULL, SPARSE, INDICATOR = range(3)
"""Kinds of column: a value for every row; values with their rows; only the rows, where the value is 1."""

ENTRIES_PER_THREAD = 200_000
_COLUMN_COST = 8  # starting on a column takes as long as this many entries
_TILE = 256


class Design(NamedTuple):
    """A full column is read as `value * scale - shift`, which is exact, and whose square neither overflows nor
    vanishes. Other columns are summed in float64, as they are."""

    values: Float32s
    rows: UInt32s  # rising within a column
    kinds: UInt8s  # (n_terms,)
    starts: Int64s  # (n_terms,) into `values`, `rows` or both
    lengths: Int64s  # (n_terms,)
    scales: Float32s  # (n_terms,) powers of two
    shifts: Float32s  # (n_terms,)
    spacing: int  # of the residuals: 1 if full columns read them as vectors, else 2, so that a row's share a cache line


def column_major(features: Matrix, team: Team) -> Matrix:
    """The same matrix, copied only if it is dense and not yet in Fortran order."""
    if isinstance(features, SparseMatrix) or features.flags.f_contiguous:
        return features
    source, columns = readable(features), np.empty(features.shape[::-1], np.float32)
    team.map_rows(partial(_transpose, source, columns), len(source), ENTRIES_PER_THREAD // len(columns))
    return columns.T


def build_design(
    features: Matrix, category_counts: Int32s, rows: Rows, center: bool, team: Team
) -> tuple[Design, Float64s, Float64s]:
    """From `column_major` features: the design, and each term's weighted mean and standard deviation."""
    columns, firsts = by_column(features, team), locate_terms(category_counts)
    widths = np.diff(firsts)
    starts, lengths = columns.starts.repeat(widths), columns.lengths.repeat(widths)
    kinds = np.where(lengths == columns.n_rows, FULL, SPARSE).astype(np.uint8)
    row_runs, n_listed = [columns.rows], len(columns.rows)
    for feature in np.flatnonzero(category_counts).tolist():
        terms, count, values = slice(*firsts[feature : feature + 2]), category_counts[feature], columns.of(feature)
        codes = np.where((values >= 0) & (values < count), values, count).astype(np.uint16)  # these sort by radix
        sizes = np.bincount(codes, minlength=count + 1)[:count]
        order = np.argsort(codes, kind="stable")[: sizes.sum()]
        row_runs.append(columns.rows[columns.starts[feature] + order] if columns.is_sparse else order.astype(np.uint32))
        kinds[terms], starts[terms], lengths[terms] = INDICATOR, n_listed + sizes.cumsum() - sizes, sizes
        n_listed += len(order)
    listed = np.concatenate(row_runs) if len(row_runs) > 1 else columns.rows
    ones, zeros = np.ones(len(kinds), np.float32), np.zeros(len(kinds), np.float32)
    design = Design(columns.values, listed, kinds, starts, lengths, ones, zeros, 1 if FULL in kinds else 2)

    statistics = np.empty((3, len(kinds)))
    blocks = deal_terms(design, np.arange(len(kinds)), count_threads(count_work(design), team))
    team.map(lambda block: _measure(design, block, rows.weights, float(rows.total_weight), statistics), blocks)
    means, deviations, peaks = statistics
    full = kinds == FULL
    design.scales[full] = np.ldexp(1.0, -np.frexp(peaks[full])[1].clip(-126, 126))
    if center:
        design.shifts[full] = means[full] * design.scales[full]
    return design, means, deviations


def count_work(design: Design) -> int:
    """The cost of one pass over every column, in entries."""
    return int(design.lengths.sum()) + _COLUMN_COST * len(design.lengths)


def count_threads(work: int, team: Team) -> int:
    return max(1, min(team.size, work // ENTRIES_PER_THREAD))


def deal_terms(design: Design, terms: Int64s, members: int) -> list[Int64s]:
    """`terms` cut into `members` runs of about equal work."""
    if members == 1:
        return [terms]
    work = np.cumsum(design.lengths[terms] + _COLUMN_COST)
    return np.split(terms, np.searchsorted(work, work[-1] * np.arange(1, members) // members, side="right"))


@kernel
def _transpose(source: Float32s, out: Float32s, start: int, stop: int) -> None:
    for first in range(start, stop, _TILE):
        for feature in range(len(out)):
            for row in range(first, min(first + _TILE, stop)):
                out[feature, index(row)] = source[index(row), feature]


@kernel
def _measure(design: Design, terms: Int64s, weights: Float32s, total_weight: float, out: Float64s) -> None:
    """Write each term's mean, standard deviation and largest magnitude into `out`, (3, n_terms)."""
    for term in terms:
        kind, start = design.kinds[term], design.starts[term]
        origin = np.float64(zero_if_missing(design.values[start])) if kind == FULL else 0.0  # spares cancellation
        total = squares = peak = 0.0
        for entry in range(design.lengths[term]):
            value = 1.0 if kind == INDICATOR else np.float64(zero_if_missing(design.values[index(start + entry)]))
            weight = 1.0
            if len(weights):
                weight = weights[entry] if kind == FULL else weights[design.rows[index(start + entry)]]
            total += weight * (value - origin)
            squares += weight * (value - origin) * (value - origin)
            peak = abs(value) if abs(value) > peak else peak
        mean = total / total_weight
        out[0, term], out[1, term], out[2, term] = origin + mean, max(squares / total_weight - mean**2, 0) ** 0.5, peak
