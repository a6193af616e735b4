"""From a request to a plan: fill in defaults, and refuse now whatever would otherwise fail later in a worker."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from engine.devices import check_device
from engine.errors import EngineError, LabelError, ParameterError
from engine.learners import check_continuable, parse_params
from engine.objectives.registry import make_objective
from engine.params import CommonParams, TreeParams
from engine.tree.model import TreeModel
from engine.tuning.draw import Draw
from service.cluster.refusals import check_distributable
from service.datasets.schemas import Dataset
from service.datasets.store import DatasetStore
from service.errors import InvalidInputError, NotFoundError
from service.files import FileStore
from service.inference.answers import check_table_width
from service.jobs.budget import check_budget, job_budget
from service.jobs.objective import choose_objective
from service.jobs.params import inherit, lift_wrapper_keys, refuse_doubtful_positions, with_positions
from service.jobs.queue import Plan
from service.jobs.reworking import rework_params
from service.jobs.schemas import PredictRequest, Progress, Report, TrainRequest
from service.jobs.splitting import held_out_rows
from service.models.bundle import Bundle
from service.models.labelled import Labelled, require_column
from service.models.schemas import ModelVersion, Roles
from service.tables.agreement import require_read_alike
from service.tables.encode import encode_table
from service.tables.errors import ColumnError, quote, quote_some
from service.tables.labels import refuse_missing
from service.tables.mapped import MappedTable
from service.tables.schema import FeatureSchema, fit_schema

DEFAULT_ROUNDS, DEFAULT_EPOCHS = 100, 15
_NOT_SETTINGS = {"objective", "eval_metric", "seed", "nthread", "device"}  # a no-settings job may give these

Stored = tuple[ModelVersion, Bundle]


def plan_prediction(request: PredictRequest, model: Stored, datasets: DatasetStore, files: FileStore) -> Plan:
    version, bundle = model
    dataset, table = _open(request.dataset, datasets, files)
    check_table_width(bundle, request.output)
    encode_table(bundle.layout.inputs, table.first_row(), request.absent == "missing")
    require_read_alike(bundle.layout.inputs, dataset)
    report = Report(progress=Progress(total=dataset.rows), model=version.model)
    if n_empty := dataset.understood.empty_rows:
        report.warnings.append(f"Rows of empty cells were left out on upload, and have no prediction: {n_empty:,}.")
    return Plan(request.model_copy(update={"model": version.model}), report, model_file=version.file)


def plan_training(request: TrainRequest, base: Stored | None, datasets: DatasetStore, files: FileStore) -> Plan:
    request = lift_wrapper_keys(request)
    dataset, table = _open(request.dataset, datasets, files)
    base_version, base_bundle = base or (None, None)
    roles = _choose_roles(request, dataset, table, base_bundle)
    warnings: list[str] = []
    if base_bundle:
        params, classes = _continue_params(request, base_bundle), base_bundle.layout.classes
        schema = _kept_features(request, roles, base_bundle.layout.features)
        encode_table(schema, table.first_row())
        require_read_alike(schema, dataset)
    else:
        refuse_missing(table.chunks(str(roles.label)), "label")
        filled, classes, warnings = choose_objective(
            parse_params(request.params), table.chunks(str(roles.label)), roles.group is not None
        )
        params = parse_params(request.params | filled)
        schema = _choose_features(request, roles, dataset, table)
    if request.distributed:
        check_distributable(params, roles.group is not None, request.kind == "tune")
    check_device(params)
    refuse_doubtful_positions(params, request.params, schema)
    with_positions(params, schema)
    _check_combinations(request, roles, params, schema)
    rounds = _choose_rounds(request, params, base_bundle)
    request = request.model_copy(update={"num_boost_round": rounds})
    validation, opened = request.validation, [(dataset, table)]
    if validation and validation.dataset is not None:
        opened.append(_open(validation.dataset, datasets, files))
    if request.memory_limit_mb and not request.distributed:  # a worker's need depends on how many there are
        with_roles = request.model_copy(update=roles.model_dump())
        budget = job_budget(request.memory_limit_mb, with_roles, [table for _, table in opened])
        check_budget(budget, with_roles, params, schema, [dataset for dataset, _ in opened])

    labelled = Labelled(table, roles, classes, params)
    if validation and validation.fraction:
        held_out_rows(labelled, classes is not None, validation.fraction, params.seed)
    elif validation and validation.folds:
        picks_best = request.chooses_params or bool(request.early_stopping_rounds or request.time_limit_seconds)
        Draw(labelled.select().targets, params).check_folds(validation.folds, picks_best)
    elif request.kind == "tune" and not validation and not Draw(labelled.select().targets, params).own_sides():
        raise LabelError("Too few rows can be held out to compare trials by. Add rows, or leave out `kind`.")
    elif validation and validation.dataset is not None:
        other = opened[1][1]
        try:
            Labelled(other, roles, classes, params)
            encode_table(schema, other.first_row())
            require_read_alike(schema if base_bundle else _doubted(schema, dataset, table, opened[1][0]), opened[1][0])
        except (InvalidInputError, EngineError) as failure:
            raise type(failure)(f"In the validation dataset: {failure}") from None

    resolved: dict[str, Any] = roles.model_dump() | {
        "params": params.model_dump(mode="json", exclude_unset=request.chooses_params),
        "features": None if schema.n_indexed else schema.names,
        "base_model": base_version and base_version.model,
    }
    return Plan(
        request.model_copy(update=resolved),
        Report(progress=Progress(total=rounds or 0), warnings=warnings),
        validation_dataset=validation.dataset if validation else None,
        model_file=base_version.file if base_version else None,
        classes=classes,
    )


def _doubted(schema: FeatureSchema, dataset: Dataset, table: MappedTable, other: Dataset) -> FeatureSchema:
    """The features, with whole dictionaries if `other` did not keep one of their columns as it was written."""
    changed = {each.name for each in other.columns if each.type != "categorical" or each.read_as}
    words = [each.name for each in schema.features if each.type == "categorical"]
    return fit_schema(table, dataset, schema.names, words) if changed.intersection(words) else schema


def _open(dataset_id: str, datasets: DatasetStore, files: FileStore) -> tuple[Dataset, MappedTable]:
    try:
        return datasets.get(dataset_id), files.table(dataset_id)
    except NotFoundError as failure:
        raise InvalidInputError(failure.detail) from None


def _choose_roles(request: TrainRequest, dataset: Dataset, table: MappedTable, base: Bundle | None) -> Roles:
    """As the request says, or else as a sparse file does, or else as the base model had them."""
    named = base.layout.roles.model_dump() if base else {}
    if "weight" in request.model_fields_set or named.get("weight") not in table.column_names:
        named["weight"] = None
    if dataset.sparse:
        named |= {"label": dataset.sparse.label, "group": dataset.sparse.group}
    roles = Roles(**named | request.model_dump(include=set(Roles.model_fields), exclude_none=True))
    if roles.label is None:
        raise InvalidInputError(f"`label` is required. Name the column to predict: {quote_some(table.column_names)}.")
    role_of: dict[str, str] = {}
    for role, name in roles.columns().items():
        require_column(table, name, role)
        if role_of.setdefault(name, role) != role:
            raise ColumnError(f"The column {quote(name)} cannot be both `{role_of[name]}` and `{role}`. Change one.")
    return roles


def _choose_features(request: TrainRequest, roles: Roles, dataset: Dataset, table: MappedTable) -> FeatureSchema:
    """The features' names and types. Dictionaries are left to the worker, so these are learnt from one row."""
    if dataset.sparse:
        whole = fit_schema(table, dataset, None, request.categorical)
        if request.features is None and not request.ignore:
            return whole
        available = whole.names
    else:
        available = table.column_names
    known = set(available)
    for field in "features", "ignore", "categorical":
        if unknown := [name for name in getattr(request, field) or () if name not in known]:
            raise ColumnError(f"`{field}` names {quote_some(unknown)}, but the dataset has {quote_some(available)}.")
    _refuse_roles_as_features(roles, request.features or ())
    left_out = {*request.ignore, *roles.columns().values()}
    chosen = dict.fromkeys(available if request.features is None else request.features)
    if not (names := [name for name in chosen if name not in left_out]):
        raise ColumnError("No column is left to learn from. Check `features` and `ignore`, or upload more columns.")
    return fit_schema(table if dataset.sparse else pa.table(table.first_row()), dataset, names, request.categorical)


