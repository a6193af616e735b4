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

import numpy as np
import pyarrow as pa

from service.errors import InvalidInputError
from service.tables.cells import Cells
from service.tables.errors import AmbiguousFileError, ColumnError, quote_some
from service.tables.layout import PANDAS_INDEX, TextBlock, TextTable, blank_rows, settle_names, without_rows
from service.tables.options import ReadOptions
from service.tables.source import Source, in_order
from service.tables.summary import ColumnSummary, TableSummary
from service.tables.survey import Evidence, Reading, Verdict
from service.tables.totals import may_have_totals, refuse_named_totals, refuse_summed_totals
from service.tables.writer import TableWriter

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
        column.model_copy(update=survey.columns[position].describe(reading, source.options))
        for column, (position, reading) in zip(writer.columns(), plan.items(), strict=False)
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
        self.columns: list[Evidence] = []
        self._last: TextBlock | None = None
        self.names = settle_names(table.names, self._options)
        self.guess: Plan = {}

    def run(self, writer: TableWriter) -> bool:
        """Survey every block, and write it as guessed. Returns whether all of them could be."""
        parts = self._parts()
        fitted = self._start(writer, parts)
        with closing(in_order(partial(self._examine, task, self.guess) for task in parts)) as examined:
            for part in examined:
                if self._add(part):
                    fitted = fitted and self._write(writer, part)
                del part  # or it would stay in memory beside the next
        return fitted

    def _start(self, writer: TableWriter, parts: Iterator[Callable[[], TextBlock]]) -> bool:
        """Guess from the first block that has rows."""
        for task in parts:
            if self._add(part := self._examine(task, None)):
                self.guess = self._decide()[1]
                return self._write(writer, part._replace(arrays=self._convert_if_fit(part.cells, self.guess)))
        return True

    def conclude(self) -> tuple[Verdict, Plan]:
        check_named_columns(self.names, self._options)
        if self._last and may_have_totals(self._source):
            refuse_named_totals(self.names, self._last)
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
        self.columns += [Evidence() for _ in part.cells[len(self.columns) :]]
        for column, evidence, cells in zip(self.columns, part.evidence, part.cells, strict=False):
            column.add(evidence, cells)
        if has_rows := bool(part.cells and len(part.cells[0].text)):
            self._last = TextBlock([cells.text for cells in part.cells], len(part.cells[0].text), part.cells[0].place)
        return has_rows

    def _decide(self) -> tuple[Verdict, Plan]:
        names = self.names[: len(self.columns)]
        verdict = Verdict(names, self.columns, self._options, self._source.understood.delimiter)
        plan = dict(enumerate(verdict.readings))
        for position, (written, column) in enumerate(zip(self._table.names, self.columns, strict=False)):
            is_index = (PANDAS_INDEX.fullmatch(written) if written else position == 0) and plan[position].whole
            if (is_index and len(plan) > 1) or (not column.flags and _UNNAMED.fullmatch(written)):
                del plan[position]
        return verdict, plan

    def refuse_unlabelled_totals(self, plan: Plan, columns: list[ColumnSummary], n_rows: int) -> None:
        if not (self._last and may_have_totals(self._source)):
            return
        last_row = np.array([self._last.n_rows - 1])
        numbers, sums = np.full((2, len(columns)), np.nan)
        for at, (position, column) in enumerate(zip(plan, columns, strict=True)):
            if column.type == "numeric" and column.statistics.mean:
                cell = Cells(column.name, self._last.columns[position].take(last_row), self._last.place)
                numbers[at] = cell.numbers(column.decimal, words_are_missing=True)[0]
                sums[at] = column.statistics.mean * (n_rows - column.missing)
        refuse_summed_totals(self._last, n_rows, numbers, sums)
