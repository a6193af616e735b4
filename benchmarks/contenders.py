"""One way to train for each library. Each takes XGBoost's parameters, bins the data itself, and returns a scorer."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from benchmarks.problems import Part, Problem
from engine.arrays import Float32s
from engine.data.matrix import Examples, Matrix, SparseMatrix, Targets

Scorer = Callable[[Any, int], Float32s]
"""From features and a number of rounds to margins, (n_outputs, n_rows)."""


class Watch(NamedTuple):
    on_round: Callable[[], object] = lambda: None
    validates: bool = False  # whether the test rows are scored after every round


Contender = Callable[[Problem, dict[str, Any], int, int, Watch], Scorer]

UNWATCHED = Watch()
_LIGHTGBM_OBJECTIVES = {
    "binary:logistic": "binary",
    "reg:squarederror": "l2",
    "reg:absoluteerror": "l1",
    "reg:tweedie": "tweedie",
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


def fit_boostyard(problem: Problem, params: dict[str, Any], rounds: int, threads: int, watch: Watch = UNWATCHED) -> Any:
    from engine.learners import parse_params
    from engine.training import Schedule, train

    examples, test = (
        Examples(as_matrix(part.features), targets_of(part), problem.category_counts)
        for part in (problem.train, problem.test)
    )

    def on_round(*_: object) -> None:
        watch.on_round()

    return train(
        parse_params(params),
        examples,
        Schedule(rounds),
        validation=test if watch.validates else None,
        threads=threads,
        on_round=on_round,
    ).model


def fit_xgboost(problem: Problem, params: dict[str, Any], rounds: int, threads: int, watch: Watch = UNWATCHED) -> Any:
    import xgboost

    class Ticker(xgboost.callback.TrainingCallback):
        def after_iteration(self, *_: Any, **__: Any) -> bool:
            watch.on_round()
            return False

    def matrix(part: Part, like: Any = None) -> Any:
        counts = problem.category_counts
        return xgboost.QuantileDMatrix(
            part.features,
            part.labels,
            ref=like,
            group=_group_sizes(part),
            feature_types=None if counts is None else ["c" if count else "q" for count in counts],
            enable_categorical=True,
            max_bin=params.get("max_bin", 256),
            nthread=threads,
        )

    rows = matrix(problem.train)
    evals = [(rows, "train"), (matrix(problem.test, rows), "validation")] if watch.validates else []
    params = params | {"nthread": threads}
    return xgboost.train(params, rows, rounds, evals=evals, verbose_eval=False, callbacks=[Ticker()])


def _group_sizes(part: Part) -> Any:
    return None if part.group_starts is None else np.diff(part.group_starts)


def _boostyard(problem: Problem, params: dict[str, Any], rounds: int, threads: int, watch: Watch) -> Scorer:
    model = fit_boostyard(problem, params, rounds, threads, watch)
    return lambda features, used: model.first_rounds(used).margins(as_matrix(features))


def _xgboost(problem: Problem, params: dict[str, Any], rounds: int, threads: int, watch: Watch) -> Scorer:
    predict = partial(fit_xgboost(problem, params, rounds, threads, watch).inplace_predict, predict_type="margin")
    return lambda features, used: np.atleast_2d(predict(features, iteration_range=(0, used)).T)


def _lightgbm(
    problem: Problem, params: dict[str, Any], rounds: int, threads: int, watch: Watch, quantized: bool = False
) -> Scorer:
    import lightgbm

    depth, counts, n_classes = params.get("max_depth", 6), problem.category_counts, params.get("num_class", 1)
    # For classes and ranking, XGBoost's hessians are about twice LightGBM's. This makes the steps equal.
    step_scale = n_classes / (n_classes - 1) / 2 if n_classes > 1 else 0.5 if "rank" in params["objective"] else 1
    settings = {
        "objective": _LIGHTGBM_OBJECTIVES[params["objective"]],
        "num_class": n_classes,
        "learning_rate": params["eta"] * step_scale,
        "max_depth": depth or -1,
        "num_leaves": params.get("max_leaves") or 2**depth,
        "lambda_l2": 1,
        "min_sum_hessian_in_leaf": 1,
        "use_quantized_grad": quantized,
        "metric": params["eval_metric"] if watch.validates else "none",
        "num_threads": threads,
        "verbose": -1,
    }
    categorical = [] if counts is None else np.flatnonzero(counts).tolist()
    part = problem.train
    rows = lightgbm.Dataset(part.features, part.labels, group=_group_sizes(part), categorical_feature=categorical)
    valid_sets = [rows, rows.create_valid(problem.test.features, problem.test.labels)] if watch.validates else None
    booster = lightgbm.train(settings, rows, rounds, valid_sets=valid_sets, callbacks=[lambda _: watch.on_round()])
    predict = partial(booster.predict, raw_score=True)
    return lambda features, used: np.atleast_2d(np.asarray(predict(features, num_iteration=used), np.float32).T)


CONTENDERS: dict[str, Contender] = {
    "boostyard": _boostyard,
    "XGBoost": _xgboost,
    "LightGBM": _lightgbm,
    "LightGBM quantized": partial(_lightgbm, quantized=True),
}
