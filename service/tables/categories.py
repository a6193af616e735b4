"""When two values are the same category."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from math import nan

import pyarrow as pa

from service.tables.dates import parse_instant
from service.tables.options import DateOrder, DecimalMark
from service.tables.typed import as_text, count_values

_WHOLE = re.compile(r"(-?(?:0|[1-9][0-9]*))\.0+")
_NUMBER = re.compile(r"[-+]?(?:0|[1-9][0-9]{0,30})?(\.[0-9]*)?([eE][-+]?[0-9]+)?")


def category_name(text: str) -> str:
    """The spelling that a dictionary keeps: 1000.0 is 1000, accents are composed, and a no-break space is a space."""
    whole = _WHOLE.fullmatch(text) if text.endswith("0") else None
    return whole[1] if whole else unicodedata.normalize("NFC", text).replace("\u00a0", " ")


def count_categories(chunks: Iterable[pa.Array], on_growth: Callable[[int, int], None]) -> Counter[str]:
    """`on_growth` hears how many categories there are, and in how many rows, after each chunk."""
    counts: Counter[str] = Counter()
    n_rows = 0
    for chunk in chunks:
        _count(chunk, counts)
        on_growth(len(counts), n_rows := n_rows + len(chunk))
    return counts


def _count(column: pa.Array, counts: Counter[str]) -> None:
    values, sizes = count_values(column)
    for text, count in zip(as_text(values).to_pylist(), sizes.tolist(), strict=True):
        if text:
            counts[category_name(text)] += count


def sort_categories(names: Iterable[str]) -> list[str]:
    """Numbers by value, then words."""
    return sorted(names, key=lambda name: (0, n, name) if (n := _number(name)) is not None else (1, 0, name))


def _number(text: str) -> int | float | None:
    match = _NUMBER.fullmatch(text)
    try:
        return match and (float(text) if match[1] or match[2] else int(text))
    except ValueError:
        return None


class Dictionary:
    """Finds a value's code by its spelling or, failing that, by the number, boolean or date that it spells."""

    def __init__(
        self, names: Sequence[str], decimal: DecimalMark | None = None, order: DateOrder | None = None
    ) -> None:
        self.codes = {name: code for code, name in enumerate(names)}
        self._decimal, self._order = decimal, order

    def find(self, text: str) -> int | None:
        code = self.codes.get(text)
        if code is None:
            code = self.codes.get(category_name(text))
        return self.find_by_meaning(text) if code is None else code

    @cached_property
    def as_written(self) -> dict[str | None, float]:
        """The engine's value for each text that needs no tidying."""
        return {None: nan, **self.codes, "": nan}  # type: ignore[dict-item]

    def find_by_meaning(self, text: str) -> int | None:
        return self._by_meaning.get(self._meaning(text)) if self._by_meaning else None

    @cached_property
    def _by_meaning(self) -> dict[object, int]:
        meanings = {self._meaning(name): code for name, code in reversed(self.codes.items())}
        meanings.pop(None, None)
        return meanings

    def _meaning(self, text: str) -> object:
        if text.lower() in ("true", "false"):
            return text.lower() == "true"
        number = _number(text.replace(",", ".") if self._decimal == "," else text)
        if number is not None or len(text) < 6:
            return number
        instant = parse_instant(text, self._order)
        return None if instant is None else ("instant", instant)
