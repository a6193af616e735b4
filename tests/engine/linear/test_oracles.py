"""Against XGBoost round by round, and against scikit-learn at the optimum."""

import numpy as np
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import ElasticNet, GammaRegressor, LogisticRegression, PoissonRegressor

from tests.engine.linear.problems import as_sparse, examples_of, fit, labels_for, random_features

POINTWISE = [
    "reg:squarederror",
    "reg:squaredlogerror",
    "reg:pseudohubererror",
    "reg:logistic",
    "reg:gamma",
    "reg:tweedie",
    "count:poisson",
    "binary:logistic",
    "binary:logitraw",
    "multi:softprob",
]
UPDATERS = ["shotgun", "coord_descent"]


def assert_same_rounds(examples, matrix, rounds=8, **params):
    params = {"base_score": 0.5} | params
    booster = model = None
    for _ in range(rounds):
        booster = xgboost.train(params | {"booster": "gblinear", "nthread": 1}, matrix, 1, xgb_model=booster)
        model = fit(examples, 1, base_model=model, center=False, **params)
        expected = np.atleast_2d(booster.predict(matrix, output_margin=True).T)
        assert_allclose(model.margins(examples.features, examples.base_margins), expected, atol=2e-5)  # float32 sums


@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray, as_sparse])
@pytest.mark.parametrize("updater", UPDATERS)
@pytest.mark.parametrize("objective", POINTWISE)
def test_rounds_match_xgboost(rng, objective, updater, layout):
    features = random_features(rng)
    labels, weights = labels_for(objective, features, rng), rng.uniform(0.5, 2, len(features))
    extra = {"multi:softprob": {"num_class": 3}, "reg:squaredlogerror": {"base_score": 3}}.get(objective, {})
    examples, matrix = examples_of(layout(features), labels, weights), xgboost.DMatrix(features, labels, weight=weights)
    assert_same_rounds(examples, matrix, objective=objective, updater=updater, reg_lambda=0.01, **extra)


@pytest.mark.parametrize("objective", ["survival:cox", "rank:ndcg", "rank:pairwise", "rank:map"])
def test_rounds_match_xgboost_where_rows_depend_on_each_other(rng, objective):
    features = random_features(rng, 400)
    labels, starts = labels_for(objective, features, rng), np.arange(0, 401, 10)
    examples = examples_of(features, labels, group_starts=starts if "rank" in objective else None)
    matrix = xgboost.DMatrix(features, labels, group=np.diff(starts) if "rank" in objective else None)
    assert_same_rounds(examples, matrix, rounds=3, objective=objective)


@pytest.mark.parametrize("selector", ["greedy", "thrifty"])
def test_ranked_selectors_match_xgboost(rng, selector):
    features = random_features(rng) * np.float32([1, 3, 0.5, 1, 2, 1])
    labels = labels_for("reg:squarederror", features, rng)
    examples, matrix = examples_of(features, labels), xgboost.DMatrix(features, labels)
    assert_same_rounds(examples, matrix, 4, updater="coord_descent", feature_selector=selector, top_k=3)


def test_base_margins_and_class_weight_match_xgboost(rng):
    features = random_features(rng)
    labels, offsets = labels_for("binary:logistic", features, rng), rng.normal(size=len(features))
    examples = examples_of(features, labels, base_margins=offsets)
    matrix = xgboost.DMatrix(features, labels, base_margin=offsets)
    assert_same_rounds(examples, matrix, objective="binary:logistic", scale_pos_weight=3, reg_lambda=0.1, eta=0.3)


def test_tolerance_stops_where_xgboost_does(rng):
    features = random_features(rng)
    labels, params = labels_for("reg:squarederror", features, rng), {"base_score": 0.5, "tolerance": 0.01}
    matrix, examples = xgboost.DMatrix(features, labels), examples_of(features, labels)
    booster = xgboost.train(params | {"booster": "gblinear", "nthread": 1}, matrix, 50)
    model = fit(examples, 50, center=False, **params)
    assert model.n_rounds == 50
    assert_allclose(model.margins(features)[0], booster.predict(matrix), atol=2e-5)
    assert np.abs(model.weights - fit(examples, 50).weights).max() > 1e-3


@pytest.mark.parametrize("layout", [np.asarray, as_sparse])
@pytest.mark.parametrize(
    "params",
    [
        {"feature_selector": "cyclic"},
        {"feature_selector": "shuffle"},
        {"center": False},
        *(
            {"updater": "coord_descent", "feature_selector": selector}
            for selector in ["cyclic", "shuffle", "random", "greedy", "thrifty"]
        ),
    ],
    ids=str,
)
def test_the_optimum_is_the_elastic_net_with_exact_zeros(rng, params, layout):
    features = random_features(rng) * np.float32([1, 30, 1, 1, 0.1, 0.3])
    labels, weights = labels_for("reg:squarederror", features, rng), rng.uniform(0, 2, len(features))
    model = fit(examples_of(layout(features), labels, weights), 80, alpha=0.05, reg_lambda=0.15, **params)
    oracle = ElasticNet(alpha=0.2, l1_ratio=0.25, tol=1e-12).fit(np.nan_to_num(features).astype(float), labels, weights)
    assert_allclose(model.weights[:, 0], oracle.coef_, atol=1e-5)
    assert_allclose(model.biases + model.intercepts, oracle.intercept_, atol=1e-5)
    assert_array_equal(model.weights[:, 0] == 0, oracle.coef_ == 0)
    assert 0 < np.count_nonzero(model.weights) < 6


@pytest.mark.parametrize("updater", UPDATERS)
@pytest.mark.parametrize(
    ("objective", "oracle"),
    [
        ("binary:logistic", LogisticRegression(C=1 / (0.02 * 403), solver="newton-cholesky", tol=1e-12)),
        ("multi:softprob", LogisticRegression(C=1 / (0.02 * 403), solver="newton-cholesky", tol=1e-12)),
        ("count:poisson", PoissonRegressor(alpha=0.02, solver="newton-cholesky", tol=1e-12)),
        ("reg:gamma", GammaRegressor(alpha=0.02, solver="newton-cholesky", tol=1e-12)),
    ],
)
def test_the_optimum_is_the_generalised_linear_model(rng, objective, oracle, updater):
    features = random_features(rng)
    labels = labels_for(objective, features, rng)
    features[:, 0] += 2000
    classes = {"num_class": 3} if "multi" in objective else {}
    model = fit(examples_of(features, labels), 300, objective=objective, updater=updater, reg_lambda=0.02, **classes)
    centred = np.nan_to_num(features).astype(float) - [2000, 0, 0, 0, 0, 0]
    assert_allclose(model.weights.T, np.atleast_2d(oracle.fit(centred, labels).coef_), atol=1e-5)
