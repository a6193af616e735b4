"""An upload in any format becomes one stored table."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from service.tables.cells import Cells
from service.tables.columnar import read_batches
from service.tables.delimited import DelimitedTable
from service.tables.documents import JsonTable
from service.tables.errors import CellError, Place, UnreadableFileError, quote, quote_some, rows_from
from service.tables.layout import PANDAS_INDEX, settle_names
from service.tables.options import Limits, ReadOptions
from service.tables.source import Source
from service.tables.sparse import NamedTokensError, read_sparse
from service.tables.stored import FEATURES, QID
from service.tables.summary import ColumnSummary, SparseSummary, TableSummary, Understood
from service.tables.text_ingest import check_named_columns, ingest_text
from service.tables.typed import as_text, standardize
from service.tables.workbook import WorkbookTable
from service.tables.writer import TableWriter

_DATE_NAME = re.compile(r"(?i:(?<![a-z])(date|day|datum|fecha|datetime|timestamp)(?![a-z])|_(at|on)$)|[a-z]Date")
_YEAR_1930, _YEAR_2070 = 10_959, 62_094
_SERIALS = (
    "Column {} seems to hold a spreadsheet's numbers for dates, and is read as numbers. A model trained on it will "
    "refuse real dates. Format the cells as dates, and save the file again."
)


def ingest(source: Path, destination: Path, options: ReadOptions, limits: Limits) -> TableSummary:
    """Read `source` in bounded memory into `destination`, which is left behind only on success."""
    try:
        summary = _ingest(Source(source, options, limits), destination)
        if not summary.rows:
            raise UnreadableFileError("The file has no rows of data. Send column names and at least one row of values.")
    except BaseException:
        destination.unlink(missing_ok=True)
        raise
    summary.warnings[:0] = [
        *_notices(summary.understood),
        *map(_SERIALS.format, map(quote, _date_serials(summary.columns))),
    ]
    return summary


def _ingest(source: Source, destination: Path) -> TableSummary:
    match source.format:
        case "csv":
            return ingest_text(DelimitedTable(source), source, destination)
        case "xlsx":
            return ingest_text(WorkbookTable(source), source, destination)
        case "json" | "jsonl":
            return ingest_text(JsonTable(source), source, destination)
        case "parquet" | "arrow":
            return _ingest_columnar(source, destination)
    try:
        return _ingest_sparse(source, destination, named=False)
    except NamedTokensError:
        return _ingest_sparse(source, destination, named=True)


def _notices(understood: Understood) -> list[str]:
    """Whatever was left out is said in a warning too."""
    notices = []
    if understood.skipped_rows:
        notices.append(f"Rows above the table were skipped: {understood.skipped_rows}. `skip_rows` sets their number.")
    if understood.dropped_columns:
        notices.append(f"Left out as an index, or as unnamed and empty: {quote_some(understood.dropped_columns)}.")
    if understood.other_sheets:
        others = quote_some(understood.other_sheets)
        notices.append(f"The sheet {quote(understood.sheet)} was read. Set `sheet` to read another: {others}.")
    return notices


def _date_serials(columns: list[ColumnSummary]) -> Iterator[str]:
    """A spreadsheet counts days from 1900, and saves that count for a date whose cell has lost its format."""
    for column in columns:
        if column.type == "numeric" and _DATE_NAME.search(column.name):
            low, high = column.statistics.min, column.statistics.max
            if (
                isinstance(low, int | float)
                and isinstance(high, int | float)
                and _YEAR_1930 <= low <= high < _YEAR_2070
            ):
                yield column.name


def _ingest_columnar(source: Source, destination: Path) -> TableSummary:
    options = source.options
    names: list[str] = []

    def choose(written: list[str]) -> Sequence[int]:
        kept = [position for position, name in enumerate(written) if not PANDAS_INDEX.fullmatch(name)]
        source.understood.dropped_columns = list(filter(PANDAS_INDEX.fullmatch, written))
        names.extend(settle_names([unicodedata.normalize("NFC", written[at].strip()) for at in kept], options))
        check_named_columns(names, options)
        return kept

    with TableWriter(destination) as writer:
        for batch in read_batches(source, choose):
            place = rows_from(writer.n_rows)
            writer.write(names, [_as_asked(*pair, place, options) for pair in zip(names, batch.columns, strict=True)])
    return TableSummary(rows=writer.n_rows, columns=writer.columns(), understood=source.understood)


def _as_asked(name: str, column: pa.Array, place: Place, options: ReadOptions) -> pa.Array:
    if name in options.categorical and pa.types.is_integer(column.type):
        column = column.cast(pa.string())  # before int64 can refuse a uint64
    column = standardize(name, column, place, options.missing)
    if name in options.categorical:
        return as_text(column)
    if name in options.numeric and column.type == pa.string():
        return pa.array(Cells(name, column, place).numbers(options.decimal, words_are_missing=True), from_pandas=True)
    return column


def _ingest_sparse(source: Source, destination: Path, named: bool) -> TableSummary:
    named = named and source.format == "libffm"
    entries, smallest, largest, grouped = 0, 1, 0, None
    with TableWriter(destination) as writer:
        for batch in read_sparse(source, named):
            if not batch.num_rows:
                continue
            has_qid = batch[QID].is_valid()
            grouped = has_qid[0].as_py() if grouped is None else grouped
            if (row := pc.index(has_qid, not grouped).as_py()) >= 0:
                place = rows_from(writer.n_rows)(row)
                raise CellError(f"Only some rows have a qid: {place} differs from the first. Give one to every row.")
            features = batch[FEATURES].values
            entries += len(features)
            if len(features) and not named:
                indices = features.to_numpy()
                smallest, largest = min(smallest, int(indices.min())), max(largest, int(indices.max()))
            stored = batch if grouped else batch.drop_columns(QID)
            writer.write(stored.column_names, stored.columns)
    if writer.n_rows and not entries:
        raise UnreadableFileError("No row has a feature. Write each as index:value, or set another `format`.")
    sparse = SparseSummary(group=QID if grouped else None, entries=entries, named=named)
    if not named:
        sparse.first_index, sparse.n_features = smallest, largest + 1 - smallest
    return TableSummary(rows=writer.n_rows, columns=writer.columns(), understood=source.understood, sparse=sparse)
