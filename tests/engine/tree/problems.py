"""Small seeded problems, and the same training call for us and for XGBoost."""

from dataclasses import replace

import numpy as np
import scipy.sparse
import xgboost

from engine.budget import MEGABYTE, Budget
from engine.data.matrix import Examples, RowSource, SparseMatrix, Targets
from engine.params import TreeParams
from engine.training import Schedule, train

KINDS = ["dense", "missing", "categorical", "sparse"]


def make_features(kind, n_rows, rng):
    """At most 256 distinct values a column, so that both libraries cut alike. Returns a signal to learn as well."""
    features = (rng.integers(0, [2, 7, 30, 60, 120, 200, 255, 256], (n_rows, 8)) / 4 - 3).astype(np.float32)
    unit = (features - features.mean(axis=0)) / features.std(axis=0)
    signal = unit[:, 0] * unit[:, 4] + np.sin(2 * unit[:, 3]) + 0.7 * unit[:, 5] - 0.5 * abs(unit[:, 7])
    counts = None
    if kind == "categorical":
        counts = np.array([3, 12, 90, 700, 0, 0, 0, 0], np.int32)
        for column in range(4):
            codes = rng.permutation(np.arange(n_rows) % counts[column])
            features[:, column] = codes
            signal += 0.6 * np.random.default_rng(column).standard_normal(counts[column])[codes]
    if kind != "dense":
        shares = (
            [0.5, 0.9, 0.95, 0.3, 0.85, 0, 0.9, 0.99] if kind == "sparse" else [0.2, 0, 0.1, 0.3, 0, 0.05, 0.6, 0.1]
        )
        missing = rng.random(features.shape) < shares
        features[missing] = np.nan
        signal += missing[:, 2] - 0.5 * missing[:, 0]
    return (to_sparse(features) if kind == "sparse" else features), counts, signal


def to_sparse(dense):
    present = ~np.isnan(dense)
    starts = np.concatenate([[0], present.sum(axis=1).cumsum()])
    return SparseMatrix(starts, np.nonzero(present)[1].astype(np.int32), dense[present], dense.shape[1])


def make_examples(kind="dense", n_rows=1500, objective="reg:squarederror", seed=0, weighted=False):
    rng = np.random.default_rng(seed)
    features, counts, signal = make_features(kind, n_rows, rng)
    noisy = signal + 0.5 * rng.standard_normal(n_rows)
    group_starts = np.append(np.arange(0, n_rows, 25), n_rows) if objective.startswith("rank") else None
    if objective.startswith("binary") or objective in ("reg:logistic", "rank:map"):
        labels = noisy > 0
    elif objective.startswith(("multi", "rank")):
        labels = np.digitize(noisy, [-0.7, 0.7])
    elif objective in ("count:poisson", "reg:tweedie"):
        labels = rng.poisson(np.exp(noisy / 2))
    elif objective == "survival:cox":
        labels = np.exp(-noisy / 2) * np.where(rng.random(n_rows) < 0.2, -1, 1)
    else:
        labels = np.exp(noisy / 2) if objective in ("reg:gamma", "reg:squaredlogerror") else noisy
    weights = rng.uniform(0.2, 3, n_rows).astype(np.float32) if weighted else None
    return Examples(features, Targets(labels.astype(np.float32), weights, group_starts), counts)


def fit(examples, rounds=20, base_model=None, threads=1, **params):
    schedule = Schedule(rounds)
    return train(TreeParams.model_validate(params), examples, schedule, base_model=base_model, threads=threads).model


def to_scipy(matrix):
    return scipy.sparse.csr_matrix((matrix.values, matrix.features, matrix.row_starts), matrix.shape)


def to_dmatrix(examples):
    features, targets, counts = examples.features, examples.targets, examples.category_counts
    return xgboost.DMatrix(
        to_scipy(features) if isinstance(features, SparseMatrix) else features,
        targets.labels,
        weight=targets.weights,
        base_margin=examples.base_margins,
        group=None if targets.group_starts is None else np.diff(targets.group_starts),
        feature_types=None if counts is None else ["c" if count else "q" for count in counts],
        enable_categorical=True,
        nthread=1,
    )


def fit_xgboost(examples, rounds=20, **params):
    return xgboost.train(params | {"nthread": 1}, to_dmatrix(examples), rounds)


def xgboost_margins(booster, examples):
    return np.atleast_2d(booster.predict(to_dmatrix(examples), output_margin=True).T)


def on_disk(examples, megabytes, folder=None):
    """The same examples, read a run of rows at a time, under a budget."""
    features = examples.features

    def read(start, stop):
        if not isinstance(features, SparseMatrix):
            return np.asfortranarray(features[start:stop])
        first, last = features.row_starts[[start, stop]]
        starts = features.row_starts[start : stop + 1] - first
        return SparseMatrix(starts, features.features[first:last], features.values[first:last], features.n_features)

    n_entries = len(features.values) if isinstance(features, SparseMatrix) else None
    source = RowSource(features.shape, read, n_entries)
    return replace(examples, features=source, budget=Budget(megabytes * MEGABYTE, folder))


def assert_same_trees(first, second):
    np.testing.assert_array_equal(first.intercepts, second.intercepts)
    for name, one, other in zip(first.forest._fields, first.forest, second.forest, strict=True):
        np.testing.assert_array_equal(one, other, err_msg=name)
