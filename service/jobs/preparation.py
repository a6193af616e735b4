"""From a job's stored tables to the engine's examples. Features stay on disk until the learner asks for them."""

from collections.abc import Callable, Sequence

import numpy as np

from engine.arrays import Bools, Int32s
from engine.budget import Budget
from engine.data.matrix import MAX_CATEGORIES, Examples
from engine.params import CommonParams
from engine.threads import Team
from service.files import FileStore
from service.jobs.attempt import Attempt, Reporter
from service.jobs.schemas import TrainRequest
from service.jobs.splitting import held_out_rows
from service.models.bundle import Bundle
from service.models.labelled import Labelled, Selection
from service.models.layout import Layout
from service.models.schemas import Roles
from service.tables.encode import Encoder
from service.tables.errors import CellError, quote
from service.tables.labels import Class
from service.tables.leaks import leak_warnings
from service.tables.mapped import MappedTable
from service.tables.row_source import row_source
from service.tables.schema import FeatureSchema, fit_schema


def open_tables(request: TrainRequest, files: FileStore, on_read: Callable[[], None]) -> list[MappedTable]:
    return [files.table(name, on_read) for name in request.datasets]


def read_model(attempt: Attempt, files: FileStore) -> Bundle | None:
    return Bundle.load(files.read(attempt.model_file)) if attempt.model_file else None


def prepare(
    request: TrainRequest,
    attempt: Attempt,
    params: CommonParams,
    base: Bundle | None,
    tables: Sequence[MappedTable],
    budget: Budget,
    team: Team,
    reporter: Reporter,
) -> tuple[Layout, Examples, Examples | None]:
    """`tables` are the dataset, and the validation dataset if there is one."""
    parts, held = select_rows(request, attempt.classes, params, tables)
    layout, counts = learn_layout(request, attempt, params, base, tables, held, budget, reporter)
    training, *validation = (
        Examples(row_source(source, layout.features, rows, budget.spill_folder, team), targets, counts, margins, budget)
        for source, (rows, targets, margins) in parts
    )
    return layout, training, validation[0] if validation else None


def select_rows(
    request: TrainRequest, classes: list[Class] | None, params: CommonParams, tables: Sequence[MappedTable]
) -> tuple[list[tuple[MappedTable, Selection]], Bools | None]:
    """The rows to train on and any to validate on, each with their table; and which of the dataset's are held out."""
    table, roles = tables[0], Roles.model_validate(request, from_attributes=True)
    labelled = Labelled(table, roles, classes, params)
    held = None
    if request.validation and request.validation.fraction:
        held = held_out_rows(labelled, classes is not None, request.validation.fraction, params.seed)
    parts = [(table, labelled.select(side)) for side in ([None] if held is None else [~held, held])]
    del labelled
    return parts + [(other, Labelled(other, roles, classes, params).select()) for other in tables[1:]], held


def learn_layout(
    request: TrainRequest,
    attempt: Attempt,
    params: CommonParams,
    base: Bundle | None,
    tables: Sequence[MappedTable],
    held: Bools | None,
    budget: Budget,
    reporter: Reporter,
) -> tuple[Layout, Int32s]:
    """And each feature's count of categories."""
    table, roles = tables[0], Roles.model_validate(request, from_attributes=True)
    if base:
        schema = base.layout.features
    else:
        # A category that only held-out rows have must be as unknown to the model as any other that it never saw.
        seen = table if held is None or attempt.dataset.sparse else table.hiding(held)
        schema = fit_schema(seen, attempt.dataset, request.features, request.categorical, budget)
        schema.keeps_fields = schema.sparse and params.booster == "ffm"
        reporter.warn([*schema.warnings, *leak_warnings(table, str(roles.label), request.features)])
    counts = schema.category_counts
    if base:
        reporter.warn(_check_cells(table, schema, counts))
    for other in tables[1:]:
        reporter.warn(f"In the validation dataset: {warning}" for warning in _check_cells(other, schema, counts))
    return Layout(schema, roles, attempt.classes), counts


def _check_cells(table: MappedTable, schema: FeatureSchema, category_counts: Int32s) -> list[str]:
    """Read once through a table that the schema was not learnt from, and return the warnings.

    XGBoost's files may give categories as bare codes with no count, so for those `category_counts` is raised.
    """
    encoder = Encoder(schema, absent_is_missing=False)
    imported = np.flatnonzero(np.array(schema.types) == "categorical") if schema.imported else ()
    for start, batch in table.runs(table.num_rows):
        features = encoder.table(batch, start)
        for position in imported:
            codes = features[:, position] if isinstance(features, np.ndarray) else None
            if codes is None or ((codes < 0) | (codes >= MAX_CATEGORIES)).any():
                raise CellError(
                    f"The imported `base_model` cannot learn from these values of {quote(schema.names[position])}. "
                    "Use a table with only the categories that it knows, or train a new model."
                )
            category_counts[position] = max(category_counts[position], np.nanmax(codes, initial=0) + 1)
    return encoder.warnings()
