"""Columns that arrive with a type, brought to the few types that are stored."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from engine.arrays import Int64s
from service.tables.cells import TOO_LARGE, blank_out, cell_text, is_declared_missing, tidy
from service.tables.dates import first_outside_calendar
from service.tables.errors import CellError, ColumnError, Place, cell_at, quote
from service.tables.numerals import FLOAT32_LIMIT
from service.tables.options import ColumnType
from service.tables.spans import Spans
from service.tables.stored import TIMESTAMP

_TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary(), pa.binary_view())
_COLUMN_TYPES: dict[int, ColumnType] = {
    pa.string().id: "categorical",
    pa.bool_().id: "boolean",
    TIMESTAMP.id: "datetime",
}
_STORED_NUMBERS = {pa.int64().id, pa.float64().id, pa.float32().id}
_STORED_AS_IS = _STORED_NUMBERS | {pa.string().id, pa.bool_().id}
_NUMBER_TYPES = {int, float, type(None)}


def column_type(stored: pa.DataType) -> ColumnType:
    return _COLUMN_TYPES.get(stored.id, "numeric")


def is_number(kind: pa.DataType) -> bool:
    """Of the types that are stored."""
    return kind.id in _STORED_NUMBERS


def standardize(name: str, column: pa.Array, place: Place, missing: Sequence[str] = ()) -> pa.Array:
    """The column in a stored type, null where missing. A dictionary holds categories, so it becomes text."""
    try:
        column = _cast(name, column, place)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise ColumnError(f"Column {quote(name)} cannot be read: {quote(str(error))}. Convert or drop it.") from None
    if column.type == pa.string():
        return tidy(blank_out(Spans.of(column), missing).to_arrow() if missing else column)
    if missing and column_type(column.type) == "numeric":
        declared = is_declared_missing(column.to_numpy(zero_copy_only=False), missing)
        column = pc.if_else(pa.array(declared), None, column)
    return _finite(name, column, place) if pa.types.is_floating(column.type) else column


def _cast(name: str, column: pa.Array, place: Place) -> pa.Array:
    kind = column.type
    if kind.id in _STORED_AS_IS:
        return column
    if pa.types.is_dictionary(kind):
        return as_text(standardize(name, column.dictionary, place)).take(column.indices)
    if kind in _TEXT_TYPES or pa.types.is_time(kind):
        return column.cast(pa.string())
    if pa.types.is_integer(kind):
        return column.cast(pa.int64())
    if kind in (pa.float16(), pa.null()):
        return column.cast(pa.float32())
    if pa.types.is_decimal(kind):  # through text, because the direct cast does not round correctly
        return column.cast(pa.string()).cast(pa.int64() if kind.scale == 0 and kind.precision < 19 else pa.float64())
    if pa.types.is_duration(kind):
        per_second = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}[kind.unit]
        return pc.divide(column.cast(pa.int64()).cast(pa.float64(), safe=False), per_second)
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        instants = column.cast(options=pc.CastOptions(TIMESTAMP, allow_time_truncate=True))
        if (row := first_outside_calendar(instants.cast(pa.int64()))) >= 0:
            raise CellError(f"Column {quote(name)}, {place(row)}: the date is outside the years 1 to 9999. Correct it.")
        return instants
    raise ColumnError(f"Column {quote(name)} has the type {quote(str(kind))}, not one value a row. Flatten or drop it.")


def _finite(name: str, column: pa.Array, place: Place) -> pa.Array:
    values = column.to_numpy(zero_copy_only=False)
    limit = np.float64(FLOAT32_LIMIT)
    if len(values) == 0 or -limit < values.min() <= values.max() < limit:
        return column
    too_large = np.abs(values) >= limit
    if too_large.any():
        row = int(too_large.argmax())
        raise CellError(f"{cell_at(name, place(row), values[row])} {TOO_LARGE}")
    return pa.array(values, mask=np.isnan(values))


def as_text(column: pa.Array) -> pa.StringArray:
    """A column of a stored type, written as it would be in a file."""
    if pa.types.is_floating(column.type):  # Arrow would write 1e+10 for a whole number
        encoded = column.dictionary_encode()
        shortest = encoded.dictionary.cast(pa.string()).to_pylist()
        return pa.array([repr(float(text) + 0).removesuffix(".0") for text in shortest], pa.string()).take(
            encoded.indices
        )
    return column.cast(pa.string())


def text_column(column: pa.Array) -> Spans:
    """Values from JSON or a workbook as text, so that their column is typed as a CSV's is."""
    text = column.cast(pa.string())
    if pa.types.is_floating(column.type):  # a further zero shows that 1.234 has no thousands separator
        text = pc.replace_substring_regex(text, r"^(-?[1-9]\d?\d?\.\d\d\d)$", r"\10")
    return Spans.of(text)


def count_values(column: pa.Array) -> tuple[pa.Array, Int64s]:
    """The distinct values of a stored column, and how often each occurs. Missing is null, or empty in text."""
    if column.type == pa.string():
        values, _, counts = Spans.of(column).distinct()
        return values, counts
    values, counts = pc.value_counts(column).flatten()
    return values, counts.to_numpy()


def from_values(name: str, values: Sequence[Any], place: Place) -> pa.Array:
    """Values from JSON or a workbook as one array: of their own type if they share one, or else of text."""
    types = set(map(type, values))
    if types & {list, dict}:
        row = next(row for row, value in enumerate(values) if isinstance(value, list | dict))
        raise CellError(f"{cell_at(name, place(row), values[row])} is not a single value. Flatten or drop it.")
    try:
        if types <= _NUMBER_TYPES or types <= {str, type(None)}:
            return pa.array(values)
    except (OverflowError, pa.ArrowInvalid):
        pass  # integers that neither int64 nor float64 holds exactly
    return pa.array([cell_text(value) for value in values], pa.string())
