"""A training job, as its worker runs it."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from engine.arrays import Bools
from engine.data.matrix import MAX_CATEGORIES, Examples
from engine.learners import parse_params
from engine.params import CommonParams
from engine.training import History, Schedule, train
from service.files import FileStore
from service.jobs.attempt import Attempt, Reporter
from service.jobs.params import with_positions
from service.jobs.schemas import TrainRequest
from service.jobs.splitting import held_out_rows
from service.models.bundle import Bundle
from service.models.labelled import Labelled, read_examples
from service.models.layout import Layout
from service.models.schemas import ModelSummary, Roles
from service.settings import Settings
from service.tables.encode import encode_table
from service.tables.errors import CellError, quote
from service.tables.leaks import leak_warnings
from service.tables.schema import FeatureSchema, fit_schema
from service.tables.summary import TableSummary


def train_model(
    request: TrainRequest, attempt: Attempt, files: FileStore, settings: Settings, reporter: Reporter
) -> ModelSummary:
    """Train, and store the model's file. Publishing it is left to the supervisor."""
    report, params = reporter.report, parse_params(request.params)
    base = Bundle.load(files.read(attempt.model_file)) if attempt.model_file else None
    layout, examples, validation = _prepare(request, attempt, params, base, files, reporter)
    reporter.lap("prepare")

    def on_round(done: int, history: History) -> None:
        report.history = history  # type: ignore[assignment]
        reporter.advance(done)

    outcome = train(
        with_positions(params, layout.features),
        examples,
        Schedule(report.progress.total, request.early_stopping_rounds, request.time_limit_seconds),
        validation=validation,
        base_model=base.model if base else None,
        threads=settings.threads_per_job,
        on_round=on_round,
    )
    reporter.lap("train")
    report.best_round = outcome.best_round
    report.metrics = {part: dict(scores) for part, scores in outcome.scores.items()}
    report.nodes_pruned = outcome.facts.get("nodes_pruned")
    if outcome.timed_out:
        reporter.warn([f"The time limit ended training after {outcome.rounds_run} of {report.progress.total} rounds."])
    bundle = Bundle(outcome.model, layout, report.metrics)
    files.put(attempt.output_file, bundle.as_native())
    return bundle.summary(request.dataset, attempt.job_id)


def _prepare(
    request: TrainRequest,
    attempt: Attempt,
    params: CommonParams,
    base: Bundle | None,
    files: FileStore,
    reporter: Reporter,
) -> tuple[Layout, Examples, Examples | None]:
    table, roles = files.table(request.dataset), Roles.model_validate(request, from_attributes=True)
    labelled = Labelled(table, roles, attempt.classes, params)
    held = None
    if request.validation and request.validation.fraction:
        held = held_out_rows(labelled, attempt.classes is not None, request.validation.fraction, params.seed)
    if base:
        schema = base.layout.features
    else:
        schema = _fit_schema(table, attempt.dataset, request, held)
        schema.keeps_fields = schema.sparse and params.booster == "ffm"
        reporter.warn([*schema.warnings, *leak_warnings(table, str(roles.label), request.features)])
    layout = Layout(schema, roles, attempt.classes)
    inputs, warnings = encode_table(layout.inputs, table)
    reporter.warn(warnings if base else ())  # otherwise they tell only of categories that fell among held-out rows

    if held is not None:
        parts = [labelled.examples(layout, inputs, np.flatnonzero(side)) for side in (~held, held)]
    else:
        parts = [labelled.examples(layout, inputs)]
    if request.validation and request.validation.dataset:
        validation, warnings = read_examples(files.table(request.validation.dataset), layout, params)
        parts.append(validation)
        reporter.warn(f"In the validation dataset: {warning}" for warning in warnings)
    if schema.imported:
        parts = _with_imported_categories(parts, schema)
    return layout, parts[0], parts[1] if len(parts) > 1 else None


def _fit_schema(table: pa.Table, summary: TableSummary, request: TrainRequest, held: Bools | None) -> FeatureSchema:
    """A category that only held-out rows have must be as unknown to the model as any other that it never saw."""
    if held is not None:
        hidden = pa.array(held)
        for position, field in enumerate(table.schema):
            if pa.types.is_string(field.type) or field.name in request.categorical:
                table = table.set_column(position, field, pc.if_else(hidden, None, table[position]))
    return fit_schema(table, summary, request.features, request.categorical)


def _with_imported_categories(parts: list[Examples], schema: FeatureSchema) -> list[Examples]:
    """XGBoost's files may give categories as bare codes, with no count, and its trees have no code for a new one."""
    counts = schema.category_counts
    for position in np.flatnonzero(np.array(schema.types) == "categorical"):
        for part in parts:
            codes = part.features[:, position] if isinstance(part.features, np.ndarray) else None
            if codes is None or ((codes < 0) | (codes >= MAX_CATEGORIES)).any():
                raise CellError(
                    f"The imported `base_model` cannot learn from these values of {quote(schema.names[position])}. "
                    "Use a table with only the categories that it knows, or train a new model."
                )
            counts[position] = max(counts[position], np.nanmax(codes, initial=0) + 1)
    return [replace(part, category_counts=counts) for part in parts]
