"""Grown trees against plain numpy, and the laws that growth keeps."""

import os
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from engine.data.columns import by_column, without_missing
from engine.data.matrix import Examples, Targets
from engine.errors import DivergedError, ParameterError
from engine.formats.native import dump_model, load_model
from engine.threads import SOLO
from engine.tree import placement
from engine.tree.forest import LEAF, slice_forest
from tests.engine.tree.problems import (
    KINDS,
    assert_same_trees,
    fit,
    fit_xgboost,
    make_examples,
    to_sparse,
    xgboost_margins,
)

VARIED = [
    {},
    {"max_bin": 12, "max_depth": 0, "min_child_weight": 8},
    {"grow_policy": "lossguide", "max_leaves": 60, "max_depth": 0},
    {"max_leaves": 27},
    {"subsample": 0.5, "colsample_bytree": 0.8, "colsample_bylevel": 0.8, "colsample_bynode": 0.7},
    {"subsample": 0.3, "sampling_method": "gradient_based", "num_parallel_tree": 2},
    {"objective": "multi:softprob", "num_class": 3},
    {"objective": "reg:absoluteerror", "updater": "grow_quantile_histmaker,prune", "gamma": 5},
    {"gradient_bits": 4, "subsample": 0.8},
    {"objective": "rank:ndcg", "lambdarank_pair_method": "mean"},
]


def trees_of(model):
    return [slice_forest(model.forest, tree, tree + 1) for tree in range(model.forest.n_trees)]


def paths_of(tree, node=0, above=()):
    if tree.left[node] == LEAF:
        return [above]
    above = (*above, int(tree.features[node]))
    return paths_of(tree, tree.left[node], above) + paths_of(tree, tree.left[node] + 1, above)


def best_gain_by_brute_force(features, gradients):
    def score(rows):
        return gradients[rows].sum() ** 2 / (rows.sum() + 1)

    sides = (
        (column <= cut) | (np.isnan(column) & missing_left)
        for column in features.T
        for cut in np.unique(column)
        for missing_left in (False, True)
    )
    everything = np.ones(len(gradients), bool)
    return max(
        (score(left) + score(~left) - score(everything) for left in sides if 0 < left.sum() < len(left)), default=0
    )


@pytest.mark.parametrize("n_rows", [300, 9000], ids=["wide cells", "packed cells"])
@pytest.mark.parametrize("sparse", [False, True])
def test_every_node_has_the_sums_and_the_best_split_of_its_rows(n_rows, sparse):
    examples = make_examples("missing", n_rows)
    dense = examples.features.copy()
    dense[np.random.default_rng(1).random(dense.shape) < [0, 0.9, 0, 0, 0.9, 0, 0.7, 0]] = np.nan
    model = fit(replace(examples, features=to_sparse(dense) if sparse else dense), 1, base_score=0, max_depth=3)
    tree, gradients = model.forest, -examples.targets.labels.astype(np.float64)
    rows = {0: np.arange(n_rows)}
    for node, left in enumerate(tree.left):
        own = rows[node]
        assert tree.covers[node] == len(own)
        assert tree.weights[node] == pytest.approx(-gradients[own].sum() / (len(own) + 1), abs=1e-5)
        if left != LEAF:
            assert tree.gains[node] == pytest.approx(best_gain_by_brute_force(dense[own], gradients[own]), rel=1e-4)
            values = dense[own, tree.features[node]]
            goes_left = np.where(np.isnan(values), tree.default_left[node], values < tree.thresholds[node])
            rows[left], rows[left + 1] = own[goes_left], own[~goes_left]
    assert len(rows) > 9


@pytest.mark.parametrize("n_levels", [10, 200, 3000])
def test_a_categorical_split_is_the_best_run_of_extreme_categories(n_levels, rng):
    codes = rng.integers(0, n_levels, 6000)
    labels = (rng.standard_normal(n_levels)[codes] + rng.standard_normal(6000)).astype(np.float32)
    examples = Examples(codes[:, None].astype(np.float32), Targets(labels), np.array([n_levels], np.int32))
    tree = fit(examples, 1, base_score=0, max_depth=1).forest
    sums, counts = np.bincount(codes, labels, n_levels), np.bincount(codes, minlength=n_levels)
    order = np.argsort(sums / (counts + 1))
    runs = [end[:size] for end in (order, order[::-1]) for size in range(1, min(n_levels, 64))]
    scores = [
        sums[run].sum() ** 2 / (counts[run].sum() + 1)
        + (sums.sum() - sums[run].sum()) ** 2 / (6001 - counts[run].sum())
        for run in runs
    ]
    best = set(runs[np.argmax(scores)])
    assert set(tree.categories) in (best, set(range(n_levels)) - best)
    assert tree.gains[0] == pytest.approx(max(scores) - sums.sum() ** 2 / 6001)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("settings", VARIED, ids=str)
