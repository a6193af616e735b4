"""CSV in any dialect, read strictly as text.

Cells are found in place, by a kernel: Arrow's reader copies each twice, which alone takes as long as all of this one.
"""

import csv
import io
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

import numpy as np
from clevercsv.detect import Detector

from engine.arrays import Int32s, UInt8s
from engine.jit import index, inline, kernel
from engine.simd import load
from service.tables import source as sources
from service.tables.errors import UnreadableFileError
from service.tables.intrinsics import bytes_between, lowest_bit
from service.tables.layout import HEAD_ROWS, TextBlock, find_layout
from service.tables.source import Block, Source, after_last_line, count_lines
from service.tables.spans import Spans, read_only_bytes

_DELIMITERS = ",;\t|"
_QUOTE, _SPACE, _TAB, _FEED, _RETURN = b'" \t\n\r'
_LINE_END = re.compile(rb"\r\n?|\n")
_HEAD_BYTES = 1 << 16
_COLUMNS_PER_BLOCK = 400  # wider files get larger blocks, since each column of a block has a fixed cost
_STRIDE = 64

csv.field_size_limit(2**31 - 1)  # the limit on a line's length does this job


class DelimitedTable:
    def __init__(self, source: Source, is_feature: Callable[[str], bool] | None = None) -> None:
        self._source = source
        self._delimiter = source.understood.delimiter = _find_delimiter(source)
        head: list[tuple[int, list[str]]] = []
        wanted = HEAD_ROWS + (source.options.skip_rows or 0)
        for block in source.blocks(_HEAD_BYTES, self._cut):
            first_line = block.text[: block.text.find(b"\n")]
            if b'"' not in first_line and b"\r" not in first_line[:-1]:  # refused before it is split
                source.check_width(first_line.count(self._delimiter.encode()) + 1)
            head += islice(self._records(block), wanted - len(head))
            if len(head) == wanted or (len(head) > wanted - HEAD_ROWS + 4 and len(head) * len(head[-1][1]) > 10_000):
                break
        self.names, first_row = find_layout([cells for _, cells in head], source, is_feature)
        self._first_line = head[first_row][0] if first_row < len(head) else None
        # In a file of one column, a blank line is how a missing value is written.
        self._keeps_blank_lines = len(self.names) == 1

    def parts(self) -> Iterator[Callable[[], TextBlock]]:
        if self._first_line is None:
            return
        size = sources.BLOCK_BYTES * min(8, 1 + len(self.names) // _COLUMNS_PER_BLOCK)
        footer = self._source.understood.skipped_footer = self._source.options.skip_footer or 0
        held: Block | None = None
        for block in self._source.blocks(size, self._cut):
            if block.first_line + block.n_lines <= self._first_line:
                continue
            block = _without_first_lines(block, self._first_line - block.first_line)
            if held and footer and (block.n_lines <= footer or not block.text.strip()):
                block = Block(held.text + block.text, held.first_line, held.n_lines + block.n_lines)
            elif held:
                yield partial(self._parse, held)
            held = block
        if held and (last := self._without_footer(held, footer)).text:
            yield partial(self._parse, last)

    def _without_footer(self, block: Block, n_rows: int) -> Block:
        """Without its last `n_rows` rows that hold something, and without blank lines at its end."""
        text = block.text
        if n_rows:
            filled = [line for line, cells in self._records(block) if "".join(cells).strip()]
            n_lines = filled[-n_rows] - block.first_line if len(filled) >= n_rows else 0
            text = text[: len(text) - len(_without_first_lines(block, n_lines).text)]
        return block._replace(text=text.rstrip(b"\r\n")) if n_rows or self._keeps_blank_lines else block

    def _cut(self, text: bytearray, first_line: int) -> int:
        if b'"' not in text:
            return after_last_line(text)
        end, stray = _last_record_end(np.frombuffer(text, np.uint8), ord(self._delimiter))
        if stray >= 0:
            raise UnreadableFileError(
                f"A quote that opens in line {first_line + count_lines(text[:stray])} closes in the middle of a cell. "
                'Put the whole cell in quotes, and write a quote inside it as "".'
            )
        return end

    def _records(self, block: Block) -> Iterator[tuple[int, list[str]]]:
        """Rows with their line numbers. For the head and foot of a file, where rows may have any width."""
        reader = csv.reader(io.StringIO(block.text.decode(), newline=""), delimiter=self._delimiter)
        line = block.first_line
        for cells in reader:
            yield line, cells
            line = block.first_line + reader.line_num

    def _parse(self, block: Block) -> TextBlock:
        width = len(self.names)
        max_rows = min(block.n_lines, len(block.text) // width) + 1  # a row takes a line, and a byte for each cell
        starts, ends = np.empty((2, width, max_rows), np.int32)
        lines = np.empty(max_rows, np.int32)
        text = np.frombuffer(block.text, np.uint8)
        n_rows, n_cells = _split(text, ord(self._delimiter), self._keeps_blank_lines, starts, ends, lines)

        def place(row: int) -> str:
            return f"line {block.first_line + int(lines[row])}"

        if n_cells != width:
            raise UnreadableFileError(
                f"The row in {place(n_rows)} has {n_cells:,} cells where the table has {width:,} columns, with "
                f"{self._delimiter!r} as the `delimiter`. Correct the row, quoting any cell that holds the delimiter; "
                "or set `skip_rows` or `skip_footer` for lines above or below the table."
            )
        text = read_only_bytes(block.text)
        return TextBlock([Spans(text, starts[at, :n_rows], ends[at, :n_rows]) for at in range(width)], n_rows, place)


def _find_delimiter(source: Source) -> str:
    if source.options.delimiter:
        return source.options.delimiter.replace("tab", "\t")
    skipped = source.options.skip_rows or 0
    start = next(source.text(_HEAD_BYTES * (16 if skipped else 1)), b"").decode()
    lines = [line for line in start.splitlines()[skipped : skipped + 100] if line.strip()][:16]
    sample = "\n".join(lines)[: _HEAD_BYTES // 8]
    present = [delimiter for delimiter in _DELIMITERS if delimiter in sample]
    if len(present) < 2:
        return present[0] if present else ","
    dialect = Detector().detect(sample, delimiters=present)
    return (dialect and dialect.delimiter) or present[0]


def _without_first_lines(block: Block, n_lines: int) -> Block:
    if n_lines <= 0:
        return block
    start = max(line_end.end() for line_end in islice(_LINE_END.finditer(block.text), n_lines))
    return Block(block.text[start:], block.first_line + n_lines, block.n_lines - n_lines)


@kernel
def _last_record_end(text: UInt8s, delimiter: int) -> tuple[int, int]:
    """Where the last line end outside quotes is, and where a quote opens that swallows other cells by mistake, or -1.

    An opening quote that follows spaces is moved before them, so that a quoted cell is known by its first byte.
    """
    size, record_end, opened, passed = len(text), 0, -1, 0
    for base in range(0, size, _STRIDE):
        marks = _stops(text, base, _QUOTE)
        while marks:
            at = base + lowest_bit(marks)
            marks &= marks - 1
            if not passed <= at < size:
                continue
            if text[index(at)] != _QUOTE:
                if opened < 0 and (text[index(at)] == _FEED or at + 1 < size):
                    record_end = at + 1
            elif opened < 0:
                start = at
                while start and text[index(start - 1)] == _SPACE:
                    start -= 1
                if not start or _ends_cell(text[index(start - 1)], delimiter):
                    text[index(at)], text[index(start)], opened = _SPACE, _QUOTE, start
            elif at + 1 < size and text[index(at + 1)] == _QUOTE:
                passed = at + 2
            else:
                after = at + 1
                while after < size and text[index(after)] == _SPACE:
                    after += 1
                if after < size and not _ends_cell(text[index(after)], delimiter):
                    for inside in range(opened, at):
                        if _ends_cell(text[index(inside)], delimiter):
                            return record_end, opened
                opened = -1
    return record_end, -1


@kernel
def _split(
    text: UInt8s, delimiter: int, keep_blank_lines: bool, starts: Int32s, ends: Int32s, lines: Int32s
) -> tuple[int, int]:
    """Fill starts and ends (n_columns, max_rows) and lines (max_rows,), removing quotes from the text in place.

    Returns the rows found, and the number of cells in the ragged row that stopped it, or else n_columns.
    """
    width, size = len(starts), len(text)
    at = line = n_rows = 0
    base, stops = 0, _stops(text, 0, delimiter)  # the cell ends that lie ahead, as bits counted from `base`
    while at < size:
        lines[index(n_rows)] = line
        row_start, n_cells, filled = at, 0, False
        while True:
            start = end = at
            quoted = at < size and text[index(at)] == _QUOTE
            if quoted:
                end, at, line = _unquote(text, at, line)
                base, stops = at, _stops(text, at, delimiter)
            while not stops:
                base += _STRIDE
                stops = _stops(text, base, delimiter)
            stop = base + lowest_bit(stops)
            stops &= stops - 1
            if quoted:
                for rest in range(at, stop):
                    text[index(end)] = text[index(rest)]
                    end += 1
            else:
                end = stop
            at = stop
            while start < end and _is_space(text[index(start)]):
                start += 1
            if n_cells < width:
                starts[index(n_cells), index(n_rows)], ends[index(n_cells), index(n_rows)] = start, end
            n_cells += 1
            filled |= start < end
            at += 1
            if at > size or text[index(at - 1)] != delimiter:
                break
        if n_cells == width and (at - row_start > 1 or keep_blank_lines):
            n_rows += 1
        elif filled:
            return n_rows, n_cells
        if at < size and text[index(at - 1)] == _RETURN and text[index(at)] == _FEED:
            at += 1
            base, stops = at, _stops(text, at, delimiter)
        line += 1
    return n_rows, width


@inline
def _unquote(text: UInt8s, at: int, line: int) -> tuple[int, int, int]:
    """Move what is between the quotes to `at`. Returns where it now ends, where the quotes ended, and that line."""
    end = at
    at += 1
    while at < len(text):
        byte = text[index(at)]
        at += 1
        following = text[index(at)] if at < len(text) else _SPACE
        if byte == _QUOTE:
            if following != _QUOTE:
                break
            at += 1
        line += (byte == _FEED) | (byte == _RETURN) & (following != _FEED)
        text[index(end)] = byte
        end += 1
    return end, at, line


@inline
def _stops(text: UInt8s, at: int, delimiter: int) -> int:
    """A mask of the bytes from `at` on that end a cell. The end of the text is one too."""
    if at + _STRIDE <= len(text):
        window = load(text, at, _STRIDE)
        line_ends = bytes_between(window, _FEED, _FEED) | bytes_between(window, _RETURN, _RETURN)
        return int(line_ends | bytes_between(window, delimiter, delimiter))
    stops = 1 << len(text) - at
    for ahead in range(len(text) - at):
        stops |= _ends_cell(text[index(at + ahead)], delimiter) << ahead
    return stops


@inline
def _is_space(byte: int) -> bool:
    return (byte == _SPACE) | (byte == _TAB)


@inline
def _ends_cell(byte: int, delimiter: int) -> bool:
    return (byte == delimiter) | (byte == _FEED) | (byte == _RETURN)
