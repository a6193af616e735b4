"""Scoring a model on labelled data."""

from dataclasses import replace

import pyarrow as pa

from engine.data.matrix import load
from engine.learners import parse_params
from engine.objectives.registry import make_metrics
from engine.threads import Team
from service.datasets.schemas import Dataset
from service.errors import InvalidInputError
from service.models.bundle import Bundle
from service.models.labelled import read_examples
from service.models.schemas import Evaluation, EvaluationRequest


def evaluate(
    reference: str, bundle: Bundle, dataset: Dataset, table: pa.Table, request: EvaluationRequest, threads: int
) -> Evaluation:
    own = {"label": dataset.sparse.label, "group": dataset.sparse.group} if dataset.sparse else {}
    given = request.model_dump(include={"label", "weight", "group"}, exclude_unset=True)
    roles = bundle.layout.roles.model_copy(update=own | given)
    if roles.label is None:
        raise InvalidInputError(f"{reference} does not know which column it predicts. Set `label`.")
    params = bundle.model.params
    if request.eval_metric:
        params = parse_params(params.model_dump() | {"eval_metric": request.eval_metric})
    examples, warnings = read_examples(table, replace(bundle.layout, roles=roles), params)
    with Team(threads) as team:
        margins = bundle.model.margins(load(examples.features), examples.base_margins, team)
        metrics = {metric.name: metric.score(margins, examples.targets, team) for metric in make_metrics(params)}
    return Evaluation(model=reference, dataset=dataset.id, rows=dataset.rows, metrics=metrics, warnings=warnings)
