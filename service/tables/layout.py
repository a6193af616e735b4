"""Where the table is in a CSV file or a sheet, and what its columns are called."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import filterfalse, islice
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from engine.arrays import Int64s
from service.tables.dates import readings
from service.tables.errors import AmbiguousFileError, Place, UnreadableFileError, quote, quote_some
from service.tables.numerals import NUMBER, scan_numerals
from service.tables.options import ReadOptions
from service.tables.source import Source
from service.tables.spans import Spans

HEAD_ROWS = 60
"""How many rows, after any that the user skips, are enough to find the table."""

PANDAS_INDEX = re.compile(r"__index_level_\d+__|Unnamed: 0(\.\d+)?")

_SPARSE_LINE = re.compile(r"\S+(?: +[^\s:]+(:[^\s:]+)?:[-+.\deE]+)+")


class TextBlock(NamedTuple):
    columns: list[Spans]
    n_rows: int
    place: Place


class TextTable(Protocol):
    """A format whose columns have no types of their own."""

    names: list[str]
    """As written: perhaps blank or repeated. In JSON, further names turn up as blocks are read."""

    def parts(self) -> Iterator[Callable[[], TextBlock]]:
        """Tasks that each give a block of rows, and that any thread may run. Every call starts from the top."""


class Layout(NamedTuple):
    names: list[str]
    first_row: int  # of data


def find_layout(rows: Sequence[Sequence[str]], source: Source, is_feature: Callable[[str], bool] | None) -> Layout:
    """`rows` start at the top of the file. `is_feature` is given when a model, which knows its names, is to read it."""
    options = source.options
    filled = [sum(map(bool, map(str.strip, row))) for row in rows]
    candidates = [number for number in range(options.skip_rows or 0, len(rows)) if filled[number]]
    if not candidates:
        raise UnreadableFileError("The file has no rows. Send a row of column names, then at least one of values.")
    top = candidates[0]
    if options.skip_rows is None:
        widths = Counter(len(rows[number]) for number in candidates)
        width = max(widths, key=lambda width: (widths[width], width))
        usual = sorted(filled[number] for number in candidates)[len(candidates) // 2]
        top = next((number for number in candidates if not _is_title(rows, number, width, usual)), top)
        if is_feature and options.header is not False:
            top = _naming_most(rows, [top, *candidates[:20]], is_feature)
    source.check_width(len(rows[top]))
    names = [unicodedata.normalize("NFC", cell.strip()) for cell in rows[top]]
    if len(names) == 1 and (sparse := _SPARSE_LINE.fullmatch(names[0][:2000])):
        raise UnreadableFileError(f"This is not CSV, it seems. Set `format={'libffm' if sparse[1] else 'libsvm'}`.")
    if options.header is None and is_feature is None:
        _refuse_values_as_names(names, rows[top + 1 :])
    source.understood.header, source.understood.skipped_rows = options.header is not False, top
    if options.header is False:
        return Layout([f"column_{number + 1}" for number in range(len(names))], top)
    return Layout(names, top + 1)


def _naming_most(rows: Sequence[Sequence[str]], numbers: list[int], is_feature: Callable[[str], bool]) -> int:
    """The first of the rows that name the most features. A row is given up as soon as it cannot be that one."""
    best, most = numbers[0], -1
    for number in dict.fromkeys(numbers):
        too_many = max(0, len(rows[number]) - most)
        if (n_others := len(list(islice(filterfalse(is_feature, rows[number]), too_many)))) < too_many:
            best, most = number, len(rows[number]) - n_others
    return best


def _is_title(rows: Sequence[Sequence[str]], number: int, width: int, usual: int) -> bool:
    """A title fills few cells where the table's rows fill `usual`; or it has another width and stands apart."""
    row = rows[number]
    filled = [bool(cell.strip()) for cell in row]
    if len(row) == width and all(filled[1:]) and (width > 1 or filled[0]):
        return row[0].startswith("# ") and number + 1 < len(rows) and not _has_number(rows[number + 1])
    stands_apart = any(not "".join(below).strip() for below in rows[number + 1 : number + 3])
    return (
        row[0].startswith("#")
        or (sum(filled) == 1 and usual > 1)
        or (sum(filled) * 2 < usual)
        or (stands_apart and (len(row) != width or sum(filled) < usual))
    )


def _has_number(row: Sequence[str]) -> bool:
    return bool(scan_numerals(Spans.of(pa.array(row, pa.string()))).n_numbers)


def _refuse_values_as_names(names: list[str], below: Sequence[Sequence[str]]) -> None:
    numerals = scan_numerals(Spans.of(pa.array(names, pa.string())))
    numbers = numerals.values[numerals.flags & NUMBER != 0].tolist()
    counts_up = len(numbers) > 1 and numbers == [numbers[0] + step for step in range(len(numbers))]
    if counts_up and (1900 <= numbers[0] <= 2100 or (numbers[0] == 0 and len(numbers) > 2)):
        return  # years, or the names that pandas gives
    values = [
        name for column, name in enumerate(names) if numerals.flags[column] & NUMBER or readings(name) != (None, None)
    ]
    body = [row for row in below if len(row) == len(names) and [cell.strip() for cell in row] != names]
    if not values and not any(map(_has_number, body[:3])):
        values = [name for column, name in enumerate(names) if name and any(row[column] == name for row in body)]
    if values:
        raise AmbiguousFileError(
            f"The first row holds {quote_some(values, 3)}, so it may be data rather than a header. Set `header=false` "
            "if it is data, `header=true` if it names the columns, or `skip_rows` if the table starts lower down."
        )


def settle_names(written: Sequence[str], options: ReadOptions) -> list[str]:
    """A distinct name for every column."""
    taken = set(written)
    suffixes: Counter[str] = Counter()
    settled: dict[str, int] = {}
    for column, name in enumerate(written):
        if name in settled and options.duplicates == "refuse":
            raise AmbiguousFileError(
                f"Columns {settled[name] + 1} and {column + 1} are both called {quote(name)}: a duplicate name. "
                "Rename one, or set `duplicates=rename`."
            )
        if not name or name in settled:
            stem = name = name or f"column_{column + 1}"
            while name in taken:
                suffixes[stem] += 1
                name = f"{stem}_{suffixes[stem] + 1}"
            taken.add(name)
        settled[name] = column
    return list(settled)


def blank_rows(columns: Sequence[Spans]) -> Int64s:
    """The rows that hold nothing. Usually the first column shows that there are none."""
    rows = np.flatnonzero(scan_numerals(columns[0]).flags == 0) if columns else np.empty(0, np.int64)
    for column in columns[1:]:
        if not len(rows):
            break
        rows = rows[scan_numerals(column.take(rows)).flags == 0]
    return rows


def without_rows(block: TextBlock, rows: Int64s) -> TextBlock:
    if not len(rows):
        return block
    kept = np.delete(np.arange(block.n_rows), rows)
    return TextBlock([column.take(kept) for column in block.columns], len(kept), lambda row: block.place(kept[row]))
