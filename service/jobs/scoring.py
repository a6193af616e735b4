"""A `predict` job: a dataset is scored batch by batch into an Arrow file, which is sent on in any table format."""

import io
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain

import pyarrow as pa
import pyarrow.parquet

from engine.budget import MEGABYTE
from engine.threads import Team
from service.cluster.refusals import require_scheduler
from service.files import FileStore
from service.inference.answers import answer, values_per_row
from service.jobs.attempt import Attempt, Reporter
from service.jobs.budget import allocators_for
from service.jobs.schemas import PredictRequest
from service.models.bundle import Bundle
from service.settings import Settings
from service.tables.encode import Encoder
from service.tables.replies import CSV, PARQUET, write_table
from service.tables.stored import iter_batches

_VALUES_PER_BATCH = 1 << 22
_BYTES_PER_VALUE = 64  # a value is copied a few times on its way, and most of the limit is left for reading


def score_dataset(
    request: PredictRequest, attempt: Attempt, files: FileStore, settings: Settings, reporter: Reporter
) -> None:
    assert attempt.model_file
    bundle = Bundle.load(files.read(attempt.model_file))
    with ExitStack() as stack:
        if request.distributed:
            address = require_scheduler(settings)

            from service.cluster.access import Errand, connected
            from service.cluster.scoring import score_on_cluster

            cluster = stack.enter_context(connected(address, settings, reporter))
            batches, encoder = score_on_cluster(cluster, Errand.of(attempt, settings), request, bundle)
        else:
            encoder = Encoder(bundle.layout.inputs, request.absent == "missing")
            table, megabytes = files.table(request.dataset), request.memory_limit_mb or settings.megabytes_per_job
            stack.enter_context(allocators_for(megabytes, table.nbytes, settings.threads_per_job))
            team = stack.enter_context(Team(settings.threads_per_job))
            runs = table.runs(rows_per_batch(request, bundle, megabytes))
            batches = (score_rows(request, bundle, encoder, rows, first_row, team) for first_row, rows in runs)
        reporter.lap("prepare")
        _store(batches, attempt.output_file, files, reporter)
    reporter.warn(encoder.warnings())
    reporter.lap("predict")


def rows_per_batch(request: PredictRequest, bundle: Bundle, megabytes: int) -> int:
    n_values = min(_VALUES_PER_BATCH, megabytes * MEGABYTE // _BYTES_PER_VALUE)
    return max(1, n_values // values_per_row(bundle, request.output))


def score_rows(
    request: PredictRequest, bundle: Bundle, encoder: Encoder, rows: pa.RecordBatch, first_row: int, team: Team
) -> pa.Table:
    return pa.table(answer(bundle, encoder.table(rows, first_row), request.output, team, first_row).as_columns())


def _store(batches: Iterator[pa.Table], key: str, files: FileStore, reporter: Reporter) -> None:
    with files.scratch_file() as result:
        with ExitStack() as stack:
            writer, done = None, 0
            for scored in batches:
                writer = writer or stack.enter_context(pa.ipc.new_file(str(result), scored.schema))
                writer.write_table(scored)
                reporter.advance(done := done + len(scored))
        files.put(key, result)


def stream_result(files: FileStore, key: str, media_type: str) -> Iterator[bytes]:
    """A result in one of the table formats, with one batch in memory at a time."""
    with files.local(key) as path:  # opened now, while a failure can still be the reply
        rest = iter_batches(path)
        batches = chain([next(rest)], rest)
    return _as_csv(batches) if media_type == CSV else _as_binary(batches, media_type)


def _as_csv(batches: Iterator[pa.RecordBatch]) -> Iterator[bytes]:
    def text(batch: pa.RecordBatch) -> bytes:
        return write_table(dict(zip(batch.column_names, batch.columns, strict=True)), CSV)

    header = b""
    for batch in batches:
        yield text(batch)[len(header) :]
        header = header or text(batch.slice(0, 0))


def _as_binary(batches: Iterator[pa.RecordBatch], media_type: str) -> Iterator[bytes]:
    first, sink = next(batches), io.BytesIO()
    with (pyarrow.parquet.ParquetWriter if media_type == PARQUET else pa.ipc.new_stream)(sink, first.schema) as writer:
        for batch in chain([first], batches):
            writer.write_batch(batch)
            yield sink.getvalue()
            sink.seek(0)
            sink.truncate()
    yield sink.getvalue()
