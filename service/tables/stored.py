"""The stored form of a dataset: one uncompressed Arrow IPC file, whose record batches are its row groups.

Columns are int64, float32, float64, bool, UTC timestamps in microseconds, or strings. A sparse dataset has `label`,
perhaps `qid`, and the list columns named below.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

LABEL, QID, FEATURES, VALUES, FIELDS = "label", "qid", "features", "values", "fields"
TIMESTAMP = pa.timestamp("us", "UTC")

_PREVIEWED_ENTRIES = 100


def open_table(path: Path, columns: Sequence[str] | None = None) -> pa.Table:
    """The whole table, mapped into memory: a page is read only when it is used."""
    with pa.memory_map(str(path)) as file:
        table = pa.ipc.open_file(file).read_all()
    return table if columns is None else table.select(columns)


def iter_batches(path: Path, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
    """Row groups in order. They are read rather than mapped, so only the one in hand takes memory."""
    with pa.OSFile(str(path)) as file:
        reader = pa.ipc.open_file(file)
        for group in range(reader.num_record_batches):
            batch = reader.get_batch(group)
            yield batch if columns is None else batch.select(columns)


def is_sparse(table: pa.Table | pa.RecordBatch) -> bool:
    position = table.schema.get_field_index(VALUES)
    return position >= 0 and bool(pa.types.is_list(table.schema.field(position).type))


def preview(path: Path, rows: int) -> list[dict[str, Any]]:
    """The first rows as JSON values. A sparse row shows its first entries."""
    table = open_table(path).slice(0, rows)
    columns = [[_json_value(value) for value in column.to_pylist()] for column in table.columns]
    names = table.column_names
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def _json_value(value: Any) -> Any:
    if isinstance(value, list):
        return value[:_PREVIEWED_ENTRIES]
    return value.isoformat() if hasattr(value, "isoformat") else value
