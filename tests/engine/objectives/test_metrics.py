import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from engine.errors import LabelError
from engine.threads import SOLO, Team
from tests.engine.objectives.cases import metric_for, random_problem, targets_of, xgboost_matrix, xgboost_round

SUITED = {
    "reg:squarederror": ["rmse", "mae", "mape", "mphe"],
    "reg:squaredlogerror": ["rmsle"],
    "reg:quantileerror": ["quantile"],
    "reg:logistic": ["rmse", "logloss", "error", "auc"],
    "binary:logistic": ["logloss", "error", "error@0.7", "auc", "aucpr", "rmse", "map@50", "pre@20"],
    "binary:hinge": ["error"],
    "count:poisson": ["poisson-nloglik", "rmse"],
    "reg:gamma": ["gamma-deviance", "gamma-nloglik"],
    "reg:tweedie": ["tweedie-nloglik@1.5", "tweedie-nloglik@1.2"],
    "multi:softprob": ["mlogloss", "merror", "auc", "aucpr"],
    "survival:cox": ["cox-nloglik"],
    "rank:ndcg": ["ndcg@5", "ndcg@5-"],
    "rank:map": ["map@5", "map@5-", "pre@5"],
}
PAIRS = [(name, metric) for name, metrics in SUITED.items() for metric in metrics]


def score(metric, name, margins, targets, **settings):
    return metric_for(metric, name, **settings).score(np.array(margins, np.float32, ndmin=2), targets, SOLO)


def xgboost_score(metric, name, margins, targets):
    matrix = xgboost_matrix(targets, margins)
    return float(xgboost_round(name, matrix, eta=0, eval_metric=metric).eval(matrix).rpartition(":")[2])


@pytest.mark.parametrize("metric", ["ndcg", "ndcg-", "map", "map-", "pre"])
def test_no_cutoff_means_the_whole_group_where_xgboost_stops_at_32(rng, metric):
    problem = random_problem(rng, "rank:map", 2500)
    at_32, at_all = (f"{metric.rstrip('-')}@{cutoff}{'-' * metric.endswith('-')}" for cutoff in (32, 2500))
    assert score(metric, "rank:map", *problem) == pytest.approx(xgboost_score(at_all, "rank:map", *problem))
    assert score(at_32, "rank:map", *problem) == pytest.approx(xgboost_score(metric, "rank:map", *problem))


def test_auc_orders_by_margin_where_outputs_tie():
    for name in ("binary:logistic", "binary:hinge"):
        assert score("auc", name, [30, 40], targets_of([0, 1])) == 1


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("name", "metric"), PAIRS)
def test_metric_matches_xgboost(rng, name, metric, weighted):
    # Under weights XGBoost miscounts groups with nothing relevant, ignores them in Cox, and wants groups for ranking.
    comparable = metric not in ("ndcg@5", "cox-nloglik", "map@50", "pre@20")
    margins, targets = random_problem(rng, name, 2500, weighted and comparable)
    margins = margins.round(2)  # for ties
    theirs = xgboost_score(metric, name, np.sort(margins, axis=0) if metric == "quantile" else margins, targets)
    assert score(metric, name, margins, targets) == pytest.approx(theirs, rel=2e-6)
    family = metric.partition("@")[0].rstrip("-")
    assert metric_for(metric, name).higher_is_better == (family in ("auc", "aucpr", "ndcg", "map", "pre"))


@pytest.mark.parametrize(
    ("name", "metric", "n_rows"),
    [
        ("binary:logistic", "logloss", 1_300_001),
        ("reg:squarederror", "rmse", 1_300_001),
        ("multi:softprob", "mlogloss", 400_001),
        ("multi:softprob", "merror", 400_001),
        ("multi:softprob", "auc", 50_001),
        ("binary:logistic", "auc", 130_001),
        ("rank:ndcg", "ndcg@10", 70_001),
        ("survival:cox", "cox-nloglik", 210_001),
    ],
)
def test_scores_do_not_depend_on_threads(rng, name, metric, n_rows):
    problem, measure = random_problem(rng, name, n_rows, weighted=True), metric_for(metric, name).score
    with Team(4) as team:
        assert measure(*problem, team) == measure(*problem, SOLO)


def test_auc_counts_ties_and_zeros_of_either_sign_as_half(rng):
    margins, labels, weights = rng.normal(size=300).round(), rng.integers(0, 2, 300), rng.integers(0, 4, 300)
    expected = roc_auc_score(labels, margins, sample_weight=weights)
    assert score("auc", "binary:logistic", margins, targets_of(labels, weights)) == pytest.approx(expected)


@pytest.mark.parametrize("metric", ["auc", "aucpr"])
@pytest.mark.parametrize("label", [0, 1])
def test_an_area_is_undefined_with_one_class(metric, label):
    assert np.isnan(score(metric, "binary:logistic", [1, 2], targets_of([label, label])))


def test_an_absent_class_does_not_spoil_the_auc():
    assert score("auc", "multi:softprob", [[2, 0], [0, 2], [0, 0]], targets_of([0, 1]), num_class=3) == 1


@pytest.mark.parametrize("metric", ["logloss", "error", "rmse"])
def test_logitraw_is_judged_by_its_probabilities(rng, metric):
    problem = random_problem(rng, "binary:logistic")
    assert score(metric, "binary:logitraw", *problem) == score(metric, "binary:logistic", *problem)


@pytest.mark.parametrize(("margin", "expected"), [(20, 20), (-20, np.exp(-20)), (100, -np.log(1e-16))])
def test_logloss_stays_exact_where_a_probability_would_round(margin, expected):
    assert score("logloss", "binary:logistic", [margin], targets_of([0])) == pytest.approx(expected, rel=1e-6)


def test_rmse_does_not_overflow():
    assert score("rmse", "reg:squarederror", [0], targets_of([1e30])) == pytest.approx(1e30)


def test_tweedie_at_power_one_is_finite():
    assert score("tweedie-nloglik@1", "reg:tweedie", [1], targets_of([2])) == pytest.approx(np.e - 2)


def test_a_group_with_nothing_relevant_counts_by_its_weight():
    targets = targets_of([0, 0, 0, 1], [3, 3, 1, 1], [0, 2, 4])
    assert score("ndcg", "rank:ndcg", [0, 0, 1, 0], targets) == pytest.approx((3 + 1 / np.log2(3)) / 4)


def test_rows_without_groups_do_not_take_the_weight_of_the_first():
    assert score("ndcg", "binary:logistic", [1, 0], targets_of([0, 1], [0, 1])) == pytest.approx(1 / np.log2(3))


@pytest.mark.parametrize(("metric", "label"), [("mape", 0), ("auc", 2), ("rmsle", -1), ("map", 2)])
def test_labels_that_a_metric_cannot_use_are_refused(metric, label):
    targets = targets_of([1, label])
    with pytest.raises(LabelError, match=f"`{metric}`.*row 2"):
        metric_for(metric, "reg:squarederror").check(targets)
    with pytest.raises(LabelError, match=f"`{metric}`.*row 2"):
        score(metric, "reg:squarederror", [0, 0], targets)
