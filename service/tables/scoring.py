"""A file sent for prediction, read by the types that the model stored."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from engine.arrays import Float32s
from engine.data.matrix import Matrix
from service.tables.columnar import read_batches
from service.tables.delimited import DelimitedTable
from service.tables.documents import read_document, read_lines, rows_in
from service.tables.encode import Encoded, Encoder, encode_table, stack
from service.tables.errors import ColumnError, Place, rows_from
from service.tables.ingest import ingest
from service.tables.layout import TextBlock, blank_rows, settle_names, without_rows
from service.tables.long_json import PIECE_BYTES
from service.tables.options import Limits, ReadOptions
from service.tables.rows import encode_any_rows
from service.tables.schema import FeatureSchema, fit_schema
from service.tables.source import Source
from service.tables.sparse import read_sparse
from service.tables.stored import open_table
from service.tables.totals import may_have_totals, refuse_named_totals, refuse_summed_totals
from service.tables.uniform_json import UniformBlock, split_uniform
from service.tables.workbook import WorkbookTable

_CELLS_PER_BATCH = 1 << 24  # more than an upload's, since all rows are held in the end anyway
_UNIFORM_BYTES_PER_FEATURE = 1000  # below this, a column's fixed cost is more than that of parsing its values

_Encoded = tuple[Matrix, int, TextBlock | None]
"""A block's matrix, its count of blank rows, and the block itself if it may end in totals."""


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
        case "json":
            parts = _from_json(file, encoder)
        case "jsonl":
            parts = _from_pieces(read_lines(file), encoder)
        case "parquet" | "arrow":
            parts = encoder.in_parallel(_columnar_tasks(file, encoder))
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

    def encode(task: Callable[[], TextBlock], is_first: bool, is_last: bool, part: Encoder) -> _Encoded:
        filled = without_rows(block := task(), blank_rows(block.columns))
        may_sum = is_last and filled.n_rows > 2 * is_first and may_have_totals(file)
        if may_sum:
            refuse_named_totals(names, filled, is_category)
        kept = block if keeps_blank_rows else filled
        matrix = part.columns({at: kept.columns[matched[at]] for at in matched}, kept.n_rows, kept.place)
        return matrix, block.n_rows - filled.n_rows, filled if may_sum else None

    tasks = enumerate(pairwise(chain(table.parts(), [None])))
    encoded = list(encoder.in_parallel(partial(encode, task, not at, not later) for at, (task, later) in tasks if task))
    parts, n_blank = [part for part, _, _ in encoded], sum(count for _, count, _ in encoded)
    matrix, warnings = stack(schema, parts), encoder.warnings()
    if isinstance(matrix, np.ndarray) and len(matrix):
        if last := encoded[-1][2]:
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


def _refuse_sums(schema: FeatureSchema, matrix: Float32s, last: TextBlock) -> None:
    numbers = next((row for row in matrix[::-1] if not np.isnan(row).all()), matrix[-1])
    numbers = np.where(np.array(schema.types) == "numeric", numbers, np.nan)
    sums = matrix.sum(0, np.float64)
    for column in np.flatnonzero(np.isnan(sums) & ~np.isnan(numbers)):
        sums[column] = np.nansum(matrix[:, column], dtype=np.float64)
    refuse_summed_totals(last, len(matrix), numbers, sums)


def _count_all_missing(matrix: Float32s) -> int:
    return int(np.isnan(matrix[np.isnan(matrix[:, 0])]).all(axis=1).sum())


def _from_pieces(pieces: Iterable[tuple[list[Any], Place]], encoder: Encoder) -> Iterator[Matrix]:
    return encoder.in_parallel(partial(encode_any_rows, rows=rows, place=place) for rows, place in pieces if rows)


def _from_json(file: Source, encoder: Encoder) -> Iterator[Matrix]:
    schema, text = encoder.schema, read_document(file)
    is_long = len(text) > _UNIFORM_BYTES_PER_FEATURE * schema.n_features and not schema.sparse
    first, blocks = (is_long and split_uniform(text, file.limits.max_columns)) or (None, [])
    if isinstance(first, dict):
        matched = schema.match(list(first), encoder.absent_is_missing, "Row 1")
    elif isinstance(first, list) and len(first) == schema.n_features:
        matched = {at: at for at in range(len(first))}
    else:
        return _from_pieces(rows_in(text, file.limits), encoder)

    def encode(block: UniformBlock, part: Encoder) -> Matrix:
        features = {at: schema.feature(at) for at in matched}
        columns = {at: block.column(matched[at], each.name, each.type == "numeric") for at, each in features.items()}
        return part.columns(columns, block.starts.shape[1], block.place)

    return encoder.in_parallel(partial(encode, block) for block in blocks)


def _columnar_tasks(file: Source, encoder: Encoder) -> Iterator[Callable[[Encoder], Matrix]]:
    matched: dict[int, int] = {}

    def choose(names: list[str]) -> Sequence[int]:
        matched.update(sorted(encoder.schema.match(names, encoder.absent_is_missing, "The file").items()))
        return list(matched.values())

    n_rows = 0
    for batch in read_batches(file, choose, _CELLS_PER_BATCH):
        yield partial(Encoder.typed, table=batch, positions=list(matched), place=rows_from(n_rows))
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
    for rows in b'[["1", "z", null]', b'[[1, "z", null], [2, "z", null]':
        read_for_schema(rows + b" " * PIECE_BYTES + b"]", schema, ReadOptions(format="json"), limits)