def _kept_features(request: TrainRequest, roles: Roles, schema: FeatureSchema) -> FeatureSchema:
    """A base model's features. The request may repeat what made them, but not change them."""
    _refuse_roles_as_features(roles, schema.names)
    types = dict(zip(schema.names, schema.types, strict=True))
    chosen = set(schema.names if request.features is None else request.features) - set(request.ignore)
    changed = chosen ^ types.keys() | {name for name in request.categorical if types.get(name) == "numeric"}
    if changed:
        raise ColumnError(
            f"A model keeps the features of its `base_model`, so {quote_some(sorted(changed))} cannot change. "
            "Leave out `features`, `ignore` and `categorical`."
        )
    return schema


def _refuse_roles_as_features(roles: Roles, features: Sequence[str]) -> None:
    for role, name in roles.columns().items():
        if name in features:
            raise ColumnError(f"The column {quote(name)} cannot be both a feature and the `{role}`. Change one.")


def _continue_params(request: TrainRequest, base: Bundle) -> CommonParams:
    before = base.model.params
    check_continuable(base.model, request.params.get("booster", before.booster))
    params = parse_params(inherit(before, request.params))
    objective, original = make_objective(params), base.model.objective
    if (objective.task, objective.n_outputs) != (original.task, original.n_outputs):
        raise ParameterError(
            f"`base_model` was trained for {original.task} with {original.n_outputs} output(s), and these parameters "
            f"ask for {objective.task} with {objective.n_outputs}. Leave out `objective` and `num_class`."
        )
    margins = np.ones((objective.n_outputs, 1), np.float32)
    if objective.task == "regression" and not np.allclose(objective.transform(margins), original.transform(margins)):
        raise ParameterError(
            f"`{params.objective}` has another link than `{before.objective}`, so it would misread what `base_model` "
            "has learnt. Leave out `objective` or `base_model`."
        )
    if params.base_score != before.base_score:
        raise ParameterError("A model keeps the `base_score` of its `base_model`. Leave it out.")
    if isinstance(params, TreeParams) and isinstance(base.model, TreeModel) and params.process_type == "update":
        return rework_params(params, request.params, base.model)
    return params