def test_any_number_of_threads_grows_the_same_trees(settings, kind, monkeypatch):
    monkeypatch.setattr(placement, "_STEPS_PER_THREAD", 1)
    examples = make_examples(kind, 10_000, settings.get("objective", "reg:squarederror"))
    alone = fit(examples, 3, **settings)
    for threads in (2, 3):
        assert_same_trees(alone, fit(examples, 3, threads=threads, **settings))


@pytest.mark.parametrize("settings", VARIED, ids=str)
def test_five_and_five_rounds_equal_ten(settings):
    """The second half starts from predicted margins, so this also holds the training cache to the predictor."""
    examples = make_examples("categorical", objective=settings.get("objective", "reg:squarederror"))
    assert_same_trees(fit(examples, 10, **settings), fit(examples, 5, fit(examples, 5, **settings), **settings))


@pytest.mark.parametrize("settings", VARIED[1:3], ids=str)
def test_too_few_histogram_slots_change_nothing(settings, monkeypatch):
    examples = make_examples("categorical", 4000)
    expected = fit(examples, 3, **settings)
    monkeypatch.setattr(placement, "HISTOGRAM_BYTES", 1)
    assert_same_trees(expected, fit(examples, 3, **settings))


def test_a_tree_may_have_a_leaf_for_every_row(rng):
    features = rng.permutation(5000).astype(np.float32)[:, None]
    labels = 100 * rng.standard_normal(5000).astype(np.float32)
    model = fit(Examples(features, Targets(labels)), 1, eta=1, max_depth=0, max_bin=5000, reg_lambda=0)
    np.testing.assert_allclose(model.margins(features)[0], labels, atol=2e-3)


def test_columns_that_share_bytes_match_xgboost(rng):
    features = rng.integers(0, rng.choice([2, 2, 2, 3, 4, 9, 16], 150), (20_000, 150)).astype(np.float32)
    features[:, ::9][rng.random((20_000, 17)) < 0.2] = np.nan
    labels = np.nan_to_num(features) @ rng.standard_normal(150) + rng.standard_normal(20_000)
    examples = Examples(features, Targets(labels.astype(np.float32)))
    expected = xgboost_margins(fit_xgboost(examples, 5), examples)
    np.testing.assert_allclose(fit(examples, 5, threads=2).margins(features), expected, atol=1e-4 * np.ptp(expected))


def test_a_mostly_missing_table_is_stored_sparsely_and_grows_the_same_trees(rng, monkeypatch):
    dense = rng.integers(0, [3, 300, *range(2, 1000, 25)], (9000, 42)).astype(np.float32)
    dense[rng.random(dense.shape) > [0.05, 0.1, 0.9, *[0.06] * 38, 0]] = np.nan
    targets, counts = Targets(np.nansum(dense[:, :9] % 3, axis=1)), np.array([3, 300, *[0] * 40], np.int32)
    settings = {"colsample_bytree": 0.8, "colsample_bynode": 0.6}
    assert without_missing(by_column(dense), SOLO).is_sparse
    thinned = fit(Examples(dense, targets, counts), 5, **settings)
    monkeypatch.setattr(placement, "without_missing", lambda columns, _team: columns)
    assert_same_trees(thinned, fit(Examples(dense, targets, counts), 5, **settings))


@pytest.mark.parametrize("bits", [None, 2, 6])
@pytest.mark.parametrize("sign", [1, -1])
def test_crowded_cells_do_not_overflow(sign, bits, rng):
    """Nearly every row has the largest gradient and hessian, and the same bin."""
    features = np.where(rng.random((60_000, 3)) < 0.98, 0, rng.integers(1, [2, 9, 200], (60_000, 3))).astype(np.float32)
    labels = np.where(features[:, 2] > 0, -sign, sign).astype(np.float32)
    tree = fit(Examples(features, Targets(labels)), 1, base_score=0, gradient_bits=bits).forest
    sizes = np.bincount(features[:, 2] > 0)
    assert (tree.features[0], tree.thresholds[0]) == (2, 1)
    assert tree.covers.tolist() == [60_000, *sizes]
    np.testing.assert_allclose(tree.weights[1:], [sign, -sign] * sizes / (sizes + 1), rtol=1e-6)


