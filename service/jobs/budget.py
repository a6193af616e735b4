"""A job's memory limit: what the service takes of it, and whether the rest is enough for the learner."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import numpy as np

from engine.budget import MEGABYTE, Budget
from engine.data.matrix import RowSource
from engine.linear import learner as linear
from engine.objectives.registry import make_objective
from engine.params import CommonParams, TreeParams
from engine.tree import placement
from engine.tuning.splits import ROW_BYTES
from service.jobs.schemas import TrainRequest
from service.memory import frugal_allocators
from service.models.schemas import Roles
from service.tables.mapped import MappedTable
from service.tables.schema import FeatureSchema
from service.tables.summary import TableSummary

_OVERHEAD = 6 * MEGABYTE  # code that is first run by this job, thread stacks, and small objects
_ALLOCATORS_KEEP = 128 * MEGABYTE  # for each thread, at worst
# For each row, while labels are read and held-out rows are drawn.
_PLAIN_BYTES, _SPLIT_BYTES, _GROUPED_BYTES = 20, 36, 64


def job_budget(
    megabytes: int, request: TrainRequest, tables: Sequence[MappedTable], scratch: Path | None = None
) -> Budget:
    """What is left for the engine. `tables` are the dataset, and the validation dataset if there is one."""
    n_rows = sum(table.num_rows for table in tables)
    picks_rows = request.group is not None or bool(request.validation and request.validation.fraction)
    reserved = _OVERHEAD + max(table.reading_bytes for table in tables) + 4 * n_rows * picks_rows
    return Budget(megabytes * MEGABYTE - reserved, scratch, reserved)


def allocators_for(megabytes: int, data_bytes: int, threads: int) -> AbstractContextManager[None]:
    is_tight = 8 * data_bytes + min(8 * data_bytes, threads * _ALLOCATORS_KEEP) > megabytes * MEGABYTE
    return frugal_allocators() if is_tight else nullcontext()


def check_budget(
    budget: Budget,
    request: TrainRequest,
    params: CommonParams,
    schema: FeatureSchema,
    datasets: Sequence[TableSummary],
) -> None:
    """Refuse a job before any of its rows is read."""
    parts = [(dataset.rows, dataset.sparse.entries if dataset.sparse else None) for dataset in datasets]
    fraction = (request.validation and request.validation.fraction) or 0
    shares = [(parts[0], 1 - fraction), (parts[0], fraction)] if fraction else [(part, 1) for part in parts]
    training, *held = (
        RowSource.outline((1 + int(n_rows * share), schema.n_features), entries and int(entries * share))
        for (n_rows, entries), share in shares
    )
    validation, objective = held[0] if held else None, make_objective(params)
    n_given = len(Roles.model_validate(request, from_attributes=True).columns()) - (request.group is not None)
    row_bytes = _GROUPED_BYTES if request.group is not None else _SPLIT_BYTES if fraction else _PLAIN_BYTES
    needed: float = (row_bytes + 8 * (n_given - 1)) * sum(n_rows for n_rows, _ in parts)
    purpose = "what it keeps of each row"
    if isinstance(params, TreeParams):
        if request.chooses_params:  # whatever is chosen must fit
            params = params.model_copy(update={"subsample": 0.5, "max_depth": 12})
        needed = max(needed, placement.estimate(params, objective, training, validation, n_given).least)
    elif params.booster == "gblinear":
        counts = np.maximum(schema.category_counts, np.array(schema.types) == "categorical")  # not yet all learnt
        needed = max(needed, linear.needed_bytes(training, validation, counts, objective.n_outputs))
        purpose = linear.PURPOSE
    if request.chooses_params or (request.validation and request.validation.folds):
        needed += ROW_BYTES * parts[0][0]
    budget.require(1.01 * needed, purpose)  # a split is only near its fraction
