"""JSON and JSON Lines."""

import unicodedata
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from typing import Any

import orjson

from engine.arrays import UInt8s
from engine.jit import kernel
from service.tables.errors import LimitError, Place, UnreadableFileError, quote, rows_from
from service.tables.layout import TextBlock
from service.tables.long_json import LongArray, load_lazily
from service.tables.options import Limits
from service.tables.source import Source
from service.tables.spans import read_only_bytes
from service.tables.typed import from_values, text_column
from service.tables.uniform_json import UniformBlock, split_uniform

_CELLS_PER_BLOCK = 1 << 16  # few enough that no one call on them holds up other threads
_LEAST_ROWS_PER_BLOCK = 512
_QUOTE, _BACKSLASH, _OPEN_ARRAY, _CLOSE_ARRAY, _OPEN_OBJECT, _CLOSE_OBJECT = b'"\\[]{}'
_FORMS = 'Send [{"name": value, ...}, ...], {"rows": [...]}, or {"name": [values], ...}.'


def _check_depth(text: bytes | bytearray, limits: Limits) -> None:
    limit = limits.max_json_depth
    shallow = len(text) < 4096 and text.count(b"[") + text.count(b"{") <= limit  # quicker than calling a kernel
    if not shallow and _depth(read_only_bytes(text)) > limit:
        raise LimitError.past("The nesting of the JSON", "max_json_depth", limit, "Send flat rows")


def _load(text: bytes | bytearray, line: int) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise UnreadableFileError(
            f"The JSON is not valid in line {line + error.lineno - 1}, column {error.colno}: {error.msg}. Write null "
            "for NaN; for one object a line, set `format=jsonl`."
        ) from None


@kernel
def _depth(text: UInt8s) -> int:
    depth = deepest = 0
    in_string = escaped = False
    for byte in text:
        if in_string:
            in_string = escaped or byte != _QUOTE
            escaped = not escaped and byte == _BACKSLASH
        elif byte == _QUOTE:
            in_string = True
        else:
            depth += (byte == _OPEN_ARRAY) + (byte == _OPEN_OBJECT) - (byte == _CLOSE_ARRAY) - (byte == _CLOSE_OBJECT)
            deepest = max(deepest, depth)
    return deepest


def read_lines(source: Source) -> Iterator[tuple[list[Any], Place]]:
    """Batches of the rows of JSON Lines, each row as JSON gave it."""
    for block in source.blocks():
        _check_depth(block.text, source.limits)
        lines = [(line, text) for line, text in enumerate(block.text.splitlines(), block.first_line) if text.strip()]
        yield [_load(text, line) for line, text in lines], partial(_line, [line for line, _ in lines])


def read_document(source: Source) -> bytearray:
    text = bytearray()
    for chunk in source.text():
        text += chunk
        source.check_document(len(text))
    return text


def rows_in(text: bytearray, limits: Limits) -> Iterator[tuple[list[Any], Place]]:
    """Batches of a document's rows."""
    _check_depth(text, limits)
    rows, start = iter(_rows_of(load_lazily(text, partial(_load, line=1)))), 0
    for first in rows:
        width = len(first) if isinstance(first, dict | list) else 0
        batch = [first, *islice(rows, max(_LEAST_ROWS_PER_BLOCK, _CELLS_PER_BLOCK // (width or 1)))]
        yield batch, rows_from(start)
        start += len(batch)


def _line(lines: list[int], row: int) -> str:
    return f"line {lines[row]}"


def _rows_of(document: Any) -> Iterable[Any]:
    """Rows from a list of them, from one alone, or from the forms that pandas writes."""
    match document:
        case list() | LongArray():
            return document
        case {"columns": names, **rest} if _is_array(names) and _is_array(rows := rest.get("data", rest.get("rows"))):
            return _named(list(names), rows)
        case {"rows": list() | LongArray() as rows} | {"data": list() | LongArray() as rows} if _holds_rows(rows):
            return iter(rows)
        case dict() if all(map(_is_array, document.values())):
            return _across(document)
        case dict() if all(_is_numbered(column) for column in document.values()) and not _is_numbered(document):
            first = next(iter(document.values()))
            if all(column.keys() == first.keys() for column in document.values()):
                return ({name: column[row] for name, column in document.items()} for row in first)
        case dict() if not any(isinstance(value, dict | list | LongArray) for value in document.values()):
            if document.keys() != {"rows"}:
                return [document]
    raise UnreadableFileError(f"The JSON is not a table. {_FORMS}")


def _is_array(value: Any) -> bool:
    return isinstance(value, list | LongArray)


def _holds_rows(array: Iterable[Any]) -> bool:
    return isinstance(next(iter(array), []), dict | list)


def _named(names: list[Any], rows: Any) -> Iterator[dict[str, Any]]:
    if len({name for name in names if isinstance(name, str)}) != len(names):
        raise UnreadableFileError("`columns` must be a list of distinct names.")
    for number, row in enumerate(rows):
        if not isinstance(row, list) or len(row) != len(names):
            raise UnreadableFileError(f"Row {number + 1} must be an array with a value for each of `columns`.")
        yield dict(zip(names, row, strict=True))


def _across(columns: dict[str, Any]) -> Iterator[dict[str, Any]]:
    try:
        for row in zip(*columns.values(), strict=True):
            yield dict(zip(columns, row, strict=True))
    except ValueError:
        raise UnreadableFileError("The columns differ in length. Give each a value, or null, for every row.") from None


def _is_numbered(value: Any) -> bool:
    """Whether it is keyed by a pandas index."""
    return isinstance(value, dict) and all(map(str.isdigit, value))


class JsonTable:
    """An absent key is a missing value."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._keys: dict[str, None] = {}
        self.names: list[str] = []

    def parts(self) -> Iterator[Callable[[], TextBlock]]:
        source = self._source
        if source.format == "jsonl":
            return self._parsed(read_lines(source))
        text = read_document(source)
        first, blocks = split_uniform(text, source.limits.max_columns) or (None, [])
        if not isinstance(first, dict):
            return self._parsed(rows_in(text, source.limits))
        self._meet(first)
        return (partial(_in_place, list(first), block, text) for block in blocks)

    def _meet(self, keys: Iterable[str]) -> None:
        self._keys.update(dict.fromkeys(keys))
        self._source.check_width(len(self._keys))
        self.names = [unicodedata.normalize("NFC", key.strip()) for key in self._keys]

    def _parsed(self, batches: Iterable[tuple[list[Any], Place]]) -> Iterator[Callable[[], TextBlock]]:
        for rows, place in batches:
            for number, row in enumerate(rows):
                if not isinstance(row, dict):
                    raise UnreadableFileError(f"{place(number).capitalize()} is {quote(row)}, not an object. {_FORMS}")
            self._meet(chain.from_iterable(rows))
            self._source.check_unpacked(len(rows) * len(self._keys) * 4)
            yield partial(_to_block, list(self._keys), rows, place)


def _to_block(keys: list[str], rows: list[dict[str, Any]], place: Place) -> TextBlock:
    columns = [text_column(from_values(key, [row.get(key) for row in rows], place)) for key in keys]
    return TextBlock(columns, len(rows), place)


def _in_place(keys: list[str], block: UniformBlock, text: bytearray) -> TextBlock:
    return TextBlock([block.as_text(at, key, text) for at, key in enumerate(keys)], block.starts.shape[1], block.place)
