"""A random problem for each objective, and XGBoost's answers to it."""

import json
from typing import NamedTuple

import numpy as np
import xgboost

from engine.data.matrix import Targets
from engine.objectives.registry import make_metrics, make_objective
from engine.params import CommonParams
from engine.threads import SOLO

NEEDS = {
    "multi:softprob": {"num_class": 4},
    "multi:softmax": {"num_class": 4},
    "reg:quantileerror": {"quantile_alpha": [0.25, 0.8]},
}


def draw_labels(rng, name, n_rows):
    if name.startswith("binary") or name == "rank:map":
        return rng.random(n_rows) < 0.3
    if name.startswith(("multi", "rank")):
        return rng.choice(4, n_rows, p=[0.5, 0.3, 0.15, 0.05])
    return {
        "reg:logistic": rng.random(n_rows),
        "count:poisson": rng.poisson(2, n_rows),
        "reg:tweedie": rng.poisson(1, n_rows) * rng.random(n_rows),
        "survival:cox": (1 + rng.permutation(n_rows)) * rng.choice([1, 1, -1], n_rows),
    }.get(name, rng.gamma(2, size=n_rows))


def objective_for(name, **settings):
    return make_objective(CommonParams(objective=name, **NEEDS.get(name, {}) | settings))


def metric_for(metric, name, **settings):
    return make_metrics(CommonParams(objective=name, eval_metric=metric, **NEEDS.get(name, {}) | settings))[0]


def targets_of(labels, weights=None, group_starts=None):
    return Targets(
        np.array(labels, np.float32),
        None if weights is None else np.array(weights, np.float32),
        None if group_starts is None else np.array(group_starts),
    )


def gradients(objective, margins, targets, round_number=0, team=SOLO):
    margins = np.array(margins, np.float32, ndmin=2)
    out = np.full((*margins.shape, 2), np.nan, np.float32)
    objective.fill_gradients(margins, targets, out, round_number, team)
    return out


class Problem(NamedTuple):
    margins: np.ndarray
    targets: Targets


def random_problem(rng, name, n_rows=500, weighted=False):
    weights, starts = rng.uniform(0.2, 3, n_rows), None
    if name.startswith("rank"):
        starts = np.unique([0, 1, 3, *rng.integers(0, n_rows, n_rows // 40), n_rows])
        weights = np.repeat(weights[: len(starts) - 1], np.diff(starts))
    margins = rng.normal(size=(objective_for(name).n_outputs, n_rows)).astype(np.float32)
    if name == "reg:squaredlogerror":
        margins = np.abs(margins)
    return Problem(margins, targets_of(draw_labels(rng, name, n_rows), weights if weighted else None, starts))


def xgboost_matrix(targets, margins=None, features=None):
    features = np.zeros((len(targets.labels), 1)) if features is None else features
    weights, starts = targets.weights, targets.group_starts
    return xgboost.DMatrix(
        features,
        targets.labels,
        weight=weights if weights is None or starts is None else weights[starts[:-1]],
        group=None if starts is None else np.diff(starts),
        base_margin=None if margins is None else margins.T,
        nthread=1,
    )


def xgboost_round(name, matrix, **settings):
    return xgboost.train({"objective": name, "nthread": 1, **NEEDS.get(name, {}), **settings}, matrix, 1)


def xgboost_base_score(booster):
    return json.loads(json.loads(booster.save_config())["learner"]["learner_model_param"]["base_score"])