def test_processors_without_avx512_grow_the_same_trees():
    script = "from tests.engine.tree.test_growth import *; pickle.dump(grow_each_kind(), sys.stdout.buffer)"
    plain = subprocess.run(
        [sys.executable, "-c", script],
        env=os.environ | {"NUMBA_CPU_NAME": "generic"},
        stdout=subprocess.PIPE,
        check=True,
    )
    for ours, theirs in zip(grow_each_kind(), pickle.loads(plain.stdout), strict=True):
        np.testing.assert_equal(ours, theirs)


def grow_each_kind():
    return [tuple(fit(make_examples(kind, 9000), 3, max_depth=9).forest) for kind in KINDS]


def test_storage_does_not_change_the_trees(rng):
    dense = rng.standard_normal((9000, 150)).astype(np.float32)
    dense[rng.random(dense.shape) > rng.choice([0.02, 0.15, 0.6], 150)] = np.nan
    targets = Targets(np.nansum(dense[:, ::7], axis=1))
    expected = fit(Examples(dense, targets), 4)
    for features in (np.asfortranarray(dense), to_sparse(dense)):
        assert_same_trees(expected, fit(Examples(features, targets), 4, threads=2))


@pytest.mark.parametrize("features", [[[1.0]], [[np.nan], [np.nan]], [[2.0], [2.0], [2.0]]])
def test_nothing_to_split_on_predicts_the_mean(features):
    features, labels = np.array(features, np.float32), np.arange(len(features), dtype=np.float32)
    np.testing.assert_allclose(fit(Examples(features, Targets(labels)), 2).margins(features), labels.mean())


def test_the_extremes_of_float32_train_save_and_predict_alike(rng):
    largest = np.finfo(np.float32).max
    kinds = rng.integers(0, 5, 4000)
    features = np.array([-largest, 0, 1, largest, np.nan], np.float32)[kinds][:, None]
    labels = np.array([3, 1, 4, 2, 9], np.float32)[kinds]
    model, _ = load_model(dump_model(fit(Examples(features, Targets(labels)), 30), {}))
    for rows in (slice(None), slice(9)):  # in blocks, and by walking
        np.testing.assert_allclose(model.margins(features[rows])[0], labels[rows], atol=1e-3)


@pytest.mark.parametrize("scale", [2.0**-20, 2.0**-40])
def test_a_label_in_small_units_is_learnt_as_well(scale):
    examples = make_examples()
    small = replace(examples, targets=Targets(examples.targets.labels * np.float32(scale)))
    expected = fit(examples, max_depth=3).margins(examples.features)
    np.testing.assert_allclose(fit(small, max_depth=3).margins(examples.features) / scale, expected, atol=1e-5)


def test_rows_without_weight_have_no_say():
    examples = make_examples("missing")
    counted = np.arange(1500) % 3 > 0
    spoilt = Targets(np.where(counted, examples.targets.labels, 1e6).astype(np.float32), counted.astype(np.float32))
    kept = Examples(examples.features[counted], Targets(examples.targets.labels[counted]))
    with_them = fit(replace(examples, targets=spoilt)).margins(kept.features)
    np.testing.assert_allclose(with_them, fit(kept).margins(kept.features), atol=1e-5)


@pytest.mark.parametrize(
    "settings",
    [{}, {"objective": "reg:absoluteerror"}, {"alpha": 2, "max_delta_step": 0.5}, VARIED[2], VARIED[5]],
    ids=str,
)
def test_monotone_constraints_hold_on_a_grid(settings):
    examples = make_examples("missing")
    model = fit(examples, 30, monotone_constraints=[0, 0, 0, -1, 0, 1], **settings)
    for feature, direction in ((3, -1), (5, 1)):
        grid = np.repeat(examples.features[:100], 120, axis=0)
        grid[:, feature] = np.tile(np.linspace(-5, 50, 120), 100)
        steps = direction * np.diff(model.margins(grid).reshape(100, 120))
        assert steps.min() >= 0
        assert steps.max() > 0


