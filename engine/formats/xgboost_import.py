"""Reading the JSON models of XGBoost 1.7 to 3.2."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import BaseModel, Field, ValidationError
from pydantic_core import from_json

from engine.arrays import Float32s, Int64s
from engine.data.matrix import MAX_CATEGORIES
from engine.errors import ModelFileError
from engine.formats.linear import read_linear
from engine.formats.validation import MAX_FEATURES, Arrays, check_width, checked_model, damaged, require, usable_params
from engine.formats.xgboost_layout import OBJECTIVE_SETTINGS, UNSET_PAIR_COUNT, WHOLE_NAMES, margins_from_base_scores
from engine.formats.xgboost_trees import Floats, Integers, Tree, read_forest
from engine.linear.model import LinearModel
from engine.linear.params import LinearParams
from engine.params import CommonParams, TreeParams
from engine.tree.model import TreeModel

Part = TypeVar("Part", bound=BaseModel)
Texts = Annotated[list[str], Field(fail_fast=True)]


@dataclass(frozen=True)
class ImportedModel:
    model: TreeModel | LinearModel
    feature_names: list[str] | None
    categorical: list[bool]
    categories: list[list[str | int] | None]  # names by code; None if a feature is numeric or the file has only codes


class _Shape(BaseModel):
    base_score: str
    num_feature: int
    num_class: int = 0
    num_target: int = 1


class _Learner(BaseModel):
    attributes: dict[str, Any] = {}
    feature_names: Texts = []
    feature_types: Texts = []
    gradient_booster: dict[str, Any]
    learner_model_param: _Shape
    objective: dict[str, Any]


class _File(BaseModel):
    learner: _Learner
    version: tuple[int, int, int]


class _Names(BaseModel):
    offsets: Integers | None = None  # into `values`, which are then signed bytes
    values: Annotated[list[int], Field(fail_fast=True)]


class _Cats(BaseModel):
    enc: Annotated[list[_Names], Field(fail_fast=True)] = []


class _TreeCounts(BaseModel):
    num_trees: int
    num_parallel_tree: int = 1


class _Trees(BaseModel):
    gbtree_model_param: _TreeCounts
    trees: Annotated[list[Tree], Field(fail_fast=True)]
    tree_info: Integers
    iteration_indptr: Integers | None = None
    weight_drop: Floats | None = None
    cats: _Cats = _Cats()


class _Linear(BaseModel):
    boosted_rounds: int = Field(0, ge=0, lt=2**31)
    weights: Floats  # feature by feature, each with all its outputs, and then the biases


class _Booster(BaseModel):
    model: dict[str, Any]


class _LeafSize(BaseModel):
    size_leaf_vector: int = 1


class _LeafKind(BaseModel):
    tree_param: _LeafSize


class _LeafKinds(BaseModel):
    trees: Annotated[list[_LeafKind], Field(fail_fast=True)]


class _BestRound(BaseModel):
    best_iteration: int


def import_xgboost(data: bytes, max_features: int = MAX_FEATURES) -> ImportedModel:
    """The model in a file from anywhere, checked in full."""
    file = _read(_File, _parse(data))
    learner, shape = file.learner, file.learner.learner_model_param
    check_width(shape.num_feature, max_features)
    names, kinds = learner.feature_names, learner.feature_types
    require({len(names), len(kinds)} <= {0, shape.num_feature}, "it describes too few or many features")
    require(len(set(names)) == len(names), "two features have one name")
    with np.errstate(all="ignore"):  # a number beyond float32 becomes infinite, and is then refused
        return _import_linear(file) if learner.gradient_booster.get("name") == "gblinear" else _import_trees(file)


def _import_linear(file: _File) -> ImportedModel:
    learner, n_features = file.learner, file.learner.learner_model_param.num_feature
    params, intercepts = _read_task(file, {"booster": "gblinear"})
    assert isinstance(params, LinearParams)
    linear, n_outputs = _read(_Linear, _read(_Booster, learner.gradient_booster).model), len(intercepts)
    require("c" not in learner.feature_types, "its linear model has a categorical feature")
    require(len(linear.weights) == (n_features + 1) * n_outputs, "it has too few or many weights")
    weights = np.array(linear.weights, np.float32).astype(np.float64)
    arrays: Arrays = {
        "n_rounds": np.array([linear.boosted_rounds], np.int64),
        "category_counts": np.zeros(n_features, np.int32),
        "intercepts": intercepts[:1].repeat(n_outputs),  # XGBoost starts every class from the first one's score
        "biases": weights[-n_outputs:],
        "weights": weights[:-n_outputs],
        "means": np.zeros(n_features),
        "deviations": np.zeros(n_features),
    }
    model = read_linear(params, n_features, arrays)
    return ImportedModel(model, learner.feature_names or None, [False] * n_features, [None] * n_features)


def _import_trees(file: _File) -> ImportedModel:
    learner, n_features = file.learner, file.learner.learner_model_param.num_feature
    trees = _read_trees(learner.gradient_booster)
    settings = {"num_parallel_tree": trees.gbtree_model_param.num_parallel_tree}
    params, intercepts = _read_task(file, settings)
    assert isinstance(params, TreeParams)
    multipliers = [1.0] * len(trees.trees) if trees.weight_drop is None else trees.weight_drop
    forest = read_forest(trees.trees, trees.tree_info, multipliers)
    model = checked_model(params, n_features, intercepts, forest, _read_round_starts(trees, len(intercepts)))

    names, kinds, encodings = learner.feature_names, learner.feature_types, trees.cats.enc
    require(len(encodings) in (0, n_features), "it describes too few or many features")
    categorical = np.zeros(model.n_features, np.bool_)
    categorical[: len(kinds)] = [kind == "c" for kind in kinds]
    categorical[forest.features[np.diff(forest.category_starts) > 0]] = True
    categories: list[list[str | int] | None] = [None] * model.n_features
    for feature in np.flatnonzero(categorical[: len(encodings)]):
        categories[feature] = _read_names(encodings[feature], WHOLE_NAMES in learner.attributes) or None
    return ImportedModel(_up_to_best_round(model, learner.attributes), names or None, categorical.tolist(), categories)


def _parse(data: bytes) -> Any:
    remedy = 'Save it with `save_model("model.json")`.'
    if data[:2] in (b"{L", b"{i", b"{U", b"{I", b"{l"):
        raise ModelFileError(f"The file is in XGBoost's binary UBJSON format, which is not supported. {remedy}")
    try:
        document = from_json(data, allow_inf_nan=True)
    except ValueError as error:
        raise ModelFileError(f"The file is not an XGBoost JSON model: {error}. {remedy}") from None
    if not isinstance(document, dict) or "learner" not in document:
        raise ModelFileError(f"The file is JSON, but not an XGBoost model; a dump of its trees is not enough. {remedy}")
    return document


def _read(part: type[Part], document: Any) -> Part:
    try:
        return part.model_validate(document)
    except ValidationError as failure:
        error = failure.errors(include_input=False)[0]
        raise damaged(f"`{'.'.join(map(str, error['loc'])) or 'model'}` cannot be read ({error['msg']})") from None


def _read_trees(booster: dict[str, Any]) -> _Trees:
    name = booster.get("name")
    if name == "dart":
        require(booster.get("weight_drop") is not None, "its dart trees have no weights")
        model = _read(_Booster, booster.get("gbtree")).model | {"weight_drop": booster["weight_drop"]}
    elif name == "gbtree":
        model = _read(_Booster, booster).model
    else:
        raise ModelFileError(f"XGBoost's booster {name!r:.50} is not supported. Use `gbtree`, `dart` or `gblinear`.")
    if any(tree.tree_param.size_leaf_vector > 1 for tree in _read(_LeafKinds, model).trees):
        raise ModelFileError('Vector leaves are not supported. Train with `multi_strategy` "one_output_per_tree".')
    trees = _read(_Trees, model)
    require(trees.gbtree_model_param.num_trees == len(trees.trees), "the number of trees is not the same throughout")
    return trees


def _read_task(file: _File, of_booster: dict[str, Any]) -> tuple[CommonParams, Float32s]:
    """The parameters, and an intercept for each output."""
    shape = file.learner.learner_model_param
    params, n_outputs = usable_params(_read_objective(file.learner) | of_booster)
    if shape.num_target > 1 and params.objective != "reg:quantileerror":
        raise ModelFileError("Multi-target XGBoost models are not supported. Train a model for each target.")
    require(max(shape.num_class, shape.num_target) == n_outputs, "its number of outputs does not suit its objective")
    return params, _read_intercepts(shape.base_score, params.objective, n_outputs, file.version)


def _read_objective(learner: _Learner) -> dict[str, Any]:
    name = learner.objective.get("name")
    require(isinstance(name, str), "its objective has no name")
    block, settings = OBJECTIVE_SETTINGS.get(str(name), ("", ()))
    given = learner.objective.get(block, {})
    require(isinstance(given, dict), f"`{block}` cannot be read")
    params = {key: given[key] for key in settings if given.get(key, UNSET_PAIR_COUNT) != UNSET_PAIR_COUNT}
    return params | {"objective": name}


def _read_intercepts(text: str, objective: str, n_outputs: int, version: tuple[int, int, int]) -> Float32s:
    try:
        scores = np.array([float(score) for score in text.strip("[]").split(",")], np.float32)
    except ValueError:
        raise damaged("`base_score` is not a number") from None
    require(len(scores) in (1, n_outputs), "`base_score` does not have a value for each output")
    if version >= (3, 2) and objective.endswith(":logistic") and 0 <= scores[0] <= 1:
        scores = scores.clip(1e-6, 1 - 1e-6)
    return np.resize(margins_from_base_scores(objective, scores), n_outputs)


def _read_round_starts(trees: _Trees, n_outputs: int) -> Int64s:
    if trees.iteration_indptr is not None:
        return np.array(trees.iteration_indptr, np.int64)
    return np.arange(0, len(trees.trees) + 1, n_outputs * trees.gbtree_model_param.num_parallel_tree)


def _read_names(encoding: _Names, are_whole: bool) -> list[str | int]:
    names: list[str | int] = list(encoding.values)
    if encoding.offsets is not None:
        offsets = encoding.offsets or [0]
        require(offsets == sorted(offsets) and (offsets[0], offsets[-1]) == (0, len(names)), "category names overlap")
        require(all(-128 <= byte < 256 for byte in encoding.values), "a category name is not text")
        text = bytes(byte % 256 for byte in encoding.values)
        if not (are_whole or text.isascii()):
            raise ModelFileError(
                "The model has category names that are not ASCII, which XGBoost saves cut short and run together. "
                "Train on ASCII names or integers, or delete `cats` from the file and send codes to predict."
            )
        try:
            names = [text[start:stop].decode() for start, stop in pairwise(offsets)]
        except UnicodeDecodeError:
            raise damaged("a category name is not UTF-8") from None
    if len(names) > MAX_CATEGORIES:
        raise ModelFileError(f"A feature has {len(names):,} categories, and at most {MAX_CATEGORIES:,} are supported.")
    require(len(set(names)) == len(names), "two categories of a feature have one name")
    return names


def _up_to_best_round(model: TreeModel, attributes: dict[str, Any]) -> TreeModel:
    """XGBoost's scikit-learn estimators predict with the best round of early stopping, and its Booster with all."""
    if "scikit_learn" not in attributes or "best_iteration" not in attributes:
        return model
    best = _read(_BestRound, attributes).best_iteration
    return model.first_rounds(best + 1) if 0 <= best < model.n_rounds else model
