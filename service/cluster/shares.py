"""Dividing a stored dataset among workers. One reads the labels and picks the rows; each reads its own features."""

from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from engine.arrays import Int32s
from engine.cluster.member import Member
from engine.cluster.shares import Share, divide_rows, targets_within
from engine.data.matrix import Examples, RowSource
from engine.learners import parse_params
from engine.threads import Team
from service.cluster.access import Errand
from service.jobs.budget import job_budget
from service.jobs.preparation import open_tables, select_rows
from service.jobs.schemas import TrainRequest
from service.models.labelled import Selection
from service.tables.mapped import MappedTable
from service.tables.row_source import row_source
from service.tables.schema import FeatureSchema


class _Portion(NamedTuple):
    """Rows of some neighbouring row groups, counted from the first of those."""

    dataset: str
    groups: range
    selection: Selection
    skipped: int  # where the selection lists no rows, they are the run that follows this many


def divide_dataset(
    errand: Errand, request: TrainRequest, schema: FeatureSchema, counts: Int32s, member: Member, n_workers: int
) -> list[Share]:
    tables = open_tables(request, errand.files(member), member.check)
    parts, _ = select_rows(request, errand.attempt.classes, parse_params(request.params), tables)
    shares: list[Share] = []
    for runs in divide_rows([selection.targets for _, selection in parts], n_workers):
        portions = [
            _portion(request.datasets[tables.index(table)], table, selection, run)
            for (table, selection), run in zip(parts, runs, strict=True)
        ]
        shares.append(partial(_open_share, errand, request, schema, counts, portions))
    return shares


def _portion(dataset: str, table: MappedTable, whole: Selection, run: slice) -> _Portion:
    rows = None if whole.rows is None or run.start == run.stop else whole.rows[run]
    low, high = (run.start, run.stop - 1) if rows is None else (rows.min(), rows.max())
    first, last = (table.starts.searchsorted([low, high] if low <= high else [0, 0], "right") - 1).tolist()
    origin, margins = int(table.starts[first]), whole.base_margins
    own = Selection(
        None if rows is None else rows - np.uint32(origin),
        targets_within(whole.targets, run),
        None if margins is None else margins[run],
    )
    return _Portion(dataset, range(first, last + 1), deepcopy(own), run.start - origin)  # a view holds all rows


def _open_share(
    errand: Errand,
    request: TrainRequest,
    schema: FeatureSchema,
    counts: Int32s,
    portions: list[_Portion],
    member: Member,
    team: Team,
) -> list[Examples]:
    files = errand.files(member)
    tables = [files.row_groups(portion.dataset, portion.groups, member.check) for portion in portions]
    budget, parts = job_budget(errand.megabytes(member), request, tables, member.folder), []
    for table, (_, _, (rows, targets, margins), skipped) in zip(tables, portions, strict=True):
        source = row_source(table, schema, rows, member.folder, team)
        source = _run_of(source, skipped, len(targets.labels)) if rows is None else source
        parts.append(Examples(source, targets, counts, margins, budget))
    return parts


def _run_of(source: RowSource, first: int, n_rows: int) -> RowSource:
    return replace(
        source,
        shape=(n_rows, source.shape[1]),
        read=lambda start, stop: source.read(first + start, first + stop),
        n_entries=source.n_entries and source.n_entries * n_rows // source.shape[0],  # only sizes are planned by it
    )