def test_interaction_constraints_hold_on_every_path():
    groups = [{0, 4}, {3, 4, 5}]
    model = fit(make_examples(), interaction_constraints=[sorted(group) for group in groups])
    paths = {frozenset(path) for tree in trees_of(model) for path in paths_of(tree)}
    assert all(len(path) == 1 or any(path <= group for group in groups) for path in paths)
    assert frozenset(groups[1]) in paths


def test_column_sampling_draws_its_share_for_each_tree_and_level():
    examples = make_examples(n_rows=4000)
    used = [set().union(*paths_of(tree)) for tree in trees_of(fit(examples, 60, colsample_bytree=0.4))]
    assert max(map(len, used)) == 3
    assert set().union(*used) == set(range(8))
    for tree in trees_of(fit(examples, 10, colsample_bylevel=0.25)):
        levels = [{path[depth] for path in paths_of(tree) if len(path) > depth} for depth in range(6)]
        assert max(map(len, levels)) <= 2 < len(set().union(*levels))


def test_a_node_draws_each_column_equally_often():
    model = fit(make_examples(n_rows=300), 800, eta=0, max_depth=1, colsample_bynode=0.1, reg_lambda=0)
    counts = np.bincount(model.forest.features[model.forest.left != LEAF], minlength=8)
    assert np.abs(counts - 100).max() < 4 * np.sqrt(800 * 1 / 8 * 7 / 8)


def test_the_seed_decides_the_draws():
    examples = make_examples()
    first, second = (fit(examples, 2, subsample=0.5, seed=seed).margins(examples.features) for seed in (-1, 2))
    assert not np.array_equal(first, second)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"monotone_constraints": [1]}, "categorical"),
        ({"monotone_constraints": [0] * 9}, "9 entries for 8"),
        ({"interaction_constraints": [[0, 8]]}, "names 8"),
        ({"process_type": "update", "updater": "prune"}, "base_model"),
    ],
)
def test_settings_that_do_not_fit_the_data_are_refused(settings, message):
    with pytest.raises(ParameterError, match=message):
        fit(make_examples("categorical"), **settings)


@pytest.mark.parametrize("settings", [{}, {"subsample": 0.5}, {"subsample": 0.5, "sampling_method": "gradient_based"}])
def test_divergence_is_an_error(settings):
    with pytest.raises(DivergedError):
        fit(make_examples(n_rows=9000), 200, threads=2, eta=50, **settings)


def hard_case(name, rng, n_rows=20_000):
    """Returns the examples, settings, and a loss that looks at the rows which low precision would lose."""
    features = rng.integers(0, 100, (2 * n_rows, 5)).astype(np.float32)
    truth = np.sin(features[:, 0] / 10) + features[:, 1] / 50
    labels, weights, settings = truth + 0.1 * rng.standard_normal(2 * n_rows), None, {}
    watched = np.ones(n_rows, bool)
    if name == "outlier":
        labels[0], features[0], settings = 1e9, 200, {"base_score": 1.0}
    elif name == "weights":
        weights = (10 ** (features[:n_rows, 2] / 12.5)).astype(np.float32)
        labels, truth = (values + np.cos(features[:, 3] / 9) * (features[:, 2] < 20) for values in (labels, truth))
        watched = features[n_rows:, 2] < 20
    else:
        truth = -11.5 + 8 * (features[:, :2] > 94).all(axis=1)
        labels = rng.random(2 * n_rows) < 1 / (1 + np.exp(-truth))
        settings = {"objective": "binary:logistic", "min_child_weight": 0.01}
    examples = Examples(features[:n_rows], Targets(labels[:n_rows].astype(np.float32), weights))
    new = Examples(features[n_rows:][watched], Targets(np.zeros(watched.sum(), np.float32)))
    expected = truth[n_rows:][watched]
    if name == "rare class":
        return examples, new, settings, lambda m: np.mean(np.logaddexp(0, m) - m / (1 + np.exp(-expected)))
    return examples, new, settings, lambda margins: np.abs(margins - expected).mean()


@pytest.mark.parametrize(("name", "n_rows"), [("outlier", 20_000), ("weights", 20_000), ("rare class", 150_000)])
def test_hard_precision_cases_train_as_well_as_in_xgboost(name, n_rows, rng):
    examples, new, settings, loss = hard_case(name, rng, n_rows)
    ours = loss(fit(examples, 40, **settings).margins(new.features))
    assert ours <= 1.03 * loss(xgboost_margins(fit_xgboost(examples, 40, **settings), new))
    assert ours < 0.9 * loss(fit(examples, 1, eta=0, **settings).margins(new.features))
