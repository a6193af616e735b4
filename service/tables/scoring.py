"""A file sent for prediction, read by the types that the model stored."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from engine.data.matrix import Matrix
from service.tables.columnar import read_batches
from service.tables.delimited import DelimitedTable
from service.tables.documents import parse_json, read_rows
from service.tables.encode import Encoded, Encoder, encode_table, stack
from service.tables.errors import ColumnError, rows_from
from service.tables.ingest import ingest
from service.tables.layout import blank_rows, settle_names, without_rows
from service.tables.options import Limits, ReadOptions
from service.tables.rows import encode_any_rows, encode_rows
from service.tables.schema import FeatureSchema, fit_schema
from service.tables.source import Source, in_order
from service.tables.sparse import read_sparse
from service.tables.stored import open_table
from service.tables.workbook import WorkbookTable


def read_for_schema(
    source: bytes | Path, schema: FeatureSchema, options: ReadOptions, limits: Limits, absent_is_missing: bool = False
) -> Encoded:
    """Columns that are not features are never looked at. A file with no rows gives a matrix with none."""
    file = Source(source, options, limits)
    encoder = Encoder(schema, absent_is_missing, options)
    match file.format:
        case "csv" | "xlsx":
            parts = _from_text(file, encoder)
        case "json" | "jsonl":
            parts = (encode_any_rows(encoder, rows, place) for rows, place in read_rows(file) if rows)
        case "parquet" | "arrow":
            parts = _from_columnar(file, encoder)
        case _:
            named = bool(schema.features) and ":" in schema.features[0].name
            parts = map(encoder.table, read_sparse(file, named))
    matrix = stack(schema, list(parts))
    warnings = encoder.warnings()
    if file.understood.empty_rows:
        warnings.append(f"Rows of empty cells were left out, and have no prediction: {file.understood.empty_rows:,}.")
    return matrix, warnings


def _from_text(file: Source, encoder: Encoder) -> Iterator[Matrix]:
    schema = encoder.schema
    table = (DelimitedTable if file.format == "csv" else WorkbookTable)(file, schema.has)
    encoder.delimiter = file.understood.delimiter
    names = table.names
    if file.options.duplicates == "rename":
        names = settle_names(names, file.options)
    names = [name or f"column_{column + 1}" for column, name in enumerate(names)]
    if file.options.header is False and not all(name.startswith("column_") for name in schema.names):
        if len(names) != schema.n_features:
            raise ColumnError(
                f"The file has {len(names):,} columns and no header, but the model has {schema.n_features:,} features. "
                "Send exactly its features, in its order, or add a header."
            )
        names = schema.names
    matched = schema.match(names, encoder.absent_is_missing, "The file")
    # Where a file has nothing but features, a row of empty cells is a row in which all are missing.
    keeps_blank_rows = file.format == "csv" and len(matched) == len(names)
    for block in in_order(table.parts()):
        kept = block if keeps_blank_rows else without_rows(block, blank_rows(block.columns))
        file.understood.empty_rows += block.n_rows - kept.n_rows
        yield encoder.columns({position: kept.columns[at] for position, at in matched.items()}, kept.n_rows, kept.place)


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
    encode_rows(schema, parse_json(b'[["1", "z", null]]' + b" " * 4096, limits))
