"""Stores a table of text with the types that its whole columns have.

The first block suggests a reading, and the file is converted by it while all cells are surveyed. Only if the survey
ends in another reading is the file read again.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from service.errors import InvalidInputError
from service.tables.cells import Cells
from service.tables.errors import AmbiguousFileError, ColumnError, quote_some
from service.tables.layout import TextBlock, TextTable, blank_rows, settle_names, without_rows
from service.tables.numerals import NUMBER
from service.tables.options import ReadOptions
from service.tables.source import Source, in_order
from service.tables.summary import ColumnSummary, TableSummary
from service.tables.survey import Evidence, Reading, Verdict
from service.tables.writer import TableWriter

_TOTAL = re.compile(r"(grand |sub-?)?(totals?|sum|summe|gesamt|totaal|totale|somme)\b.{0,20}", re.IGNORECASE)
_UNNAMED = re.compile(r"|Unnamed: \d+")

Plan = dict[int, Reading]
"""The columns to store, by their position in the file."""


class _Part(NamedTuple):
    cells: list[Cells]
    evidence: list[Evidence]
    arrays: list[pa.Array] | None  # None if the plan does not fit this block
    n_empty: int


def ingest_text(table: TextTable, source: Source, destination: Path) -> TableSummary:
    survey = _Survey(table, source)
    with TableWriter(destination) as writer:
        fitted = survey.run(writer)
    verdict, plan = survey.conclude()
    if not fitted or _stored_alike(plan) != _stored_alike(survey.guess):
        with TableWriter(destination) as writer, closing(in_order(survey.conversions(plan))) as batches:
            for arrays in batches:
                writer.write([survey.names[position] for position in plan], arrays)
    columns = [
        column.model_copy(update={"type": reading.type, "decimal": reading.decimal, "date_order": reading.date_order})
        for column, reading in zip(writer.columns(), plan.values(), strict=False)
    ]
    survey.refuse_unlabelled_totals(plan, columns, writer.n_rows)
    source.understood.dropped_columns = [name for position, name in enumerate(survey.names) if position not in plan]
    return TableSummary(rows=writer.n_rows, columns=columns, warnings=verdict.warnings, understood=source.understood)


def _stored_alike(plan: Plan) -> Plan:
    """A decimal point that shows up late changes no value: it is what is assumed meanwhile."""
    return {position: reading._replace(decimal=reading.decimal or ".") for position, reading in plan.items()}


def check_named_columns(names: list[str], options: ReadOptions) -> None:
    if unknown := sorted({*options.categorical, *options.numeric} - set(names)):
        raise ColumnError(f"`categorical` or `numeric` names {quote_some(unknown)}. The file has {quote_some(names)}.")


class _Survey:
    def __init__(self, table: TextTable, source: Source) -> None:
        self._table, self._source, self._options = table, source, source.options
        self._columns: list[Evidence] = []
        self._last: list[Cells] = []
        self.names = settle_names(table.names, self._options)
        self.guess: Plan = {}

    def run(self, writer: TableWriter) -> bool:
        """Survey every block, and write it as guessed. Returns whether all of them could be."""
        parts = self._parts()
        fitted = True
        for first in parts:
            part = self._examine(first, None)
            if self._add(part):
                self.guess = self._decide()[1]
                fitted = self._write(writer, part._replace(arrays=self._convert_if_fit(part.cells, self.guess)))
                break
        with closing(in_order(partial(self._examine, task, self.guess) for task in parts)) as examined:
            for part in examined:
                if self._add(part):
                    fitted = fitted and self._write(writer, part)
        return fitted

    def conclude(self) -> tuple[Verdict, Plan]:
        check_named_columns(self.names, self._options)
        self._refuse_totals()
        verdict, plan = self._decide()
        if verdict.doubts:
            more = len(verdict.doubts) - 3
            doubts = " ".join(doubt.detail for doubt in verdict.doubts[:3])
            raise AmbiguousFileError(doubts + (f" There are {more:,} more such columns." if more > 0 else ""))
        return verdict, plan

    def conversions(self, plan: Plan) -> Iterator[Callable[[], list[pa.Array]]]:
        def convert(task: Callable[[], TextBlock]) -> list[pa.Array]:
            cells = self._read(task)[0]
            return [reading.convert(cells[position]) for position, reading in plan.items()]

        return (partial(convert, task) for task in self._parts())

    def _parts(self) -> Iterator[Callable[[], TextBlock]]:
        for task in self._table.parts():
            if len(self._table.names) > len(self.names):
                self.names = settle_names(self._table.names, self._options)
            yield task

    def _read(self, task: Callable[[], TextBlock]) -> tuple[list[Cells], int]:
        block = task()
        kept = block if self._source.format in ("json", "jsonl") else without_rows(block, blank_rows(block.columns))
        named = zip(self.names, kept.columns, strict=False)
        return [
            Cells(name, text, kept.place, self._options.missing) for name, text in named
        ], block.n_rows - kept.n_rows

    def _examine(self, task: Callable[[], TextBlock], plan: Plan | None) -> _Part:
        cells, n_empty = self._read(task)
        arrays = None if plan is None else self._convert_if_fit(cells, plan)
        return _Part(cells, [Evidence.of(column) for column in cells], arrays, n_empty)

    @staticmethod
    def _convert_if_fit(cells: list[Cells], plan: Plan) -> list[pa.Array] | None:
        with suppress(InvalidInputError, pa.ArrowInvalid):
            return [reading.convert(cells[position]) for position, reading in plan.items()]
        return None

    def _write(self, writer: TableWriter, part: _Part) -> bool:
        if part.arrays is None:
            return False
        counted = {
            stored: (part.cells[position].distinct.values, part.cells[position].distinct.counts)
            for stored, (position, reading) in enumerate(self.guess.items())
            if reading.type == "categorical" and reading.has_words
        }
        writer.write([self.names[position] for position in self.guess], part.arrays, counted)
        return True

    def _add(self, part: _Part) -> bool:
        """Returns whether the part has rows."""
        self._source.understood.empty_rows += part.n_empty
        self._columns += [Evidence() for _ in part.cells[len(self._columns) :]]
        for column, evidence, cells in zip(self._columns, part.evidence, part.cells, strict=False):
            column.add(evidence, cells)
        if has_rows := bool(part.cells and len(part.cells[0].text)):
            self._last = part.cells
        return has_rows

    def _decide(self) -> tuple[Verdict, Plan]:
        names = self.names[: len(self._columns)]
        verdict = Verdict(names, self._columns, self._options, self._source.understood.delimiter)
        plan = dict(enumerate(verdict.readings))
        for position, (written, column) in enumerate(zip(self._table.names, self._columns, strict=False)):
            is_index = position == 0 and plan[position].whole and len(names) > 1
            if (is_index or not column.flags) and _UNNAMED.fullmatch(written):
                del plan[position]
        return verdict, plan

    def _refuse_totals(self) -> None:
        if self._options.skip_footer is not None or self._source.format not in ("csv", "xlsx"):
            return
        for cells in self._last:
            word = cells.text[-1].strip()
            if _TOTAL.fullmatch(word) and cells.distinct.counts[cells.distinct.codes[-1]] == 1:
                raise _totals_row(f"{cells.describe(len(cells.text) - 1)} seems to mark a row of totals")

    def refuse_unlabelled_totals(self, plan: Plan, columns: list[ColumnSummary], n_rows: int) -> None:
        """A last row whose every number, and at least two, is the sum of those above it."""
        if self._options.skip_footer is not None or self._source.format not in ("csv", "xlsx") or n_rows < 6:
            return
        sums = 0
        for (position, reading), column in zip(plan.items(), columns, strict=True):
            cells, statistics = self._last[position], column.statistics
            if reading.type == "numeric" and statistics.mean and cells.flags[-1] & NUMBER:
                last = cells.numbers(reading.decimal, words_are_missing=True)[-1]
                if abs(statistics.mean * (n_rows - column.missing) - 2 * last) > 1e-6 * abs(last) or abs(last) < 3:
                    return
                sums += 1
        if sums > 1:
            place = self._last[0].place(len(self._last[0].text) - 1)
            raise _totals_row(f"The numbers in {place} are the totals of their columns")


def _totals_row(cause: str) -> AmbiguousFileError:
    return AmbiguousFileError(f"{cause}. Set `skip_footer=1` to drop it, or `skip_footer=0` to keep it as data.")
