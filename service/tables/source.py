"""A file's bytes: unpacked, decoded and cut into blocks of whole lines, all within the limits."""

import codecs
import gzip
import io
import tempfile
import zlib
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO, NamedTuple, TypeVar

import pyarrow as pa

from engine.arrays import UInt8s
from engine.jit import kernel
from engine.simd import load
from service.tables.errors import LimitError, UnreadableFileError
from service.tables.intrinsics import bytes_between, count_bits
from service.tables.options import FIRST_BYTES, MIB, Limits, ReadOptions, choose_format
from service.tables.spans import WINDOW, read_only_bytes
from service.tables.summary import Understood

Result = TypeVar("Result")

GZIP_MAGIC = b"\x1f\x8b"
BLOCK_BYTES = 2 * MIB
_FEED, _RETURN = b"\n\r"
_FREE_EXPANSION = 64 * MIB
_MAX_THREADS = 4  # each holds a block, so more would cost memory


class Block(NamedTuple):
    text: bytearray  # UTF-8
    first_line: int
    n_lines: int


class Source:
    def __init__(self, origin: bytes | Path, options: ReadOptions, limits: Limits) -> None:
        self.origin, self.options, self.limits = origin, options, limits
        self.size = len(origin) if isinstance(origin, bytes) else origin.stat().st_size
        if self.size > limits.max_upload_bytes:
            raise LimitError.past("The file's size in bytes", "max_upload_bytes", limits.max_upload_bytes)
        with self._open() as file:
            self.gzip = file.read(2) == GZIP_MAGIC
        start = next(self.chunks(FIRST_BYTES), b"")
        if not start:
            raise UnreadableFileError("The file is empty. Send it as the body of the request.")
        # Only now can the first bytes of a packed file be seen.
        undecided = options.model_copy(update={"format": None}) if self.gzip and options.format == "csv" else options
        self.format = choose_format(undecided, None, None, start)
        if self.format not in ("csv", "xlsx") and (options.skip_rows or options.skip_footer or options.header is False):
            raise UnreadableFileError(
                f"`skip_rows`, `skip_footer` and `header` are for CSV and workbooks, not {self.format}. Leave them out."
            )
        self.understood = Understood(format=self.format, gzip=self.gzip, missing=options.missing)

    def _open(self) -> BinaryIO:
        return io.BytesIO(self.origin) if isinstance(self.origin, bytes) else self.origin.open("rb")

    def check_unpacked(self, n_bytes: int) -> None:
        limits = self.limits
        if n_bytes > limits.max_decompressed_bytes:
            raise LimitError.past("The unpacked size", "max_decompressed_bytes", limits.max_decompressed_bytes)
        if n_bytes > max(_FREE_EXPANSION, self.size * limits.max_expansion):
            what = "The unpacked size over the packed size"
            raise LimitError.past(what, "max_expansion", limits.max_expansion, "Send it as uncompressed CSV")

    def check_document(self, n_bytes: int) -> None:
        if n_bytes > (limit := self.limits.max_document_bytes):
            what = f"The unpacked size of a {self.format} file, which is read whole,"
            raise LimitError.past(what, "max_document_bytes", limit, "Send CSV, JSON Lines or Parquet")

    def check_width(self, n_columns: int) -> None:
        if n_columns > (limit := self.limits.max_columns):
            raise LimitError.past(f"A width of {n_columns:,} columns", "max_columns", limit, "Send it as LIBSVM")

    def chunks(self, size: int = MIB) -> Iterator[bytes]:
        """The unpacked bytes."""
        total = 0
        with self._open() as file:
            stream = gzip.GzipFile(fileobj=file) if self.gzip else file
            try:
                while chunk := stream.read(size):
                    total += len(chunk)
                    self.check_unpacked(total)
                    yield chunk
            except (gzip.BadGzipFile, EOFError, zlib.error):
                raise UnreadableFileError("The gzip file is damaged or cut short. Pack and send it again.") from None

    @contextmanager
    def unpacked(self) -> Iterator[bytes | Path]:
        """For formats that are not read from start to end."""
        if not self.gzip:
            yield self.origin
            return
        with tempfile.NamedTemporaryFile(dir=self.origin.parent if isinstance(self.origin, Path) else None) as file:
            file.writelines(self.chunks())
            file.flush()
            yield Path(file.name)

    def text(self, size: int = MIB) -> Iterator[bytes]:
        """The text, as UTF-8 without a byte-order mark."""
        codec = self.understood.encoding = self.options.codec()
        try:
            for number, text in enumerate(codecs.iterdecode(self.chunks(size), codec)):
                if "\0" in text:
                    raise UnicodeError("it holds a zero byte")
                yield (text if number else text.removeprefix("\ufeff")).encode()
        except UnicodeError as error:
            near = (
                error.object[max(0, error.start - 20) : error.end] if isinstance(error, UnicodeDecodeError) else error
            )
            raise UnreadableFileError(
                f"The file is not {codec} text ({near!s}). Save it as UTF-8, or set `encoding`, "
                "such as cp1252 or utf-16; if it is not text, set `format`."
            ) from None

    def blocks(self, size: int | None = None, cut: Callable[[bytearray, int], int] | None = None) -> Iterator[Block]:
        """Runs of whole lines. `cut(text, first_line)` says where the last whole record ends, if not at any line."""
        size, limit = size or BLOCK_BYTES, self.limits.max_line_bytes
        pending, line, unbroken = bytearray(), 1, 0
        for chunk in self.text(min(MIB, size, limit)):
            breaks = [at for at in (chunk.find(b"\n"), chunk.find(b"\r")) if at >= 0]
            if unbroken + min(breaks, default=len(chunk)) > limit or len(pending) > size + limit:
                what = f"The length in bytes of line {line + count_lines(pending) * (len(pending) <= size + limit)}"
                raise LimitError.past(what, "max_line_bytes", limit, "Check the `format`, and look for an open quote")
            unbroken = len(chunk) - _after_last_break(chunk) if breaks else unbroken + len(chunk)
            pending += chunk
            if len(pending) >= size and (end := cut(pending, line) if cut else after_last_line(pending)):
                text, pending = pending, pending[end:]
                del text[end:]
                n_lines = count_lines(text)
                yield Block(text, line, n_lines)
                line += n_lines
        if pending:
            if not pending.endswith(b"\n"):
                pending += b"\n"
            if cut and (end := cut(pending, line)) < len(pending):
                raise UnreadableFileError(
                    f"A quote that opens in line {line + count_lines(pending[:end])} never closes. Close or remove it."
                )
            yield Block(pending, line, count_lines(pending))


