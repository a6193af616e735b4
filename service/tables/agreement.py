"""An upload is read with no model in mind. Where a model would have read the file otherwise, it must not use it."""

from collections.abc import Iterable

import pyarrow as pa

from service.tables.dates import readings
from service.tables.errors import ColumnError, quote
from service.tables.numerals import FRACTION, LEADING_ZERO, NUMBER, scan_numerals
from service.tables.schema import Feature, FeatureSchema
from service.tables.spans import Spans
from service.tables.summary import ColumnSummary, TableSummary


def require_read_alike(schema: FeatureSchema, dataset: TableSummary) -> None:
    if dataset.sparse or dataset.understood.format in ("parquet", "arrow"):  # those declare their types
        return
    for position, at in schema.match([column.name for column in dataset.columns], absent_is_missing=True).items():
        feature, column = schema.feature(position), dataset.columns[at]
        for option in "decimal", "date_order":
            theirs, ours = getattr(column, option), getattr(feature, option)
            if column.assumed and theirs and ours and theirs != ours:
                raise ColumnError(
                    f"Column {quote(column.name)} was read as with `{option}={theirs}`, but the model's training file "
                    f"had `{option}={ours}`. Upload the file again with the one that is right for it."
                )
        if feature.categories and (lost := next(iter(_lost_categories(feature, column)), None)):
            raise ColumnError(
                f"Column {quote(column.name)} was not stored as it was written, so the model's categories, such as "
                f"{quote(lost)}, cannot be told in it. Upload the file again with `categorical` set to that column."
            )


def _lost_categories(feature: Feature, column: ColumnSummary) -> Iterable[str]:
    names, dictionary = feature.categories or [], feature.dictionary
    for written, stored in column.read_as.items():
        if dictionary.find(written) != (stored and dictionary.find(stored)):
            yield written
    converted: Iterable[str] = ()
    if column.type == "datetime":
        converted = (name for name in names if readings(name) != (None, None))
    elif column.type == "numeric" and column.statistics.min is not None:
        flags = scan_numerals(Spans.of(pa.array(names, pa.string()))).flags
        # Among whole numbers, 007 would have kept the column as text.
        stays_text = (flags & (LEADING_ZERO | FRACTION) == LEADING_ZERO) & isinstance(column.statistics.min, int)
        is_number = (flags & NUMBER != 0) & ~stays_text
        converted = (name for name, wanted in zip(names, is_number.tolist(), strict=True) if wanted)
    yield from (name for name in converted if dictionary.find_by_meaning(name) != dictionary.codes[name])
