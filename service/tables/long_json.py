"""Long JSON, parsed a piece at a time.

A parser holds the interpreter's lock until it is done. Given a large document at once, it would hold up every other
request for seconds, and make ten times the document's size in objects.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

from engine.arrays import UInt8s
from engine.jit import kernel
from service.errors import InvalidInputError
from service.tables.spans import read_only_bytes

Text = bytes | bytearray
Parser = Callable[[Text], Any]
"""Raises InvalidInputError for what is not JSON."""

PIECE_BYTES = 256 << 10

_QUOTE, _BACKSLASH, _COMMA, _OPEN_ARRAY, _CLOSE_ARRAY, _OPEN_OBJECT, _CLOSE_OBJECT = b'"\\,[]{}'
_NOT_SPACE = re.compile(rb"[^ \t\r\n]")
_KEY_OF_ARRAY = re.compile(rb'[ \t\r\n]*("(?:[^"\\]|\\.)*+")[ \t\r\n]*:(?=[ \t\r\n]*\[)')


def load_lazily(text: Text, parse: Parser) -> Any:
    """As `parse(text)`, but a long array, at the top or as a value of the object there, is a LongArray."""
    return parse(text) if len(text) <= PIECE_BYTES else _Span(text, 0, len(text), parse).outline()


@dataclass(frozen=True, repr=False)
class _Span:
    text: Text
    start: int
    stop: int
    parse: Parser

    def between(self, start: int, stop: int) -> "_Span":
        return _Span(self.text, start, stop, self.parse)

    @property
    def is_long(self) -> bool:
        return self.stop - self.start > PIECE_BYTES

    def load(self, opener: bytes = b"", closer: bytes = b"") -> Any:
        piece = opener + self.text[self.start : self.stop] + closer
        try:
            return self.parse(piece)
        except InvalidInputError:
            # Once more, moved to where it is in the document, so that the parser names the right line and column.
            start = self.start - len(opener)
            lines, column = self.text.count(b"\n", 0, start), start - self.text.rfind(b"\n", 0, start) - 1
            return self.parse(b"\n" * lines + b" " * column + piece)

    def outline(self) -> Any:
        first = self._after_space()
        last = self.stop - 1
        while last > max(first, self.stop - 4096) and self.text[last] in b" \t\r\n":
            last -= 1
        inside = self.between(first + 1, last)
        if not inside.is_long or inside._after_space() == last:
            return self.load()
        if (self.text[first], self.text[last]) == (_OPEN_ARRAY, _CLOSE_ARRAY):
            return LongArray(inside)
        if (self.text[first], self.text[last]) != (_OPEN_OBJECT, _CLOSE_OBJECT):
            return self.load()
        fields = {}
        for run in inside.runs():
            if run.is_long and (key := _KEY_OF_ARRAY.match(self.text, run.start, run.stop)):
                fields[self.between(*key.span(1)).load()] = self.between(key.end(), run.stop).outline()
            else:
                fields.update(run.load(b"{", b"}"))
        return fields

    def runs(self) -> Iterator["_Span"]:
        """The members between two brackets, several at a time. A run that is long has only one."""
        everything, start = read_only_bytes(self.text), self.start
        while start <= self.stop:
            run = self.between(start, start + _run_length(everything[start : self.stop], PIECE_BYTES))
            if run._after_space() == run.stop:  # a comma too many, which would pass as an empty run
                self.between(run.start, run.stop + 1).load()
            yield run
            start = run.stop + 1

    def _after_space(self) -> int:
        found = _NOT_SPACE.search(self.text, self.start, self.stop)
        return found.start() if found else self.stop


class LongArray:
    """Never empty. It is parsed anew each time it is read, and what is not JSON is found only then."""

    def __init__(self, inside: _Span) -> None:
        self._inside = inside

    def __str__(self) -> str:
        return "a list"

    def __iter__(self) -> Iterator[Any]:
        return chain.from_iterable(self.pieces())

    def pieces(self) -> Iterator[list[Any]]:
        return (run.load(b"[", b"]") for run in self._inside.runs())

    def members(self) -> Iterator[Any]:
        """Each as `load_lazily` would give it."""
        for run in self._inside.runs():
            yield from [run.outline()] if run.is_long else run.load(b"[", b"]")


@kernel
def _run_length(text: UInt8s, most: int) -> int:
    """Up to the last comma between members within `most` bytes, or failing that the first. The end counts as one."""
    depth = length = 0
    in_string = escaped = False
    for at in range(len(text)):
        byte = text[at]
        if at > most and length:
            return length
        if in_string:
            in_string = escaped or byte != _QUOTE
            escaped = not escaped and byte == _BACKSLASH
        elif byte == _QUOTE:
            in_string = True
        elif byte == _COMMA and depth == 0:
            if at == 0 or at > most:
                return at
            length = at
        else:
            depth += (byte == _OPEN_ARRAY) + (byte == _OPEN_OBJECT) - (byte == _CLOSE_ARRAY) - (byte == _CLOSE_OBJECT)
    return length if length and len(text) > most else len(text)
