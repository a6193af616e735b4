"""Laws that hold for every objective, and agreement with XGBoost."""

import gc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from engine.data.matrix import Targets
from engine.errors import LabelError
from engine.objectives.quantiles import leaf_quantiles
from engine.objectives.registry import OBJECTIVES
from engine.threads import SOLO, Team
from tests.engine.objectives.cases import (
    gradients,
    objective_for,
    random_problem,
    targets_of,
    xgboost_base_score,
    xgboost_matrix,
    xgboost_round,
)

NAMES = [name for name in OBJECTIVES if name != "reg:linear"]
ROW_BY_ROW = [name for name in NAMES if not name.startswith(("rank", "survival"))]

LOSSES = {
    "reg:squarederror": lambda m, y: (m - y) ** 2 / 2,
    "reg:squaredlogerror": lambda m, y: (np.log1p(m) - np.log1p(y)) ** 2 / 2,
    "reg:pseudohubererror": lambda m, y: np.sqrt(1 + (m - y) ** 2),
    "reg:logistic": lambda m, y: np.logaddexp(0, m) - y * m,
    "count:poisson": lambda m, y: np.exp(m) - y * m,
    "reg:gamma": lambda m, y: m + y * np.exp(-m),
    "reg:tweedie": lambda m, y: 2 * (y * np.exp(-m / 2) + np.exp(m / 2)),
}


@pytest.mark.parametrize("name", LOSSES)
def test_derivatives_match_finite_differences(rng, name):
    margins, targets = random_problem(rng, name, weighted=True)
    step = 1e-4
    below, at, above = (
        LOSSES[name](margins.astype(float) + k * step, targets.labels.astype(float)) for k in (-1, 0, 1)
    )
    ours = gradients(objective_for(name, max_delta_step=0), margins, targets) / targets.weights[:, None]
    assert_allclose(ours[..., 0], (above - below) / (2 * step), rtol=1e-5, atol=2e-6)
    assert_allclose(ours[..., 1], np.maximum((above - 2 * at + below) / step**2, 0), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *((name, {}) for name in NAMES),
        ("binary:logistic", {"scale_pos_weight": 3}),
        ("reg:pseudohubererror", {"huber_slope": 0.3}),
        ("reg:tweedie", {"tweedie_variance_power": 1.2}),
        ("count:poisson", {"max_delta_step": 2}),
        ("rank:ndcg", {"lambdarank_num_pair_per_sample": 3}),
        ("rank:ndcg", {"ndcg_exp_gain": False}),
        ("rank:ndcg", {"lambdarank_normalization": False}),
        ("rank:map", {"lambdarank_score_normalization": False}),
    ],
    ids=str,
)
def test_first_leaves_match_xgboost(rng, name, settings, weighted):
    margins, targets = random_problem(rng, name, weighted=weighted and name != "survival:cox")  # see test_cox.py
    matrix = xgboost_matrix(targets, margins, rng.normal(size=(margins.shape[1], 3)))
    booster = xgboost_round(name, matrix, eta=1, max_depth=4, min_child_weight=0.01, **settings)
    steps = booster.predict(matrix, output_margin=True, strict_shape=True).T - margins
    leaves = booster.predict(matrix, pred_leaf=True).reshape(len(targets.labels), -1).T.astype(np.int32)

    objective = objective_for(name, **settings)
    pairs = gradients(objective, margins, targets)
    for output, leaf in enumerate(leaves):
        values = -np.bincount(leaf, pairs[output, :, 0]) / (np.bincount(leaf, pairs[output, :, 1]) + 1)
        if objective.leaf_quantiles:
            residuals, quantile = targets.labels - margins[output], objective.leaf_quantiles[output]
            values = leaf_quantiles(residuals, targets.weights, leaf, len(values), quantile, SOLO)
        if name == "count:poisson":
            limit = settings.get("max_delta_step", 0.7)
            values = values.clip(-limit, limit)
        assert len(set(leaf)) > 2
        assert_allclose(values[leaf], steps[output], rtol=1e-5, atol=3e-6)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *((name, {}) for name in NAMES if name not in ("reg:pseudohubererror", "binary:logitraw", "binary:hinge")),
        ("binary:logistic", {"scale_pos_weight": 3}),
    ],
    ids=str,
)
def test_intercepts_match_xgboost(rng, name, settings, weighted):
    _, targets = random_problem(rng, name, weighted=weighted and name != "survival:cox")
    objective = objective_for(name, **settings)
    theirs = xgboost_base_score(xgboost_round(name, xgboost_matrix(targets), **settings))
    assert_allclose(objective.intercepts(targets, None), [objective.link(score) for score in theirs], atol=2e-6)


@pytest.mark.parametrize("name", NAMES)
def test_base_score_and_transform_match_xgboost(rng, name):
    margins, targets = random_problem(rng, name)
    objective, matrix = objective_for(name), xgboost_matrix(targets)
    booster = xgboost_round(name.replace("softmax", "softprob"), matrix, eta=0, base_score=0.3)
    starting_margins = booster.predict(matrix, output_margin=True, strict_shape=True)[0]
    assert_allclose(objective.intercepts(targets, 0.3), starting_margins, rtol=1e-6)
    outputs = booster.predict(xgboost_matrix(targets, margins), strict_shape=True).T
    if name == "reg:quantileerror":
        outputs = np.sort(outputs, axis=0)
    assert_allclose(objective.transform(margins), outputs, rtol=1e-6)


