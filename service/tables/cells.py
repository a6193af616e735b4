"""One column of text, read as a given type. Uploads and predictions both read their text here."""

from collections.abc import Sequence
from datetime import date, time
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from engine.arrays import Bools, Float64s
from service.tables.dates import cast_iso, parse_instant, readings
from service.tables.errors import AmbiguousFileError, CellError, Place, cell_at
from service.tables.numerals import (
    BEYOND_FLOAT32,
    COMMA,
    DOUBTFUL_COMMA,
    DOUBTFUL_POINT,
    INEXACT,
    PERCENT,
    POINT,
    WORD,
    scan_numerals,
)
from service.tables.options import DateOrder, DecimalMark
from service.tables.stored import TIMESTAMP

MISSING_WORDS = frozenset(
    {"na", "n/a", "n.a.", "<na>", "nan", "-nan", "nat", "null", "(null)", "none", "nil", "missing", "\\n"}
    | {"?", "-", "--", ".", "\u2013", "\u2014", "#n/a", "#na", "#div/0!", "#value!", "#ref!", "#num!", "#null!"}
)
"""In lower case. Among other words these are categories like any other."""
BOOLEAN_PAIRS = [("false", "true"), ("no", "yes"), ("n", "y"), ("f", "t")]
BOOLEAN_WORDS = {word: bool(truth) for pair in BOOLEAN_PAIRS for truth, word in enumerate(pair)}
INFINITIES = frozenset(sign + word for sign in ("", "+", "-") for word in ("inf", "infinity", "∞"))
TOO_LARGE = "is infinite or beyond float32 (3.4e38). Replace it, or leave it empty to make it missing."

_MISSING_WORDS = pa.array(sorted(MISSING_WORDS))
_BLANK, _NULL = pa.scalar(""), pa.scalar(None, pa.string())
_BOOLEANS = BOOLEAN_WORDS | {"0": False, "1": True, "0.0": False, "1.0": True}


def tidy(text: pa.StringArray) -> pa.StringArray:
    """Without outer spaces, and null where nothing is left."""
    trimmed = pc.utf8_trim_whitespace(text)
    blank = pc.equal(trimmed, _BLANK)
    return pc.if_else(blank, _NULL, trimmed) if blank.true_count else trimmed


def cell_text(value: Any) -> str:
    """A value from JSON or a workbook, as text that reads back as that value under either decimal mark."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        text = repr(value).removesuffix(".0")
        return text + "0" if text[-4:-3] == "." and 1 <= abs(value) < 1000 else text
    if isinstance(value, date | time):
        return value.isoformat()
    return "" if value is None else str(value)


@lru_cache(maxsize=64)
def _numbers_among(spellings: tuple[str, ...]) -> Float64s:
    return scan_numerals(pa.array(spellings, pa.string())).values


def is_declared_missing(values: Any, missing: Sequence[str]) -> Bools:
    """Which numbers are ones that the user has said mean missing, such as -999."""
    return np.isin(values, _numbers_among(tuple(missing)))


def blank_out(text: pa.StringArray, missing: Sequence[str]) -> pa.StringArray:
    """Text with no nulls, in which the user's spellings of missing have become empty."""
    text = text.fill_null(_BLANK) if text.null_count else text
    if not missing:
        return text
    spelt = pc.is_in(pc.utf8_trim_whitespace(text), pa.array([word.strip() for word in missing]))
    equal = pa.array(is_declared_missing(scan_numerals(text).values, missing))
    return pc.if_else(pc.or_(spelt, equal), _BLANK, text)


