"""A last row that sums up the others, which must be neither learnt from nor scored."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from engine.arrays import Float64s
from service.tables.errors import AmbiguousFileError, cell_at
from service.tables.layout import TextBlock
from service.tables.source import Source

_TOTAL = re.compile(
    r"(?:grand |sub-?)?(?:totals?|sum|summe|gesamt(?:ergebnis)?|totaal|totale|somme|suma|итого|合計|合计)\b(.{0,20})",
    re.IGNORECASE,
)
_LEAST_ROWS_TO_SUM = 6
_ROUNDING = 1e-3  # a spreadsheet sums exact values, but saves rounded ones


def may_have_totals(source: Source) -> bool:
    return source.options.skip_footer is None and source.format in ("csv", "xlsx")


def refuse_named_totals(
    names: Sequence[str], last: TextBlock, is_category: Callable[[int, str], bool] = lambda _column, _word: False
) -> None:
    """`Total` alone marks such a row; `Total sales` does only beside an empty cell, as it may be a row's own name."""
    row = last.n_rows - 1
    words = [cells[row].strip() for cells in last.columns]
    for column, word in enumerate(words):
        if (match := _TOTAL.fullmatch(word)) and (not match[1].strip(" :") or "" in words):
            _, codes, counts = last.columns[column].distinct()
            if counts[codes[row]] == 1 and not is_category(column, word):
                raise _refusal(f"{cell_at(names[column], last.place(row), word)} seems to mark a row of totals")


def refuse_summed_totals(last: TextBlock, n_rows: int, numbers: Float64s, sums: Float64s) -> None:
    """`numbers` are the last row's, and `sums` are their columns', over all `n_rows`."""
    telling = ~np.isnan(numbers) & (sums != 0)
    is_sum = (abs(sums - 2 * numbers) <= _ROUNDING * abs(numbers)) & (abs(numbers) >= 3)
    n_sums, row = np.count_nonzero(is_sum), last.n_rows - 1
    if n_rows < _LEAST_ROWS_TO_SUM or 2 * n_sums <= np.count_nonzero(telling):
        return
    if n_sums > 1 or sum(bool(cells[row].strip()) for cells in last.columns) < min(3, len(last.columns)):
        raise _refusal(f"The numbers in {last.place(row)} are the totals of their columns")


def _refusal(cause: str) -> AmbiguousFileError:
    return AmbiguousFileError(f"{cause}. Set `skip_footer=1` to drop it, or `skip_footer=0` to keep it as data.")
