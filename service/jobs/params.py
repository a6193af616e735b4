"""From the `params` that a client wrote to the ones that the engine is given."""

import re
from collections.abc import Mapping
from typing import Any

from engine.errors import ParameterError
from engine.learners import parse_params
from engine.objectives.registry import idle_settings
from engine.params import CommonParams, TreeParams
from service.jobs.schemas import TrainRequest
from service.problems import validated
from service.tables.errors import quote
from service.tables.schema import FeatureSchema, index_in

_JOB_FIELDS = {
    "n_estimators": "num_boost_round",
    "num_boost_round": "num_boost_round",
    "num_round": "num_boost_round",
    "early_stopping_rounds": "early_stopping_rounds",
}
# What XGBoost's scikit-learn wrapper writes, with the values at which each has no bearing on the model.
_IDLE_VALUES = {
    "importance_type": ("gain", "weight", "cover", "total_gain", "total_cover"),
    "missing": ("nan",),
    "multi_strategy": ("one_output_per_tree",),
    "predictor": ("auto", "cpu_predictor"),
    "gpu_id": ("-1",),
    "silent": ("false", "true", "0", "1"),
    "use_label_encoder": ("false", "true"),
}
# By these defaults alone can a random forest's configuration be told from a boosted model's.
_RANDOM_FOREST = {"learning_rate": 1, "reg_lambda": 1e-5, "num_parallel_tree": None}
# These say how one job ran, not what the model is.
_NEVER_INHERITED = {"nthread", "device"}
_NEVER_INHERITED_BY_TREES = {"process_type", "updater", "refresh_leaf"}


def lift_wrapper_keys(request: TrainRequest) -> TrainRequest:
    """Move keys such as `n_estimators` to the job's own fields, and drop those that change nothing."""
    fields, params = request.model_dump(exclude_unset=True), {}
    if "n_estimators" in request.params and _RANDOM_FOREST.items() <= request.params.items():
        raise ParameterError(
            "These are the parameters of an XGBoost random forest, where `n_estimators` counts the trees of one round. "
            "Set `num_parallel_tree` to that count, and `n_estimators` to 1."
        )
    for key, value in request.params.items():
        if value is None:
            continue
        if field := _JOB_FIELDS.get(key):
            count = int(whole[1]) if (whole := re.fullmatch(r"([0-9]{1,9})(\.0)?", str(value))) else value
            if fields.get(field) not in (None, count):
                raise ParameterError(f"`params.{key}` is {value!r} but `{field}` is {fields[field]!r}. Keep one.")
            fields[field] = count
        elif key not in _IDLE_VALUES:
            params[key] = value
        elif str(value).lower() not in _IDLE_VALUES[key]:
            raise ParameterError(f"The parameter `{key}` is not supported with the value {value!r}. Leave it out.")
    return validated(TrainRequest, fields | {"params": params})


def inherit(base: CommonParams, given: Mapping[str, Any]) -> dict[str, Any]:
    """A base model's parameters, less those that are given under any spelling, and then the given ones."""
    overridden = {
        name
        for name, field in type(base).model_fields.items()
        if any(spelling in given for spelling in getattr(field.validation_alias, "choices", [name]))
    }
    if given.get("objective", base.objective) != base.objective:
        overridden |= {"eval_metric", *idle_settings(given["objective"])}
    if isinstance(base, TreeParams):
        overridden |= _NEVER_INHERITED_BY_TREES
    return base.model_dump(exclude=overridden | _NEVER_INHERITED) | dict(given)


def refuse_doubtful_positions(params: CommonParams, given: Mapping[str, Any], schema: FeatureSchema) -> None:
    """XGBoost counts a LIBSVM file's columns from index 0, even if the file does not, and we from its first feature."""
    if not (isinstance(params, TreeParams) and schema.sparse and index_in(first := schema.feature(0).name)):
        return
    directions, groups = params.monotone_constraints, params.interaction_constraints
    doubtful = {
        "monotone_constraints": isinstance(directions, list) and 0 < len(directions) != schema.n_features,
        "interaction_constraints": any(isinstance(feature, int) for group in groups for feature in group),
    }
    for parameter in filter(doubtful.get, given):
        raise ParameterError(
            f"Position 0 in `{parameter}` could mean 'f0', as in XGBoost, or this dataset's first feature, "
            f"{quote(first)}. Name the features instead."
        )


def with_positions(params: CommonParams, schema: FeatureSchema) -> CommonParams:
    """The same parameters, with each constraint's column names turned into positions."""
    if not isinstance(params, TreeParams):
        return params
    n_features = schema.n_features

    def locate(feature: int | str, parameter: str) -> int:
        position = schema.position(feature) if isinstance(feature, str) else feature
        if position is None or not 0 <= position < n_features:
            raise ParameterError(
                f"`{parameter}` names {feature!r}, which is not a feature. "
                f"Use a name such as {schema.feature(0).name!r}, or a position from 0 to {n_features - 1}."
            )
        return position

    directions = params.monotone_constraints
    if isinstance(directions, dict):
        by_position = {locate(name, "monotone_constraints"): direction for name, direction in directions.items()}
        directions = [by_position.get(position, 0) for position in range(n_features)] if by_position else []
    elif len(directions) > n_features:
        raise ParameterError(f"`monotone_constraints` has {len(directions)} values for {n_features} features.")
    elif directions:
        directions = directions + [0] * (n_features - len(directions))
    for feature in (schema.feature(position) for position, direction in enumerate(directions) if direction):
        if feature.type == "categorical":
            raise ParameterError(f"{quote(feature.name)} is categorical. Leave it out of `monotone_constraints`.")
    groups = [[locate(each, "interaction_constraints") for each in group] for group in params.interaction_constraints]
    return parse_params(params.model_dump() | {"monotone_constraints": directions, "interaction_constraints": groups})
