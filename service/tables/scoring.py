"""A file sent for prediction, read by the types that the model stored."""

import tempfile
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from pathlib import Path

import numpy as np

from engine.arrays import Float32s
from engine.data.matrix import Matrix
from service.tables.columnar import read_batches
from service.tables.delimited import DelimitedTable
from service.tables.documents import read_rows
from service.tables.encode import Encoded, Encoder, encode_table, stack
from service.tables.errors import ColumnError, rows_from
from service.tables.ingest import ingest
from service.tables.layout import TextBlock, blank_rows, settle_names, without_rows
from service.tables.long_json import PIECE_BYTES
from service.tables.options import Limits, ReadOptions
from service.tables.rows import encode_any_rows
from service.tables.schema import FeatureSchema, fit_schema
from service.tables.source import Source, in_order
from service.tables.sparse import read_sparse
from service.tables.stored import open_table
from service.tables.totals import may_have_totals, refuse_named_totals, refuse_summed_totals
from service.tables.workbook import WorkbookTable


def read_for_schema(
    source: bytes | Path, schema: FeatureSchema, options: ReadOptions, limits: Limits, absent_is_missing: bool = False
) -> Encoded:
    """Columns that are not features are never looked at. A file with no rows gives a matrix with none."""
    file = Source(source, options, limits)
    encoder = Encoder(schema, absent_is_missing, options)
    parts: Iterator[Matrix]
    match file.format:
        case "csv" | "xlsx":
            return _from_text(file, encoder)
        case "json" | "jsonl":
            parts = (encode_any_rows(encoder, rows, place) for rows, place in read_rows(file) if rows)
        case "parquet" | "arrow":
            parts = _from_columnar(file, encoder)
        case _:
            named = bool(schema.features) and ":" in schema.features[0].name
            parts = map(encoder.table, read_sparse(file, named))
    return stack(schema, list(parts)), encoder.warnings()


def _from_text(file: Source, encoder: Encoder) -> Encoded:
    schema = encoder.schema
    table = (DelimitedTable if file.format == "csv" else WorkbookTable)(file, schema.has)
    encoder.delimiter = file.understood.delimiter
    names = _column_names(table.names, schema, file.options)
    matched = schema.match(names, encoder.absent_is_missing, "The file")
    # Where a file has nothing but features, a row of empty cells is a row in which all are missing.
    keeps_blank_rows = file.format == "csv" and len(matched) == len(names)

    def is_category(column: int, word: str) -> bool:
        return any(schema.feature(at).dictionary.find(word) is not None for at in matched if matched[at] == column)

    parts, n_blank, n_filled, last = [], 0, 0, None
    for block, is_last in _marking_last(in_order(table.parts())):
        filled = without_rows(block, blank_rows(block.columns))
        n_blank, n_filled = n_blank + block.n_rows - filled.n_rows, n_filled + filled.n_rows
        if is_last and filled.n_rows and n_filled > 2 and may_have_totals(file):
            refuse_named_totals(names, last := filled, is_category)
        kept = block if keeps_blank_rows else filled
        parts.append(encoder.columns({at: kept.columns[matched[at]] for at in matched}, kept.n_rows, kept.place))
    matrix, warnings = stack(schema, parts), encoder.warnings()
    if isinstance(matrix, np.ndarray) and len(matrix):
        if last:
            _refuse_sums(schema, matrix, last)
        if n_void := _count_all_missing(matrix):
            warnings.append(f"Rows in which every feature is missing were scored like the others: {n_void:,}.")
    if n_blank and not keeps_blank_rows:
        warnings.append(f"Rows of empty cells were left out, and have no prediction: {n_blank:,}.")
    return matrix, warnings


def _column_names(written: list[str], schema: FeatureSchema, options: ReadOptions) -> list[str]:
    if options.header is False and not all(name.startswith("column_") for name in schema.names):
        if len(written) != schema.n_features:
            raise ColumnError(
                f"The file has {len(written):,} columns and no header, but the model has {schema.n_features:,} "
                "features. Send exactly its features, in its order, or add a header."
            )
        return schema.names
    if options.duplicates == "rename":
        return settle_names(written, options)
    return [name or f"column_{column + 1}" for column, name in enumerate(written)]


def _marking_last(blocks: Iterator[TextBlock]) -> Iterator[tuple[TextBlock, bool]]:
    return ((block, following is None) for block, following in pairwise(chain(blocks, [None])) if block)


def _refuse_sums(schema: FeatureSchema, matrix: Float32s, last: TextBlock) -> None:
    numbers = next((row for row in matrix[::-1] if not np.isnan(row).all()), matrix[-1])
    numbers = np.where(np.array(schema.types) == "numeric", numbers, np.nan)
    refuse_summed_totals(last, len(matrix), numbers, matrix.sum(0, np.float64, where=~np.isnan(matrix)))


def _count_all_missing(matrix: Float32s) -> int:
    return int(np.isnan(matrix[np.isnan(matrix[:, 0])]).all(axis=1).sum())


def _from_columnar(file: Source, encoder: Encoder) -> Iterator[Matrix]:
    matched: dict[int, int] = {}

    def choose(names: list[str]) -> Sequence[int]:
        matched.update(encoder.schema.match(names, encoder.absent_is_missing, "The file"))
        return list(matched.values())

    n_rows = 0
    for batch in read_batches(file, choose):
        yield encoder.columns(dict(zip(matched, batch.columns, strict=True)), batch.num_rows, rows_from(n_rows))
        n_rows += batch.num_rows


def warm_readers() -> None:
    """Compile the readers' kernels and load what Arrow loads lazily, so that no request waits for either."""
    text, limits = b'a;b;c\n1,5;"x";2024-01-31\n2;y;2024-02-01\n', Limits()
    with tempfile.TemporaryDirectory() as folder:
        upload, stored = Path(folder, "upload"), Path(folder, "stored")
        upload.write_bytes(text)
        summary = ingest(upload, stored, ReadOptions(), limits)
        table = open_table(stored)
        schema = fit_schema(table, summary, table.column_names)
        encode_table(schema, table)
    read_for_schema(text, schema, ReadOptions(), limits)
    read_for_schema(b"1 0:1\n", FeatureSchema(n_indexed=1), ReadOptions(format="libsvm"), limits)
    read_for_schema(b'[["1", "z", null]' + b" " * PIECE_BYTES + b"]", schema, ReadOptions(format="json"), limits)