def test_quantiles_never_cross_in_whatever_order_they_are_listed():
    margins = np.float32([[2, 1, 7], [3, 2, 7], [1, 3, 9]])
    outputs = objective_for("reg:quantileerror", quantile_alpha=[0.5, 0.9, 0.1]).transform(margins)
    assert outputs.tolist() == [[2, 2, 7], [3, 3, 9], [1, 1, 7]]
    assert margins[2].tolist() == [1, 3, 9]


@pytest.mark.parametrize(
    ("name", "settings", "labels", "expected"),
    [
        ("reg:pseudohubererror", {}, [999, 1000, 1004], 1000),
        ("binary:logitraw", {}, [0, 0, 0, 1], np.log(1 / 3)),
        ("binary:hinge", {}, [0, 0, 0, 1], -0.5),
        ("reg:squaredlogerror", {}, [-0.9, -0.8], -0.9),
        ("reg:gamma", {"scale_pos_weight": 2}, [1e-4, 3e-4], np.log(2e-4)),
        ("count:poisson", {}, [0, 0], np.log(1e-16)),
        ("binary:logistic", {}, [1, 1], np.log(999_999)),
    ],
)
def test_intercepts_are_sound_where_the_plain_estimate_is_not(name, settings, labels, expected):
    assert objective_for(name, **settings).intercepts(targets_of(labels), None)[0] == pytest.approx(expected)


def test_softmax_survives_very_negative_margins():
    pairs = gradients(objective_for("multi:softprob", num_class=2), [[-500], [-500]], targets_of([1]))
    assert pairs[:, 0].tolist() == [[0.5, 0.5], [-0.5, 0.5]]


@pytest.mark.parametrize("name", NAMES)
def test_only_classifiers_with_a_likelihood_give_probabilities(rng, name):
    margins, _ = random_problem(rng, name)
    probabilities = objective_for(name).probabilities(8 * margins)
    if name in ("binary:logistic", "binary:logitraw", "multi:softprob", "multi:softmax"):
        odds = np.exp(8.0 * (margins if len(margins) > 1 else np.r_[0 * margins, margins]).astype(float))
        assert_allclose(probabilities, odds / odds.sum(axis=0), rtol=1e-5)
    else:
        assert probabilities is None


@pytest.mark.parametrize("name", ROW_BY_ROW)
def test_a_row_gives_the_same_bits_alone_and_in_a_batch(rng, name):
    margins, targets = random_problem(rng, name, n_rows=300, weighted=True)
    objective = objective_for(name)
    pairs, outputs = gradients(objective, margins, targets), objective.transform(margins)
    for row in range(300):
        alone = targets_of(targets.labels[[row]], targets.weights[[row]])
        assert_array_equal(gradients(objective, margins[:, [row]], alone), pairs[:, [row]])
        assert_array_equal(objective.transform(margins[:, [row]]), outputs[:, [row]])


@pytest.mark.parametrize(
    ("name", "n_rows", "settings"),
    [
        ("binary:logistic", 1_900_001, {}),
        ("reg:quantileerror", 700_001, {}),
        ("multi:softprob", 400_001, {}),
        ("survival:cox", 160_001, {}),
        ("rank:ndcg", 50_001, {}),
        ("rank:map", 50_001, {"lambdarank_pair_method": "mean"}),
    ],
)
def test_gradients_do_not_depend_on_threads(rng, name, n_rows, settings):
    problem, objective = random_problem(rng, name, n_rows, weighted=True), objective_for(name, **settings)
    with Team(3) as team:
        shared = gradients(objective, *problem, team=team)
    assert np.array_equal(shared, gradients(objective, *problem))


@pytest.mark.parametrize(
    ("name", "label"),
    [
        ("reg:squarederror", np.nan),
        ("reg:gamma", np.inf),
        ("reg:gamma", 0),
        ("reg:squaredlogerror", -1),
        ("count:poisson", -1),
        ("binary:logistic", 2),
        ("binary:hinge", 0.5),
        ("multi:softprob", 4),
        ("multi:softprob", 1.5),
        ("rank:ndcg", 32),
        ("rank:map", 2),
    ],
)
def test_the_first_bad_label_is_named(name, label):
    with pytest.raises(LabelError, match=f"`{name}`.*row 2 has {label}"):
        objective_for(name).check(targets_of([1, label, label], group_starts=[0, 3]))


def test_rows_without_weight_are_refused():
    with pytest.raises(LabelError, match="weight"):
        objective_for("reg:squarederror").check(targets_of([1, 2], [0, 0]))


@pytest.mark.parametrize("name", ["binary:logistic", "rank:ndcg", "survival:cox"])
def test_an_objective_holds_no_rows(rng, name):
    objective = objective_for(name)
    margins, targets = random_problem(rng, name)
    expected, labels = gradients(objective, margins, targets), weakref.ref(targets.labels)
    gradients(objective, *random_problem(rng, name))
    assert_array_equal(gradients(objective, margins, Targets(**vars(targets))), expected)
    del targets
    gc.collect()
    assert labels() is None
