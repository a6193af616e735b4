"""Scoring a model on labelled data."""

import numpy as np

from engine.learners import parse_params
from engine.objectives.registry import make_metrics
from engine.threads import Team
from service.datasets.schemas import Dataset
from service.errors import InvalidInputError
from service.models.bundle import Bundle
from service.models.diagnostics import diagnose
from service.models.labelled import Labelled
from service.models.schemas import Evaluation, EvaluationRequest
from service.tables.agreement import require_read_alike
from service.tables.encode import Encoder
from service.tables.mapped import MappedTable


def evaluate(
    reference: str, bundle: Bundle, dataset: Dataset, table: MappedTable, request: EvaluationRequest, threads: int
) -> Evaluation:
    own = {"label": dataset.sparse.label, "group": dataset.sparse.group} if dataset.sparse else {}
    given = request.model_dump(include={"label", "weight", "group"}, exclude_unset=True)
    roles = bundle.layout.roles.model_copy(update=own | given)
    if roles.label is None:
        raise InvalidInputError(f"{reference} does not know which column it predicts. Set `label`.")
    params = bundle.model.params
    if request.eval_metric:
        params = parse_params(params.model_dump() | {"eval_metric": request.eval_metric})
    rows, targets, _ = Labelled(table, roles, bundle.layout.classes, params).select()
    require_read_alike(bundle.layout.inputs, dataset)
    encoder = Encoder(bundle.layout.inputs, absent_is_missing=False)
    margins = np.empty((bundle.model.objective.n_outputs, table.num_rows), np.float32)
    with Team(threads) as team:
        for start, batch in table.runs(table.num_rows):
            features, base_margins = bundle.layout.separate(encoder.table(batch, start), start)
            margins[:, start : start + len(batch)] = bundle.model.margins(features, base_margins, team)
        margins = margins if rows is None else margins.take(rows, axis=1)
        metrics = {metric.name: metric.score(margins, targets, team) for metric in make_metrics(params)}
    diagnostics = (
        diagnose(bundle.model.objective, bundle.layout.classes, margins, targets) if request.diagnostics else None
    )
    return Evaluation(
        model=reference,
        dataset=dataset.id,
        rows=dataset.rows,
        metrics=metrics,
        diagnostics=diagnostics,
        warnings=encoder.warnings(),
    )