def _after_last_break(text: bytes) -> int:
    newline = text.rfind(b"\n")
    return max(newline, text.rfind(b"\r", newline + 1)) + 1


def after_last_line(text: bytearray) -> int:
    """A last carriage return is not trusted: its line feed may be yet to come."""
    return text.rfind(b"\n") + 1 or text.rfind(b"\r", 0, -1) + 1


def count_lines(text: bytearray) -> int:
    """Line ends of any kind."""
    return _count_lines(read_only_bytes(text)) + text.endswith((b"\n", b"\r"))


@kernel
def _count_lines(text: UInt8s) -> int:
    """Leaves out the last byte."""
    count, in_windows = 0, max(0, len(text) - 1) // WINDOW * WINDOW
    for at in range(0, in_windows, WINDOW):
        window, fed_next = load(text, at, WINDOW), bytes_between(load(text, at + 1, WINDOW), _FEED, _FEED)
        count += count_bits(bytes_between(window, _FEED, _FEED) | bytes_between(window, _RETURN, _RETURN) & ~fed_next)
    for at in range(in_windows, len(text) - 1):
        count += (text[at] == _FEED) | (text[at] == _RETURN) & (text[at + 1] != _FEED)
    return count


def in_order(tasks: Iterable[Callable[[], Result]]) -> Generator[Result, None, None]:
    """Run tasks on a few threads, only a few ahead of the consumer. A lone task wakes no thread."""
    waiting = iter(tasks)
    first = deque(islice(waiting, 2))
    if len(first) < 2:
        yield from (task() for task in first)
        return
    running: deque[Future[Result]] = deque()
    threads = min(_MAX_THREADS, pa.cpu_count())  # which the service sets to its `threads`
    with ThreadPoolExecutor(threads, thread_name_prefix="reader") as pool:
        for task in chain((first.popleft() for _ in range(2)), waiting):
            running.append(pool.submit(task))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
