import math
from itertools import combinations

import numpy as np
import pytest
import xgboost
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from engine.errors import EngineError
from engine.formats.xgboost_import import import_xgboost
from engine.threads import Team
from engine.tree.forest import LEAF
from tests.engine.tree.random_forests import goes_right, model_of, random_model, random_rows, random_tree, to_sparse


def expected_margins(model, rows, known):
    """(n_rows, n_outputs): follow the row at splits on `known` features, and both sides by cover at others."""
    forest = model.forest

    def expect(root, node):
        if forest.left[node] == LEAF:
            return np.full(len(rows), float(forest.values[node]))
        left = root + forest.left[node]
        total = forest.covers[left] + forest.covers[left + 1]
        right = forest.covers[left + 1] / total if total else 0.5
        if forest.features[node] in known:
            right = goes_right(forest, node, rows[:, forest.features[node]])
        return (1 - right) * expect(root, left) + right * expect(root, left + 1)

    margins = np.tile(model.intercepts.astype(float), (len(rows), 1))
    for root, output in zip(forest.tree_starts, forest.outputs, strict=False):
        margins[:, output] += expect(root, root)
    return margins


def shapley_by_definition(model, rows):
    n = model.n_features
    subsets = [frozenset(subset) for size in range(n + 1) for subset in combinations(range(n), size)]
    worth = {subset: expected_margins(model, rows, subset) for subset in subsets}
    shares = [
        sum((worth[s | {feature}] - worth[s]) / (n * math.comb(n - 1, len(s))) for s in subsets if feature not in s)
        for feature in range(n)
    ]
    return np.stack([*shares, worth[frozenset()]], axis=-1)


@given(
    seed=st.integers(0, 2**32),
    n_rows=st.sampled_from([0, 1, 9, 65, 530]),
    n_features=st.integers(1, 5),
    n_outputs=st.integers(1, 2),
    empty_share=st.sampled_from([0, 0.4, 1]),
    sparse=st.booleans(),
)
def test_contributions_are_shapley_values(seed, n_rows, n_features, n_outputs, empty_share, sparse):
    rng = np.random.default_rng(seed)
    model = random_model(rng, 2, 25, n_features, n_outputs, levels={0: 6})
    model.forest.covers[rng.random(len(model.forest.covers)) < empty_share] = 0
    rows = random_rows(rng, n_rows, n_features, levels={0: 7})
    found = model.contributions(to_sparse(rows) if sparse else rows)
    assert_allclose(found, shapley_by_definition(model, rows), atol=1e-6)


def test_deep_paths_with_repeated_features_are_exact(rng):
    model, rows = model_of([random_tree(rng, 120, 7, chain=True)], 7), random_rows(rng, 20, 7)
    assert_allclose(model.contributions(rows), shapley_by_definition(model, rows), atol=1e-7)


@pytest.mark.parametrize("depth", [36, 37, 1500])
def test_a_long_conjunction_shares_its_value_equally(rng, depth):
    """The tree is 1 only if every feature is above 0, so by symmetry each has the same Shapley value."""
    tree = random_tree(rng, depth, 1, chain=True)
    tree.features[tree.left != LEAF] = np.arange(depth)
    tree.thresholds[:], tree.values[:-1], tree.values[-1], tree.covers[:] = 0, 0, 1, 1
    shares = model_of([tree], depth).contributions(np.ones((1, depth), np.float32))
    assert_allclose(shares[0, 0, :-1], (1 - 0.5**depth) / depth, rtol=1e-6)


def test_a_tree_too_deep_for_the_scratch_memory_is_refused(rng):
    model = model_of([random_tree(rng, 4000, 9000, chain=True)], 9000)
    with pytest.raises(EngineError, match="depth 4,000 is too deep"):
        model.contributions(random_rows(rng, 1, 9000))


def test_a_forest_without_splits_has_only_a_bias(rng):
    for model in (random_model(rng, n_rounds=0), random_model(rng, most_splits=0)):
        rows = random_rows(rng, 2, 5)
        assert_allclose(model.contributions(rows), shapley_by_definition(model, rows), atol=1e-6)


def test_contributions_sum_to_the_margin_from_given_base_margins(rng):
    model, rows = random_model(rng, 5, 300, 40, 3), random_rows(rng, 100, 40)
    base_margins = rng.normal(size=(3, 100)).astype(np.float32)
    assert_allclose(model.contributions(rows, base_margins).sum(axis=2).T, model.margins(rows, base_margins), atol=1e-5)


def test_a_row_gets_the_same_bits_alone_in_a_batch_and_on_any_team(rng):
    model, rows = random_model(rng, n_rounds=30), random_rows(rng, 1500, 5)
    batch = model.contributions(rows)
    assert_array_equal(model.contributions(rows[700:701]), batch[700:701])
    with Team(3) as team:
        assert_array_equal(model.contributions(rows, team=team), batch)


@pytest.mark.parametrize("params", [{}, {"max_depth": 9}, {"objective": "multi:softprob", "num_class": 3}])
def test_contributions_and_importance_match_xgboost(rng, params):
    rows = random_rows(rng, 800, 8, levels={1: 30})
    kinds = ["q", "c", *"qqqqqq"]
    matrix = xgboost.DMatrix(rows, rng.integers(3, size=800), feature_types=kinds, enable_categorical=True)
    booster = xgboost.train(params | {"nthread": 1}, matrix, 5)
    model = import_xgboost(bytes(booster.save_raw("json"))).model
    assert_allclose(
        model.contributions(rows), booster.predict(matrix, pred_contribs=True, strict_shape=True), atol=1e-5
    )
    for ours, theirs in {"gain": "total_gain", "cover": "total_cover", "count": "weight"}.items():
        scores = booster.get_score(importance_type=theirs)
        assert_allclose(model.importance()[ours], [scores.get(f"f{feature}", 0) for feature in range(8)], rtol=1e-5)
