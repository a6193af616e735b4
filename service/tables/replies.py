"""Predictions as a table."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

CSV = "text/csv"
PARQUET = "application/vnd.apache.parquet"
ARROW_STREAM = "application/vnd.apache.arrow.stream"
MEDIA_TYPES = (CSV, PARQUET, ARROW_STREAM)

_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_HARMLESS = r"^[+-](\d+\.?\d*([eE][+-]?\d+)?)?$"


def write_table(columns: Mapping[str, Any], media_type: str) -> bytes:
    """Columns are one-dimensional numpy or Arrow arrays, or lists. `media_type` is one of MEDIA_TYPES."""
    table = pa.table(dict(columns))
    sink = pa.BufferOutputStream()
    if media_type == CSV:
        names = _without_formulas(pa.array(table.column_names, pa.string())).to_pylist()
        pyarrow.csv.write_csv(pa.table([_without_formulas(column) for column in table.columns], names), sink)
    elif media_type == PARQUET:
        text = [field.name for field in table.schema if not pa.types.is_floating(field.type)]
        pyarrow.parquet.write_table(table, sink, use_dictionary=text)
    else:
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
    return sink.getvalue().to_pybytes()  # type: ignore[no-any-return]


def _without_formulas(column: Any) -> Any:
    """An apostrophe goes before text that a spreadsheet would run. Signed numbers and bare signs are left alone."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if column.type not in (pa.string(), pa.large_string()):
        return column
    distinct = pc.unique(column)
    live = pc.and_not(pc.match_substring_regex(distinct, _FORMULA), pc.match_substring_regex(distinct, _HARMLESS))
    if not live.true_count:
        return column
    defused = pc.if_else(live, pc.utf8_replace_slice(distinct, 0, 0, "'"), distinct)
    return defused.take(pc.index_in(column, distinct))