def _check_combinations(request: TrainRequest, roles: Roles, params: CommonParams, schema: FeatureSchema) -> None:
    task = make_objective(params).task
    if request.early_stopping_rounds and not request.validation:
        raise ParameterError('`early_stopping_rounds` needs rows to judge by. Add "validation": {"fraction": 0.2}.')
    if request.kind == "tune" and not request.time_limit_seconds:
        raise ParameterError("A `tune` job searches until its time is up. Set `time_limit_seconds`, such as 60.")
    if request.kind == "tune" and request.base_model:
        raise ParameterError("A `tune` job trains each trial afresh. Leave out `base_model` or `kind`.")
    if request.validation and request.validation.folds and getattr(params, "process_type", None) == "update":
        raise ParameterError('`process_type` "update" cannot use `validation.folds`. Use `fraction` or `dataset`.')
    if roles.base_margin is not None and (task == "multiclass" or schema.sparse):
        raise ParameterError("`base_margin` suits neither several classes nor sparse data. Leave it out.")


def _choose_rounds(request: TrainRequest, params: CommonParams, base: Bundle | None) -> int | None:
    """None leaves them to be found on held-out rows."""
    if not isinstance(params, TreeParams) or params.process_type != "update":
        has_settings = base or set(map(params.spellings().get, request.params)) - _NOT_SETTINGS
        if request.kind == "tune" or not has_settings:
            return request.num_boost_round
        return request.num_boost_round or (DEFAULT_EPOCHS if params.booster == "ffm" else DEFAULT_ROUNDS)
    if base is None:
        raise ParameterError('`process_type` "update" reworks the trees of a stored model. Set `base_model`.')
    rounds = request.num_boost_round or base.model.n_rounds
    if not 0 < rounds == base.model.n_rounds:
        raise ParameterError(
            f"An update reworks all {base.model.n_rounds} rounds of `base_model`, not {rounds}. "
            "Leave out `num_boost_round`."
        )
    return rounds
