"""Against the real XGBoost: the same predictions, to 1e-4 of their range, except where we differ on purpose."""

from dataclasses import replace

import numpy as np
import pytest

from engine.data.matrix import Examples, Targets
from tests.engine.tree.problems import KINDS, fit, fit_xgboost, make_examples, xgboost_margins

OBJECTIVES = {
    "reg:squarederror": {},
    "reg:squaredlogerror": {"base_score": 1.0},
    "reg:pseudohubererror": {"base_score": 0.0, "huber_slope": 2.0},
    "reg:absoluteerror": {},
    "reg:quantileerror": {"quantile_alpha": [0.25, 0.75]},
    "reg:logistic": {},
    "binary:logistic": {},
    "binary:logitraw": {"base_score": 0.25},
    "binary:hinge": {"base_score": 0.25},
    "count:poisson": {},
    "reg:gamma": {},
    "reg:tweedie": {"tweedie_variance_power": 1.3},
    "multi:softprob": {"num_class": 3},
    "multi:softmax": {"num_class": 3},
    "survival:cox": {"base_score": 1.0},
    "rank:ndcg": {"min_child_weight": 0.3},
    "rank:pairwise": {},
    "rank:map": {"min_child_weight": 0.3},
}
SETTINGS = [
    {"eta": 0.1, "lambda": 5.0, "alpha": 0.7},
    {"gamma": 2.0, "min_child_weight": 12.0},
    {"max_delta_step": 0.3},
    {"max_depth": 2},
    {"max_depth": 0, "min_child_weight": 15.0},
    {"grow_policy": "lossguide", "max_leaves": 23, "max_depth": 0},
    {"grow_policy": "lossguide", "max_leaves": 11, "max_depth": 4},
    {"max_bin": 1000},
    {"num_parallel_tree": 3},
    {"scale_pos_weight": 3.0},
    {"base_score": 0.8},
    {"monotone_constraints": "(0,0,0,0,1,-1,0,1)"},
    {"interaction_constraints": "[[0, 4], [3, 4, 5], [1, 2]]"},
]


def assert_matches(examples, rounds=20, **params):
    expected = xgboost_margins(fit_xgboost(examples, rounds, **params), examples)
    margins = fit(examples, rounds, **params).margins(examples.features, examples.base_margins)
    assert np.ptp(expected) > 0.05
    np.testing.assert_allclose(margins, expected, rtol=0, atol=1e-4 * np.ptp(expected))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("objective", OBJECTIVES)
def test_objectives(objective, kind):
    # Unweighted counts would make many small categories tie exactly, and rounding would pick among them.
    examples = make_examples(kind, objective=objective, weighted=objective == "count:poisson")
    assert_matches(examples, objective=objective, max_depth=4, **OBJECTIVES[objective])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("objective", ["reg:squarederror", "binary:logistic"])
@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_parameters(settings, objective, kind):
    assert_matches(make_examples(kind, objective=objective, weighted=True), objective=objective, **settings)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("objective", ["reg:squarederror", "binary:logistic", "multi:softprob"])
def test_enough_rows_for_packed_gradients(objective, kind):
    examples = make_examples(kind, 12_000, objective)
    if kind == "categorical":  # among 700 weights, two are soon closer than 19 bits can tell
        examples = replace(examples, category_counts=examples.category_counts * [1, 1, 0, 0, 0, 0, 0, 0])
        examples.features[:, 3] %= 200
    assert_matches(examples, objective=objective, **OBJECTIVES[objective])


@pytest.mark.parametrize("kind", ["dense", "missing", "sparse"])
def test_leaves_are_limited_level_by_level(kind):
    assert_matches(make_examples(kind), max_leaves=21)


@pytest.mark.parametrize("settings", [{"max_cat_to_onehot": 1}, {"max_cat_to_onehot": 100}, {"max_cat_threshold": 5}])
def test_category_settings(settings):
    assert_matches(make_examples("categorical"), **settings)


def test_base_margins(rng):
    assert_matches(replace(make_examples(), base_margins=rng.standard_normal(1500).astype(np.float32)))


@pytest.mark.parametrize("kind", KINDS)
def test_new_rows_go_the_same_way(kind):
    examples, new = make_examples(kind, 5000), make_examples(kind, seed=1)
    expected = xgboost_margins(fit_xgboost(examples, min_child_weight=20), new)
    margins = fit(examples, min_child_weight=20).margins(new.features)
    np.testing.assert_allclose(margins, expected, rtol=0, atol=1e-4 * np.ptp(expected))


@pytest.mark.parametrize("settings", [{}, {"max_bin": 16}, {"subsample": 0.6}, {"colsample_bynode": 0.5}], ids=str)
def test_loss_is_as_low_where_trees_cannot_be_equal(settings, rng):
    def problem(n_rows):
        features = rng.lognormal(size=(n_rows, 6)).astype(np.float32)
        labels = np.log(features[:, 0]) * np.sin(features[:, 1]) + np.log(features[:, 2]) + rng.standard_normal(n_rows)
        return Examples(features, Targets(labels.astype(np.float32)))

    examples, new = problem(20_000), problem(20_000)
    settings = settings | {"eta": 0.1, "max_depth": 4}
    ours = np.std(fit(examples, 100, **settings).margins(new.features) - new.targets.labels)
    theirs = np.std(xgboost_margins(fit_xgboost(examples, 100, **settings), new) - new.targets.labels)
    assert ours < 1.01 * theirs
