"""What a column of text is, decided from all of its cells."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from engine.arrays import Int64s
from service.tables import numerals
from service.tables.cells import BOOLEAN_PAIRS, BOOLEAN_WORDS, INFINITIES, Cells, doubtful_date, doubtful_number
from service.tables.dates import cast_iso, readings
from service.tables.errors import AmbiguousFileError, quote
from service.tables.numerals import COMMA, DOUBTFUL_COMMA, DOUBTFUL_POINT, POINT
from service.tables.options import ColumnType, DateOrder, DecimalMark, ReadOptions

_QUOTED_FLAGS = (POINT, COMMA, DOUBTFUL_POINT, DOUBTFUL_COMMA, numerals.PERCENT, *numerals.CURRENCIES)
_WITH_UNIT = re.compile(
    r"""[-+]?\d[\d.,]*(\s+\D{1,8}|[^\dA-Z]\D{0,3})|\D{1,3}\s?\d+[.,]\d+|\d+[.,]\d+\D{1,3}|=?["'][-+]?\d[\d.,]*["']?"""
)
_SHORT_DATE = re.compile(r"(\d\d)[-/.](?:0\d|1[0-2])[-/.]([0-2]\d|3[01])(?!\d)")
_FEW_WORDS = 20
_STRAY_SHARE = 0.1
_ORDERS: tuple[DateOrder, DateOrder] = ("dmy", "mdy")


class Reading(NamedTuple):
    """How to turn a column's cells into stored values."""

    type: ColumnType
    whole: bool = False
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    words: tuple[str, str] | None = None  # a boolean's own false and true, which are kept for when it is a label
    has_words: bool = False  # among numbers they are missing; among categories they make NA a category too

    def convert(self, cells: Cells) -> pa.Array:
        if self.type == "categorical":
            return cells.categories(keep_missing_words=self.has_words)
        if self.type == "datetime":
            return cells.datetimes(self.date_order)
        if self.type == "boolean":
            return pc.if_else(cells.booleans(), self.words[1], self.words[0]) if self.words else cells.booleans()
        if self.whole:
            return cells.integers(self.decimal, self.has_words)
        values = cells.numbers(self.decimal, self.has_words)
        return pa.array(values, from_pandas=cells.n_numbers < len(values))


class Evidence:
    """What the cells of one column have shown so far. Blocks are gathered apart, and added in order."""

    def __init__(self) -> None:
        self.flags = self.n_numbers = self.n_dates = self.n_words = 0
        self.few_words: dict[str, None] | None = {}  # the distinct ones, until there are many
        self.missing_words: set[str] = set()
        self.examples: dict[int | str, str] = {}  # the first cell of each kind, described
        self._found: dict[int | str, str] = {}  # in one block: the first word of each kind

    @classmethod
    def of(cls, cells: Cells) -> "Evidence":
        evidence = cls()
        evidence.flags, evidence.n_numbers = cells.seen, cells.n_numbers
        if cells.seen & numerals.WORD:
            words, counts, missing = cells.words
            evidence.missing_words.update(missing)
            if len(words):
                evidence._sort_words(words, counts)
        return evidence

    def _sort_words(self, words: pa.StringArray, counts: Int64s) -> None:
        first = words[:_FEW_WORDS].to_pylist()
        self.few_words = dict.fromkeys(first) if len(words) <= _FEW_WORDS else None
        if all(readings(word) == (None, None) for word in first):
            self.n_words, self._found["word"] = int(counts.sum()), first[0]
            if all(map(_WITH_UNIT.fullmatch, first)) and len(first) > 5:
                self._found["unit"] = first[0]
            if all(word.lower() in INFINITIES for word in first):
                self.n_numbers, self.n_words = self.n_numbers + self.n_words, 0  # to be refused as numbers
        elif cast_iso(words) is not None:
            self.n_dates, self._found["date"] = int(counts.sum()), first[0]
        else:
            for word, count in zip(words.to_pylist(), counts.tolist(), strict=True):
                kind = _date_kind(word)
                self._found.setdefault(kind, word)
                self.n_words += count * (kind == "word")
                self.n_dates += count * (kind != "word")
            if _may_start_with_year(words.to_pylist()):
                self._found["ymd"] = first[0]

    def add(self, block: "Evidence", cells: Cells) -> None:
        if fresh := block.flags & ~self.flags:
            self.examples |= {
                flag: cells.describe_first(flag) for flag in (numerals.NUMBER, *_QUOTED_FLAGS) if fresh & flag
            }
        for kind, word in block._found.items():
            if kind not in self.examples:
                self.examples[kind] = cells.describe_word(word)
        self.flags |= block.flags
        self.n_numbers += block.n_numbers
        self.n_dates += block.n_dates
        self.n_words += block.n_words
        self.missing_words |= block.missing_words
        if self.few_words is None or block.few_words is None or len(self.few_words) > _FEW_WORDS:
            self.few_words = None
        else:
            self.few_words |= block.few_words

    def describe(self, reading: Reading, options: ReadOptions) -> dict[str, Any]:
        """For the column's summary: how it was read, and what a model needs to know of that. See agreement.py."""
        read_as: dict[str, str | None] = {}
        if not (reading.type == "categorical" and reading.has_words):
            read_as = dict.fromkeys(sorted(self.missing_words))
        if reading.type == "boolean":
            stored = {
                word: (reading.words or BOOLEAN_PAIRS[0])[BOOLEAN_WORDS[word.lower()]] for word in self.few_words or ()
            }
            read_as |= {word: kept for word, kept in stored.items() if word != kept}
        if reading.type == "datetime":
            assumed = not options.date_order and self.examples.keys().isdisjoint(_ORDERS)
            assumed &= not self.examples.keys().isdisjoint(("either", "dotted"))
        else:
            assumed = bool(self.flags & (DOUBTFUL_POINT | DOUBTFUL_COMMA)) and not (self.own_mark or options.decimal)
        settled = {"type": reading.type, "decimal": reading.decimal, "date_order": reading.date_order}
        return settled | {"assumed": assumed and reading.type != "categorical", "read_as": read_as}

    @property
    def own_mark(self) -> DecimalMark | None:
        marks = self.flags & (POINT | COMMA)
        return "." if marks == POINT else "," if marks == COMMA else None


