"""One column of text, read as a given type. Uploads and predictions both read their text here."""

from collections.abc import Sequence
from datetime import date, time
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from engine.arrays import Bools, Float64s, Int32s, Int64s
from service.tables.dates import cast_iso, parse_instant, readings
from service.tables.errors import AmbiguousFileError, CellError, Place, cell_at
from service.tables.numerals import (
    BEYOND_FLOAT32,
    COMMA,
    DOUBTFUL_COMMA,
    DOUBTFUL_POINT,
    INEXACT,
    PERCENT,
    WORD,
    scan_numerals,
)
from service.tables.options import DateOrder, DecimalMark
from service.tables.spans import Spans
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
    return scan_numerals(Spans.of(pa.array(spellings, pa.string()))).values


def is_declared_missing(values: Any, missing: Sequence[str]) -> Bools:
    """Which numbers are ones that the user has said mean missing, such as -999."""
    return np.isin(values, _numbers_among(tuple(missing)))


def blank_out(cells: Spans, missing: Sequence[str]) -> Spans:
    """Empty the cells that hold one of the user's spellings of missing."""
    spelt = pc.is_in(pc.utf8_trim_whitespace(cells.to_arrow()), pa.array([word.strip() for word in missing]))
    declared = np.asarray(spelt) | is_declared_missing(scan_numerals(cells).values, missing)
    return Spans(cells.text, cells.starts, np.where(declared, cells.starts, cells.ends))


class Distinct(NamedTuple):
    values: pa.StringArray  # tidied, so they may repeat or be null
    codes: Int32s  # (n_cells,) positions in `values`
    counts: Int64s
    was_tidy: bool


class Words(NamedTuple):
    """The distinct cells that are not numbers, in order of appearance."""

    values: pa.StringArray  # all but spellings of missing
    counts: Int64s
    missing: list[str]


class Cells:
    def __init__(self, name: str, text: Spans | pa.StringArray, place: Place, missing: Sequence[str] = ()) -> None:
        self.name, self.place = name, place
        text = text if isinstance(text, Spans) else Spans.of(text)
        self.text = blank_out(text, missing) if missing else text
        self.flags, self._values, self.seen, self.n_numbers = scan_numerals(self.text)
        self._distinct: Distinct | None = None  # not cached_property, which in Python 3.11 holds a lock for all threads
        self._words: Words | None = None

    def describe(self, row: int) -> str:
        return cell_at(self.name, self.place(row), self.text[row].strip())

    def describe_first(self, flag: int) -> str:
        return self.describe(int(np.argmax(self.flags & flag != 0)))

    def describe_word(self, word: str) -> str:
        return self.describe(int(np.argmax(self.distinct.codes == pc.index(self.distinct.values, word).as_py())))

    @property
    def distinct(self) -> Distinct:
        if self._distinct is None:
            written, codes, counts = self.text.distinct()
            values = tidy(written)
            self._distinct = Distinct(values, codes, counts, values.fill_null(_BLANK).equals(written))
        return self._distinct

    @property
    def words(self) -> Words:
        if self._words is None:
            if self.n_numbers:
                written, _, counts = self.text.take(np.flatnonzero(self.flags == WORD)).distinct()
                values = tidy(written)
            else:
                values, _, counts, _ = self.distinct
            is_word = _is_value(values)
            self._words = Words(values, counts, [])
            if is_word.false_count:
                missing = values.filter(pc.invert(is_word)).drop_null().to_pylist()
                self._words = Words(values.filter(is_word), counts[np.asarray(is_word)], missing)
        return self._words

    def present(self) -> pa.StringArray:
        """The distinct values, null where they spell missing."""
        return pc.if_else(_is_value(self.distinct.values), self.distinct.values, _NULL)

    def categories(self, keep_missing_words: bool) -> pa.StringArray:
        values, codes, _, was_tidy = self.distinct
        if keep_missing_words and was_tidy:
            return self.text.to_arrow(self.flags != 0 if values.null_count else None)
        return (values if keep_missing_words else self.present()).take(codes)

    def numbers(self, decimal: DecimalMark | None, words_are_missing: bool = False) -> Float64s:
        """NaN is missing. The decimal mark settles only cells such as 1,234, which can be read both ways."""
        if self.seen & WORD and not words_are_missing and len(self.words.values):
            word = self.words.values[0].as_py()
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
        text = self.text.take(rows).to_arrow()
        try:
            text[:16].cast(kind)  # a cast that fails is slow
            return text.cast(kind).to_numpy()
        except pa.ArrowInvalid:
            flags = self.flags[rows]
        comma = pa.array(flags & (COMMA | (0 if decimal != "," else DOUBTFUL_COMMA | DOUBTFUL_POINT)) != 0)
        text = pc.if_else(comma, pc.replace_substring(pc.replace_substring(text, ".", ""), ",", "."), text)
        values = pc.replace_substring_regex(text, r"^[^\d.]+|[^\d.]+$|[^\d.eE+-]", "").cast(kind).to_numpy()
        return np.where(flags & PERCENT, values / 100, values) if self.seen & PERCENT else values

    def booleans(self) -> pa.BooleanArray:
        words = self.present().to_pylist()
        for word in filter(None, words):
            if word.lower() not in _BOOLEANS:
                raise CellError(f"{self.describe_word(word)} is not a boolean. Write true or false, or leave it empty.")
        return pa.array([word and _BOOLEANS[word.lower()] for word in words], pa.bool_()).take(self.distinct.codes)

    def datetimes(self, order: DateOrder | None) -> pa.TimestampArray:
        words = self.present()
        instants = cast_iso(words)
        if instants is None:
            instants = pa.array([word and self._instant(word, order) for word in words.to_pylist()], TIMESTAMP)
        return instants.take(self.distinct.codes)

    def _instant(self, word: str, order: DateOrder | None) -> int:
        if (instant := parse_instant(word, order)) is not None:
            return instant
        if readings(word) == (None, None):
            raise CellError(f"{self.describe_word(word)} is not a date. Write it as 2024-01-31T09:30:00Z.")
        if order is None:
            raise doubtful_date(self.describe_word(word))
        raise CellError(f"{self.describe_word(word)} is not a date in the order {order}. Set `date_order`.")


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
