from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from engine.budget import Budget
from engine.data.matrix import RowSource
from engine.errors import BudgetError, DivergedError, ParameterError
from engine.linear import learner, selectors
from engine.linear.kernels import Residuals
from engine.linear.learner import LinearLearner
from engine.linear.params import LinearParams
from engine.linear.shotgun import shotgun
from engine.objectives.registry import make_objective
from engine.threads import SOLO
from engine.training import Schedule, train
from tests.engine.linear.problems import as_sparse, examples_of, fit, labels_for, one_hot, random_features

LAYOUTS = pytest.mark.parametrize("layout", [np.asarray, as_sparse])


def copies_of_a_column(rng, n_rows, noise=0.0):
    column = rng.normal(1, 1, n_rows) * (rng.random(n_rows) < 0.9)
    return (column[:, None] * (1 + noise * rng.normal(size=(n_rows, 50)))).astype(np.float32), 3 * column + 1


@LAYOUTS
@pytest.mark.parametrize(("threads", "noise"), [(2, 0), (16, 0), (16, 1e-3)])
def test_fifty_identical_columns_converge(rng, threads, layout, noise):
    features, labels = copies_of_a_column(rng, 80_000, noise)
    model = fit(examples_of(layout(features), labels), 25, threads)
    assert np.std(model.margins(features)[0] - labels) < 0.01
    assert model.weights.sum() == pytest.approx(3, abs=1e-2)


