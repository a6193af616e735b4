"""Columns that would make a model look better than it is."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from engine.arrays import Float64s, Int64s
from service.tables.errors import quote
from service.tables.mapped import AnyTable
from service.tables.stored import is_sparse

_MIN_ROWS = 20
_SAMPLED_CELLS = 1 << 19
_MOST_PARTS = 16  # the upkeep of many small batches would outweigh their rows
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|key|index|row)$)|[a-z]I[dD]$")


def leak_warnings(table: AnyTable, label: str, features: Sequence[str] | None) -> list[str]:
    """Judged on evenly spaced rows, so the cost does not grow with the table's length."""
    if table.num_rows < _MIN_ROWS or not features or is_sparse(table):
        return []
    sample = _sample(table.select([label, *features]), min(4000, max(300, _SAMPLED_CELLS // len(features))))
    labels = _ranks(sample.column(0))
    warnings = []
    for name, column in zip(features, sample.columns[1:], strict=True):
        ranks = _ranks(column)
        if _is_row_id(name, column, ranks, table.num_rows):
            warnings.append(f"Column {quote(name)} looks like a row id, which says nothing of new rows. `ignore` it.")
        elif _gives_away(ranks, labels, ordered=column.type != pa.string()):
            warnings.append(
                f"Column {quote(name)} gives the label away: alone, it predicts {quote(label)} almost perfectly. "
                "If it is not known at prediction time, that is a leak: `ignore` it."
            )
    return warnings


def _sample(table: AnyTable, n_rows: int) -> pa.RecordBatch:
    rows = np.linspace(0, table.num_rows - 1, min(n_rows, table.num_rows)).astype(np.int64)
    parts, start = [], 0
    for batch in table.to_batches():
        low, high = np.searchsorted(rows, [start, start + batch.num_rows])
        parts.append(batch.take(rows[low:high] - start))
        start += batch.num_rows
        if len(parts) > _MOST_PARTS:
            parts = [pa.concat_batches(parts)]
    return pa.concat_batches(parts)


def _ranks(column: pa.Array) -> Int64s:
    """From 0, equal for equal values, with missing last."""
    return pc.rank(column, tiebreaker="dense").to_numpy().astype(np.int64) - 1  # type: ignore[no-any-return]


def _is_row_id(name: str, column: pa.Array, ranks: Int64s, n_rows: int) -> bool:
    if ranks.max() + 1 < len(ranks):
        return False
    if column.type != pa.int64() or column.null_count:
        return bool(column.type == pa.string())
    values = column.to_numpy()
    return bool(_ID_NAME.search(name)) or int(values.max()) - int(values.min()) < 1.1 * n_rows


def _gives_away(values: Int64s, labels: Int64s, ordered: bool) -> bool:
    n_rows, n_values, n_labels = len(values), int(values.max()) + 1, int(labels.max()) + 1
    n_others = n_rows - np.bincount(labels).max()  # rows that guessing the commonest label gets wrong
    if n_others < 5:
        return False
    pairs = np.sort(values * n_labels + labels)
    changes = np.diff(pairs % n_labels) != 0
    conflicts = np.count_nonzero(changes & (np.diff(pairs // n_labels) == 0))
    if n_values * 5 <= n_others and not conflicts:
        return True  # each of a few values has one label
    if not ordered:
        return False
    if n_labels * 5 <= n_rows and not conflicts and np.count_nonzero(changes) < n_labels:
        return True  # thresholds separate the classes
    return n_values > 1 and n_labels > 20 and abs(_correlation(values / n_values, labels / n_labels)) > 0.999


def _correlation(first: Float64s, second: Float64s) -> float:
    first, second = first - first.mean(), second - second.mean()
    return float((first * second).sum() / np.sqrt((first * first).sum() * (second * second).sum()))