def _date_kind(word: str) -> str:
    day_first, month_first = readings(word)
    if day_first is None:
        return "word" if month_first is None else "mdy"
    if month_first is None:
        return "dmy"
    return "date" if day_first == month_first else "dotted" if "." in word[:3] else "either"


def _may_start_with_year(words: list[str]) -> bool:
    """24-01-31 is read as a day of 2031, which is doubtful where that gives more distinct years than days."""
    matches = [_SHORT_DATE.match(word) for word in words[:1000] if word[0].isdigit()]
    days, years = ({match[part] for match in matches if match} for part in (1, 2))
    return all(matches) and len(years) > len(days)


class Verdict:
    """A reading for every column. Doubts are collected, not raised, since later rows may yet settle them."""

    def __init__(
        self, names: Sequence[str], columns: Sequence[Evidence], options: ReadOptions, delimiter: str | None
    ) -> None:
        self.doubts: list[AmbiguousFileError] = []
        self.warnings: list[str] = []
        self._options, self._delimiter = options, delimiter
        marks = {column.own_mark for column in columns if not column.n_words + column.n_dates} - {None}
        orders: set[DateOrder] = {
            order for column in columns if not column.n_words for order in _ORDERS if order in column.examples
        }
        self._file_mark = marks.pop() if len(marks) == 1 else None
        self._file_order = orders.pop() if len(orders) == 1 else None
        self.readings = [self._decide(name, column) for name, column in zip(names, columns, strict=True)]

    def _decide(self, name: str, column: Evidence) -> Reading:
        if name in self._options.categorical:
            return Reading("categorical", has_words=True)
        if name in self._options.numeric:
            return self._numbers(column)._replace(has_words=True)
        if not column.n_words + column.n_dates:
            whole = not column.flags & (numerals.FRACTION | DOUBTFUL_POINT | DOUBTFUL_COMMA)
            if whole and column.flags & numerals.LEADING_ZERO:
                return Reading("categorical")
            if whole and column.flags & (numerals.BEYOND_INT64 | numerals.BEYOND_FLOAT32) == numerals.BEYOND_INT64:
                self.warnings.append(
                    f"Column {quote(name)} has whole numbers too long for int64, so it is categorical."
                )
                return Reading("categorical")
            return self._numbers(column)
        if not column.n_words + column.n_numbers:
            return self._dates(column)
        if column.few_words and not column.n_numbers and (reading := _booleans(list(column.few_words))):
            return reading
        self._report_mixture(name, column)
        return Reading("categorical", has_words=True)

    def _numbers(self, column: Evidence) -> Reading:
        flags, examples = column.flags, column.examples
        mark = column.own_mark or self._options.decimal
        if mark is None and flags & POINT:
            self._doubt(f"{examples[POINT]} has a decimal point, but {examples[COMMA]} has a decimal comma", "decimal")
        if mark is None and flags & DOUBTFUL_POINT and not flags & DOUBTFUL_COMMA and self._delimiter != ";":
            # Where cells are not split at semicolons, 1.234 is doubted only if other columns show decimal commas.
            mark = None if self._file_mark == "," and self._delimiter == "," else self._file_mark or "."
            if self._file_mark is None:
                self.warnings.append(
                    f"{examples[DOUBTFUL_POINT]} is read with a decimal point. For thousands, set `decimal=,`."
                )
        else:
            mark = mark or self._file_mark
        if mark is None and (doubtful := flags & DOUBTFUL_COMMA or flags & DOUBTFUL_POINT):
            self.doubts.append(doubtful_number(examples[doubtful]))
        units = [examples[flag] for flag in numerals.CURRENCIES if flags & flag]
        if len(units) > 1:
            self._doubt(f"{units[0]} and {units[1]} are in different currencies", "categorical")
        if flags & numerals.PERCENT:
            self.warnings.append(f"{examples[numerals.PERCENT]} is a percentage. It is read as a fraction: 5% is 0.05.")
        fractional = numerals.FRACTION | numerals.PERCENT | numerals.BEYOND_INT64
        fractional |= DOUBTFUL_COMMA if mark == "," else DOUBTFUL_POINT
        return Reading("numeric", whole=not flags & fractional, decimal=mark)

    def _dates(self, column: Evidence) -> Reading:
        examples = column.examples
        shown = [order for order in _ORDERS if order in examples]
        order = self._options.date_order or (shown[0] if shown else self._file_order)
        if len(shown) == 2:
            self._doubt(
                f"{examples['dmy']} has the day first, but {examples['mdy']} has the month first", "categorical"
            )
        elif "ymd" in examples and not self._options.date_order:
            self.doubts.append(
                AmbiguousFileError(
                    f"{examples['ymd']} could have the year first. If so, write years with four digits; if not, set "
                    "`date_order=dmy` or `date_order=mdy`."
                )
            )
        elif order is None and "either" in examples:
            self.doubts.append(doubtful_date(examples["either"]))
        return Reading("datetime", date_order=order or ("dmy" if "dotted" in examples else None))

    def _doubt(self, cause: str, option: str) -> None:
        self.doubts.append(AmbiguousFileError(f"{cause}. Write the column one way, or set `{option}`."))

    def _report_mixture(self, name: str, column: Evidence) -> None:
        """A few strays must not quietly turn numbers or dates into categories."""
        counts = Counter(numbers=column.n_numbers, dates=column.n_dates, words=column.n_words)
        usual = "numbers" if column.n_numbers >= column.n_dates else "dates"
        n_usual, n_strays = counts[usual], counts.total() - counts[usual]
        has_one_filler = n_usual > 2 and column.few_words is not None and len(column.few_words) == 1  # `unknown`, say
        if n_usual <= n_strays and not has_one_filler:
            if "unit" in column.examples:
                self.warnings.append(
                    f"{column.examples['unit']} seems to be a number with a unit or in quotes, but is read as a "
                    "category. Leave only the numbers to make the column numeric."
                )
            return
        others = ("word", numerals.NUMBER) if usual == "dates" else ("word", "date", *_ORDERS, "either", "dotted")
        stray = next(column.examples[kind] for kind in others if kind in column.examples)
        cause = f"{stray} is in a column of {usual} ({n_strays:,} such in {counts.total():,} values)"
        remedy = "Set `missing` to that value if it means missing, " + (
            f"`numeric` to {quote(name)} to make all such values missing, " if usual == "numbers" else ""
        )
        is_code = usual == "numbers" and column.flags & numerals.LEADING_ZERO and not column.flags & numerals.FRACTION
        if (n_strays == 1 or n_strays <= _STRAY_SHARE * counts.total()) and not is_code:
            self.doubts.append(AmbiguousFileError(f"{cause}. {remedy}or `categorical` to {quote(name)} to keep text."))
        elif not is_code:
            self.warnings.append(f"{cause}, so the column is categorical. {remedy}or leave it so.")


def _booleans(spellings: list[str]) -> Reading | None:
    lowered = {word.lower() for word in spellings}
    if not lowered <= BOOLEAN_WORDS.keys() or (len(lowered) == 1 and len(spellings[0]) == 1):
        return None  # F alone may be female, and N north
    for pair in BOOLEAN_PAIRS:
        if lowered <= set(pair):
            false, true = (next((word for word in spellings if word.lower() == wanted), wanted) for wanted in pair)
            return Reading("boolean", words=None if pair[1] == "true" else (false, true))
    return Reading("boolean") if {BOOLEAN_WORDS[word] for word in lowered if len(word) > 1} == {False, True} else None
