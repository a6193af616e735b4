"""One way to train for each library. Each takes XGBoost's parameters, bins the data itself, and returns a scorer."""

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.problems import Part, Problem
from engine.arrays import Float32s
from engine.data.matrix import Examples, Matrix, SparseMatrix, Targets

Scorer = Callable[[Any], Float32s]
"""From features to margins, (n_outputs, n_rows)."""
Contender = Callable[[Problem, dict[str, Any], int, int], Scorer]

_LIGHTGBM_OBJECTIVES = {
    "binary:logistic": "binary",
    "reg:squarederror": "l2",
    "count:poisson": "poisson",
    "multi:softprob": "multiclass",
    "rank:ndcg": "lambdarank",
}


def as_matrix(features: Any) -> Matrix:
    if isinstance(features, np.ndarray):
        return features
    return SparseMatrix(features.indptr.astype("i8"), features.indices.astype("i4"), features.data, features.shape[1])


def targets_of(part: Part) -> Targets:
    return Targets(part.labels, group_starts=part.group_starts)


def fit_boostyard(problem: Problem, params: dict[str, Any], rounds: int, threads: int) -> Any:
    from engine.learners import parse_params
    from engine.training import Schedule, train

    examples = Examples(as_matrix(problem.train.features), targets_of(problem.train), problem.category_counts)
    return train(parse_params(params), examples, Schedule(rounds), threads=threads).model


def fit_xgboost(problem: Problem, params: dict[str, Any], rounds: int, threads: int) -> Any:
    import xgboost

    counts = problem.category_counts
    kinds = None if counts is None else ["c" if count else "q" for count in counts]
    matrix = xgboost.QuantileDMatrix(
        problem.train.features,
        problem.train.labels,
        group=_group_sizes(problem.train),
        feature_types=kinds,
        enable_categorical=True,
        max_bin=params.get("max_bin", 256),
        nthread=threads,
    )
    return xgboost.train(params | {"nthread": threads}, matrix, rounds)


def _group_sizes(part: Part) -> Any:
    return None if part.group_starts is None else np.diff(part.group_starts)


def _boostyard(problem: Problem, params: dict[str, Any], rounds: int, threads: int) -> Scorer:
    model = fit_boostyard(problem, params, rounds, threads)
    return lambda features: model.margins(as_matrix(features))


def _xgboost(problem: Problem, params: dict[str, Any], rounds: int, threads: int) -> Scorer:
    booster = fit_xgboost(problem, params, rounds, threads)
    return lambda features: np.atleast_2d(booster.inplace_predict(features, predict_type="margin").T)


def _lightgbm(problem: Problem, params: dict[str, Any], rounds: int, threads: int) -> Scorer:
    import lightgbm

    depth, counts = params.get("max_depth", 6), problem.category_counts
    settings = {
        "objective": _LIGHTGBM_OBJECTIVES[params["objective"]],
        "num_class": params.get("num_class", 1),
        "learning_rate": params["eta"],
        "max_depth": depth or -1,
        "num_leaves": params.get("max_leaves") or 2**depth,
        "lambda_l2": 1,
        "min_sum_hessian_in_leaf": 1,
        "num_threads": threads,
        "verbose": -1,
    }
    categorical = [] if counts is None else np.flatnonzero(counts).tolist()
    part = problem.train
    rows = lightgbm.Dataset(part.features, part.labels, group=_group_sizes(part), categorical_feature=categorical)
    booster = lightgbm.train(settings, rows, rounds)
    return lambda features: np.atleast_2d(np.asarray(booster.predict(features, raw_score=True), np.float32).T)


CONTENDERS: dict[str, Contender] = {"boostyard": _boostyard, "XGBoost": _xgboost, "LightGBM": _lightgbm}