class Cells:
    def __init__(self, name: str, text: pa.StringArray, place: Place, missing: Sequence[str] = ()) -> None:
        self.name, self.place = name, place
        self.text = blank_out(text, missing)
        self.flags, self._values, self.seen, self.n_numbers = scan_numerals(self.text)

    def describe(self, row: int) -> str:
        return cell_at(self.name, self.place(row), self.text[row].as_py().strip())

    def describe_first(self, flag: int) -> str:
        return self.describe(int(np.argmax(self.flags & flag != 0)))

    def describe_word(self, word: str) -> str:
        return self.describe(pc.index(self.trimmed, word).as_py())

    @cached_property
    def trimmed(self) -> pa.StringArray:
        return tidy(self.text)

    @cached_property
    def words(self) -> tuple[pa.StringArray, pa.Int64Array]:
        """The distinct cells that are neither numbers nor spellings of missing, in order of appearance; and counts."""
        cells = self.trimmed.filter(pa.array(self.flags == WORD)) if self.n_numbers else self.trimmed
        counted = pc.value_counts(cells)
        counted = counted.filter(_is_value(counted.field("values")))
        return counted.field("values"), counted.field("counts")

    @cached_property
    def present(self) -> pa.StringArray:
        """The cells, null where they spell missing."""
        return pc.if_else(_is_value(self.trimmed), self.trimmed, _NULL)

    def numbers(self, decimal: DecimalMark | None, words_are_missing: bool = False) -> Float64s:
        """NaN is missing. The decimal mark settles only cells such as 1,234, which can be read both ways."""
        if self.seen & WORD and not words_are_missing and len(self.words[0]):
            word = self.words[0][0].as_py()
            fault = TOO_LARGE if word.lower() in INFINITIES else "is not a number. Correct it, or leave it empty."
            raise CellError(f"{self.describe_word(word)} {fault}")
        if self.seen & BEYOND_FLOAT32:
            raise CellError(f"{self.describe_first(BEYOND_FLOAT32)} {TOO_LARGE}")
        if decimal is None and self.seen & DOUBTFUL_COMMA:
            raise doubtful_number(self.describe_first(DOUBTFUL_COMMA))
        values = self._values
        grouped = self.seen & (DOUBTFUL_POINT if decimal == "," else DOUBTFUL_COMMA)
        if grouped:
            values = np.where(self.flags & grouped, np.rint(values * 1000), values)
        if self.seen & INEXACT:
            rows = np.flatnonzero(self.flags & INEXACT)
            values = values.copy()
            values[rows] = np.copysign(self._exactly(rows, pa.float64(), decimal), values[rows])
        return values

    def integers(self, decimal: DecimalMark | None, words_are_missing: bool = False) -> pa.Int64Array:
        """For cells that are all whole and within int64."""
        values = self.numbers(decimal, words_are_missing)
        absent = np.isnan(values) if self.n_numbers < len(values) else None
        with np.errstate(invalid="ignore"):
            whole = values.astype(np.int64)
        if self.seen & INEXACT:
            rows = np.flatnonzero(self.flags & INEXACT)
            whole[rows] = np.abs(self._exactly(rows, pa.int64(), decimal)) * np.where(values[rows] < 0, -1, 1)
        return pa.array(whole, mask=absent)

    def _exactly(self, rows: Any, kind: pa.DataType, decimal: DecimalMark | None) -> Any:
        """Have Arrow round the cells that the scan could not. Their signs may be lost."""
        text = self.text.take(rows)
        try:
            text[:16].cast(kind)  # a cast that fails is slow
            return text.cast(kind).to_numpy()
        except pa.ArrowInvalid:
            flags = self.flags[rows]
        comma = pa.array(flags & (COMMA | (0 if decimal != "," else DOUBTFUL_COMMA | DOUBTFUL_POINT)) != 0)
        text = pc.if_else(comma, pc.replace_substring(pc.replace_substring(text, ".", ""), ",", "."), text)
        values = pc.replace_substring_regex(text, r"^[^\d.]+|[^\d.eE+-]", "").cast(kind).to_numpy()
        return np.where(flags & PERCENT, values / 100, values) if self.seen & PERCENT else values

    def contradicts(self, decimal: DecimalMark | None) -> bool:
        return bool(self.seen & (POINT if decimal == "," else COMMA))

    def booleans(self) -> pa.BooleanArray:
        encoded = self.present.dictionary_encode()
        truths = []
        for word in encoded.dictionary.to_pylist():
            if word.lower() not in _BOOLEANS:
                raise CellError(f"{self.describe_word(word)} is not a boolean. Write true or false, or leave it empty.")
            truths.append(_BOOLEANS[word.lower()])
        return pa.array(truths, pa.bool_()).take(encoded.indices)

    def datetimes(self, order: DateOrder | None) -> pa.TimestampArray:
        if (instants := cast_iso(self.present)) is not None:
            return instants
        encoded = self.present.dictionary_encode()
        parsed = []
        for word in encoded.dictionary.to_pylist():
            parsed.append(parse_instant(word, order))
            if parsed[-1] is None:
                if readings(word) == (None, None):
                    raise CellError(f"{self.describe_word(word)} is not a date. Write it as 2024-01-31T09:30:00Z.")
                if order is None:
                    raise doubtful_date(self.describe_word(word))
                raise CellError(f"{self.describe_word(word)} is not a date in the order {order}. Set `date_order`.")
        return pa.array(parsed, TIMESTAMP).take(encoded.indices)


def _is_value(trimmed: pa.StringArray) -> pa.BooleanArray:
    return pc.and_(pc.is_valid(trimmed), pc.invert(pc.is_in(pc.ascii_lower(trimmed), _MISSING_WORDS)))


def doubtful_number(cell: str) -> AmbiguousFileError:
    return AmbiguousFileError(
        f"{cell} could have a decimal mark or a thousands separator. Name the decimal mark: `decimal=.` or `decimal=,`."
    )


def doubtful_date(cell: str) -> AmbiguousFileError:
    return AmbiguousFileError(
        f"{cell} could have the day or the month first. Set `date_order=dmy` or `date_order=mdy`."
    )