def test_the_worst_race_is_survived(rng, monkeypatch):
    """Few machines can run 16 threads at once. Here each wave of 16 steps sees none of the others in it."""
    crews = []

    def in_waves(design, terms, residuals, rule, weights, team, members):
        crews.append(members)
        for wave in np.array_split(terms, -(-len(terms) // members)):
            gradients, hessians, totals = (array.copy() for array in residuals)
            for term in wave:
                own = Residuals(gradients.copy(), hessians, totals.copy())
                shotgun(design, np.array([term]), own, rule, weights, SOLO, 1)
                residuals.gradients[:] += own.gradients - gradients
                residuals.totals[:] += own.totals - totals

    monkeypatch.setitem(learner.UPDATERS, "shotgun", in_waves)
    monkeypatch.setattr("engine.linear.design.ENTRIES_PER_THREAD", 1)
    features, labels = copies_of_a_column(rng, 200)
    model = fit(examples_of(features, labels), 25, 16)
    assert_allclose(model.margins(features)[0], labels, atol=1e-3)
    assert crews[0] == 16 and crews[-1] <= 4


@LAYOUTS
@pytest.mark.parametrize(
    ("origin", "unit"), [(2000, 1), (1.7e9, 128), (20_240_100, 2), (0, 1e-30), (0, 1e30), (1e-20, 1e-24), (-2e38, 1e37)]
)
def test_a_column_is_learnt_at_any_origin_and_scale(rng, origin, unit, layout):
    steps, other = rng.integers(0, 30, 1001), rng.normal(size=1001)
    features = np.column_stack([origin + unit * steps, other]).astype(np.float32)
    labels = 2 * (features[:, 0].astype(float) - origin) / unit - other
    model = fit(examples_of(layout(features), labels), 40)
    assert_allclose(model.weights[:, 0], [2 / unit, -1], rtol=1e-5)
    assert_allclose(model.margins(layout(features))[0], labels, atol=1e-4)
    assert_allclose(model.contributions(layout(features)).sum(axis=2)[:, 0], labels, atol=1e-4)


def test_a_sparse_year_that_one_row_lacks_is_learnt(rng):
    years = np.append(rng.integers(2000, 2025, 5000), 0)[:, None]
    model = fit(examples_of(as_sparse(years), 2 * years[:, 0] - 4000, np.arange(5001) < 5000), 40)
    assert model.weights[0, 0] == pytest.approx(2, abs=1e-4)


@LAYOUTS
@pytest.mark.parametrize("objective", ["reg:squarederror", "binary:logistic"])
def test_constant_and_empty_columns_get_no_weight(rng, layout, objective):
    features = random_features(rng)
    features[:, 1:5] = [0.1, 0, np.nan, 0]
    examples = examples_of(layout(features), labels_for(objective, features, rng), counts=[0, 0, 0, 0, 1, 0])
    assert_array_equal(fit(examples, objective=objective).weights[1:5], 0)


@pytest.mark.parametrize("center", [True, False])
@pytest.mark.parametrize("updater", ["shotgun", "coord_descent"])
def test_categories_train_as_their_one_hot_columns(rng, center, updater):
    features, counts = random_features(rng), [0, 4, 0, 7, 0, 0]
    features[:, 1], features[:, 3] = rng.choice([0, 1, 3, np.nan], 403), rng.integers(0, 7, 403)
    labels, wide = labels_for("multi:softprob", features, rng), one_hot(features, counts)
    params = {"objective": "multi:softprob", "num_class": 3, "center": center, "updater": updater, "alpha": 1e-3}
    model, expected = (
        fit(examples_of(features, labels, counts=counts), 10, **params),
        fit(examples_of(wide, labels), 10, **params),
    )
    assert_allclose(model.weights, expected.weights, atol=1e-5)
    assert_allclose(model.margins(features), expected.margins(wide), atol=1e-5)


@LAYOUTS
@pytest.mark.parametrize("selector", ["cyclic", "shuffle", "random", "greedy", "thrifty"])
def test_coord_descent_repeats_on_any_number_of_threads(rng, selector, layout):
    features = random_features(rng, 120_000, 10)
    features[2000:, 4] = 0
    examples = examples_of(layout(features), labels_for("binary:logistic", features, rng))
    params = {"objective": "binary:logistic", "updater": "coord_descent", "feature_selector": selector}
    one, three = (fit(examples, 2, threads, **params) for threads in (1, 3))
    assert_array_equal(one.weights, three.weights)
    assert_array_equal(one.biases, three.biases)


def test_threads_that_take_whole_classes_change_nothing(rng):
    features = random_features(rng, 70_000)
    examples = examples_of(features, labels_for("multi:softprob", features, rng))
    one, two = (fit(examples, 3, threads, objective="multi:softprob", num_class=3) for threads in (1, 2))
    assert_array_equal(one.weights, two.weights)


@LAYOUTS
def test_racing_threads_reach_the_same_optimum(rng, layout):
    features = random_features(rng, 40_000, 30)
    examples = examples_of(layout(features), labels_for("binary:logistic", features, rng))
    one, four = (fit(examples, 60, threads, objective="binary:logistic", alpha=0.003) for threads in (1, 4))
    assert_allclose(one.weights, four.weights, atol=1e-4)


def test_continued_training_is_uninterrupted_training_and_the_seed_decides(rng):
    features = random_features(rng)
    examples = examples_of(features, labels_for("reg:squarederror", features, rng))
    whole, half = (fit(examples, rounds, feature_selector="shuffle") for rounds in (6, 3))
    continued = fit(examples, 3, base_model=half, feature_selector="shuffle")
    assert (half.n_rounds, continued.n_rounds) == (3, 6)
    assert_array_equal(continued.weights, whole.weights)
    assert not np.array_equal(fit(examples, 6, feature_selector="shuffle", seed=1).weights, whole.weights)


def test_a_base_model_of_another_shape_is_refused(rng):
    features = random_features(rng)
    labels = labels_for("multi:softprob", features, rng)
    base = fit(examples_of(features, labels), 1)
    with pytest.raises(ParameterError, match="other features"):
        fit(examples_of(features[:, :3], labels), base_model=base)
    with pytest.raises(ParameterError, match="1 outputs"):
        fit(examples_of(features, labels), base_model=base, objective="multi:softprob", num_class=3)


def test_a_weight_is_a_repeated_row(rng):
    features, repeats = random_features(rng), rng.integers(0, 4, 403)
    labels = labels_for("reg:squarederror", features, rng)
    weighted = fit(examples_of(features, labels, repeats), 5, alpha=0.01, reg_lambda=0.1)
    repeated = fit(examples_of(features.repeat(repeats, 0), labels.repeat(repeats)), 5, alpha=0.01, reg_lambda=0.1)
    for field in "weights", "biases", "means", "deviations":
        assert_allclose(getattr(weighted, field), getattr(repeated, field), atol=1e-6)


def test_rows_with_a_negative_hessian_are_skipped(rng):
    features, params = random_features(rng), LinearParams(base_score=0)
    labels = labels_for("reg:squarederror", features, rng)
    skipped = rng.random(403) < 0.3
    examples = examples_of(features, np.where(skipped, 1000, labels), np.where(skipped, -1, 1))
    trainer = LinearLearner(params, make_objective(params), examples, None, None, SOLO)
    for _ in range(5):
        trainer.boost()
    trainer.keep()
    expected = fit(examples_of(features[~skipped], labels[~skipped]), 5, base_score=0)
    assert_allclose(trainer.model().margins(features), expected.margins(features), atol=1e-5)


def test_early_stopping_keeps_the_best_round(rng):
    features = rng.normal(size=(120, 50))
    labels = features[:, 0] + rng.normal(size=120)
    examples, held = examples_of(features[:60], labels[:60]), examples_of(features[60:], labels[60:])
    outcome = train(LinearParams(eta=0.1), examples, Schedule(100, 5), validation=held)
    assert 1 < outcome.best_round == outcome.model.n_rounds == outcome.rounds_run - 5
    assert_array_equal(outcome.model.weights, fit(examples, outcome.best_round, eta=0.1).weights)
    errors = outcome.model.margins(held.features)[0] - labels[60:]
    assert outcome.scores["validation"]["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-6)


def test_a_newton_step_that_overshoots_is_shortened(rng):
    """One category holds nearly all of a rare class, so its first Newton step is some hundreds."""
    codes = (np.arange(20_000) < 20)[:, None]
    labels = np.isin(np.arange(20_000), [*range(16), 100, 101])
    examples = examples_of(codes, labels)
    outcome = train(LinearParams(objective="binary:logistic"), examples, Schedule(60), validation=examples)
    assert np.diff(outcome.history["train"]["logloss"]).max() < 1e-9
    assert_allclose(outcome.model.margins(np.float32([[1], [0]]))[0], np.log([16 / 4, 2 / 19_978]), atol=1e-3)


@pytest.mark.parametrize("scale", [1, 1e3, 1e6])
def test_pseudo_huber_converges_far_beyond_its_slope(rng, scale):
    features = rng.normal(size=(2000, 3))
    labels = scale * (features @ [3, -2, 1] + 5 + 0.1 * rng.normal(size=2000))
    model = fit(examples_of(features, labels), objective="reg:pseudohubererror")
    assert_allclose(model.weights[:, 0] / scale, [3, -2, 1], atol=0.02)


@pytest.mark.parametrize("objective", ["count:poisson", "reg:gamma", "reg:tweedie"])
def test_log_links_converge_on_labels_of_every_size(rng, objective):
    features = rng.normal(size=(2000, 2))
    model = fit(examples_of(features, np.exp(features @ [3, -1] + 2)), 300, objective=objective)
    assert_allclose(model.weights[:, 0], [3, -1], atol=0.02)


def test_separable_classes_leave_finite_weights(rng):
    features = rng.normal(size=(200, 3)).astype(np.float32)
    model = fit(examples_of(features, features[:, 0] > 0), 500, objective="binary:logistic")
    assert_array_equal(model.margins(features)[0] > 0, features[:, 0] > 0)
    assert np.isfinite(model.weights).all()


def test_wide_separable_rows_with_one_contradiction_keep_improving(rng):
    """Soon two rows hold nearly all the curvature, and centring cancels almost all digits of their columns."""
    features = (rng.random((200, 3000)) < 0.02) * rng.integers(1, 5, (200, 3000))
    labels = rng.integers(0, 5, 200)
    features[1], labels[:2] = features[0], [0, 1]
    examples, params = examples_of(as_sparse(features), labels), LinearParams(objective="multi:softprob", num_class=5)
    losses = train(params, examples, Schedule(150), validation=examples).history["train"]["mlogloss"]
    assert np.diff(losses).max() < 1e-7
    assert losses[-1] == pytest.approx(2 * np.log(2) / 200, rel=1e-3)


def test_overflow_fails_with_a_remedy(rng):
    features = rng.normal(size=(4096, 1))
    with pytest.raises(DivergedError, match="rescale the label"):
        fit(examples_of(features, 3e38 * np.sign(features[:, 0])))


@pytest.mark.parametrize("selector", ["greedy", "thrifty"])
def test_ranked_selectors_reach_a_lone_or_large_column(rng, selector):
    features, params = rng.normal(size=(100, 2)) * [1e9, 1], {"updater": "coord_descent", "feature_selector": selector}
    labels = features @ [2e-9, 1]
    assert fit(examples_of(features[:, 1:], features[:, 1]), 30, **params).weights[0, 0] == pytest.approx(1)
    assert_allclose(fit(examples_of(features, labels), 60, top_k=1, **params).weights[:, 0], [2e-9, 1], rtol=1e-4)


def test_work_beyond_the_limits_is_refused(rng, monkeypatch):
    monkeypatch.setattr(selectors, "MAX_GREEDY_VISITS", 5000)
    examples = examples_of(random_features(rng), np.zeros(403))
    with pytest.raises(ParameterError, match="`top_k` from 1 to 2"):
        fit(examples, updater="coord_descent", feature_selector="greedy")
    with pytest.raises(ParameterError, match="131,070,000 coefficients"):
        fit(examples_of([[0, 0]], [0], counts=[65_535] * 2), objective="multi:softprob", num_class=1000)


def test_rows_on_disk_are_loaded_only_if_they_fit(rng):
    features = random_features(rng, 10_000, 100)
    examples = examples_of(features, features[:, 0])
    on_disk = replace(examples, features=RowSource(features.shape, lambda start, stop: features[start:stop]))
    assert_array_equal(fit(replace(on_disk, budget=Budget(6e6)), 2).weights, fit(examples, 2).weights)
    with pytest.raises(BudgetError, match="needs 5 MB"):
        fit(replace(on_disk, budget=Budget(3e6)))
