"""Parquet and Arrow files, whose columns have types of their own."""

import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from service.tables.arrow_sizes import FILE_MAGIC, unpacked_sizes
from service.tables.errors import UnreadableFileError, quote
from service.tables.source import Source
from service.tables.typed import is_number

Choice = Callable[[list[str]], Sequence[int]]
"""Given all column names, the positions of those to read."""

_CELLS_PER_GROUP = 1 << 21
_SMALL_FILE_BYTES, _CELLS_WORTH_THREADS = 32 << 20, 1 << 16


def read_batches(source: Source, choose: Choice, n_cells: int = _CELLS_PER_GROUP) -> Iterator[pa.RecordBatch]:
    """Checked batches of the chosen columns, of about `n_cells` each."""
    decoded = 0
    with source.unpacked() as content:
        try:
            for batch in (_parquet if source.format == "parquet" else _arrow)(source, content, choose, n_cells):
                decoded += _decoded_bytes(batch)
                source.check_unpacked(decoded)
                yield batch
        except (pa.ArrowException, OSError, EOFError, UnicodeDecodeError, struct.error) as error:
            raise UnreadableFileError(
                f"The file is damaged, or is not {source.format}: {quote(str(error))}. Send it again, or set `format`."
            ) from None


def _group_rows(n_cells: int, n_columns: int) -> int:
    return min(1 << 17, max(1 << 10, n_cells // max(1, n_columns)))


def _parquet(source: Source, content: bytes | Path, choose: Choice, n_cells: int) -> Iterator[pa.RecordBatch]:
    with pa.BufferReader(content) if isinstance(content, bytes) else pa.OSFile(str(content)) as file:
        metadata = pyarrow.parquet.read_metadata(file)
        source.check_width(metadata.num_columns)
        source.check_unpacked(metadata.num_rows)
        source.check_unpacked(sum(metadata.row_group(at).total_byte_size for at in range(metadata.num_row_groups)))
        schema = metadata.schema.to_arrow_schema()
        chosen = choose(schema.names)
        # As dictionaries, so that a long value that is repeated can be measured before it is copied.
        leaves = (metadata.schema.column(leaf) for leaf in range(metadata.num_columns))
        text = [number for number, leaf in enumerate(leaves) if leaf.physical_type == "BYTE_ARRAY"]
        buffer_size = 0 if file.size() < _SMALL_FILE_BYTES else 1 << 16  # 0 reads a column's chunk at once
        reader = pyarrow.parquet.ParquetFile(
            file, metadata=metadata, read_dictionary=text, pre_buffer=False, buffer_size=buffer_size
        )
        names = schema.names
        by_name = [names[column] for column in chosen] if len(set(names)) == len(names) else None
        step, is_long = _group_rows(n_cells, len(chosen)), metadata.num_rows * len(chosen) > _CELLS_WORTH_THREADS
        for batch in reader.iter_batches(step, columns=by_name, use_threads=is_long):
            batch.validate(full=True)
            yield batch.select(chosen if by_name is None else by_name)


def _arrow(source: Source, content: bytes | Path, choose: Choice, n_cells: int) -> Iterator[pa.RecordBatch]:
    with pa.BufferReader(content) if isinstance(content, bytes) else pa.memory_map(str(content)) as mapped:
        source.check_unpacked(sum(unpacked_sizes(mapped.read_buffer())))
    with pa.BufferReader(content) if isinstance(content, bytes) else pa.OSFile(str(content)) as file:
        is_file = file.read(len(FILE_MAGIC)) == FILE_MAGIC
        file.seek(0)
        reader = pa.ipc.open_file(file) if is_file else pa.ipc.open_stream(file)
        source.check_width(len(reader.schema))
        chosen = choose(reader.schema.names)
        batches = map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader
        yield from _regroup((batch.select(chosen) for batch in batches), _group_rows(n_cells, len(chosen)))


def _regroup(batches: Iterable[pa.RecordBatch], n_rows: int) -> Iterator[pa.RecordBatch]:
    """Split large batches and join small ones."""
    small: list[pa.RecordBatch] = []
    waiting = 0
    for batch in batches:
        batch.validate(full=True)
        for start in range(0, batch.num_rows, n_rows):
            small.append(batch.slice(start, n_rows))
            waiting += small[-1].num_rows
            if waiting * 8 >= n_rows:
                yield small[0] if len(small) == 1 else pa.concat_batches(small)
                small, waiting = [], 0
    if small:
        yield small[0] if len(small) == 1 else pa.concat_batches(small)


def _decoded_bytes(batch: pa.RecordBatch) -> int:
    """Numbers are not looked at one by one, as there may be thousands of columns."""
    kinds = enumerate(batch.schema.types)
    return sum(len(batch) * kind.byte_width if is_number(kind) else _column_bytes(batch[at]) for at, kind in kinds)


def _column_bytes(column: pa.Array) -> int:
    if pa.types.is_dictionary(column.type) and column.type.value_type in (pa.string(), pa.large_string(), pa.binary()):
        return 4 * len(column) + int(pc.sum(pc.binary_length(column.dictionary).take(column.indices)).as_py() or 0)
    return int(max(column.nbytes, len(column)))
