from dataclasses import replace

import numpy as np
import pytest
import xgboost
from hypothesis import given
from hypothesis import strategies as st

from engine.data.matrix import Examples, Targets
from engine.errors import ParameterError
from engine.params import TreeParams
from engine.training import Schedule, train
from engine.tree.forest import LEAF, slice_forest
from engine.tree.prune import prune
from tests.engine.tree.problems import (
    KINDS,
    assert_same_trees,
    fit,
    fit_xgboost,
    make_examples,
    to_dmatrix,
    xgboost_margins,
)


def update(model, examples, updater, **changes):
    params = model.params.model_dump() | {"process_type": "update", "updater": updater} | changes
    return train(TreeParams.model_validate(params), examples, Schedule(model.n_rounds), base_model=model)


@pytest.fixture(scope="module")
def grown():
    examples = make_examples("categorical")
    return examples, fit(examples, 6, eta=0.05)


@given(tree=st.integers(0, 5), gamma=st.floats(0, 300), max_depth=st.integers(0, 6))
def test_pruning_twice_changes_nothing(grown, tree, gamma, max_depth):
    once, _ = prune(slice_forest(grown[1].forest, tree, tree + 1), gamma, max_depth)
    twice, successors = prune(once, gamma, max_depth)
    np.testing.assert_equal(tuple(once), tuple(twice))
    np.testing.assert_array_equal(successors, np.arange(len(once.left)))
    splits = np.flatnonzero(once.left != LEAF)
    lowest = splits[(once.left[once.left[splits]] == LEAF) & (once.left[once.left[splits] + 1] == LEAF)]
    assert (once.gains[lowest] >= gamma).all()


def test_pruning_after_growth_keeps_a_weak_split_above_a_strong_one(rng):
    features = rng.integers(0, 2, (400, 2)).astype(np.float32)
    examples = Examples(features, Targets((features[:, 0] != features[:, 1]).astype(np.float32)))
    assert len(fit(examples, 1, gamma=5).forest.left) == 1
    assert len(fit(examples, 1, gamma=5, updater="grow_quantile_histmaker,prune,sync").forest.left) == 7


@pytest.mark.filterwarnings("ignore:.*manually specified the `updater`")
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("updater", "changes"),
    [
        ("prune", {"gamma": 15.0}),
        ("prune", {"max_depth": 3}),
        ("refresh", {}),
        ("refresh", {"eta": 0.1}),
        ("refresh,prune", {"gamma": 8.0, "refresh_leaf": False}),
        ("refresh,prune", {"gamma": 8.0}),
    ],
    ids=str,
)
def test_updates_match_xgboost(updater, changes, kind):
    old, new = make_examples(kind, weighted=True), make_examples(kind, seed=1)
    settings = {"base_score": 0.0, "min_child_weight": 3.0}
    ours = update(fit(old, 8, **settings), new, updater, **changes).model
    settings_now = settings | changes | {"process_type": "update", "updater": updater, "nthread": 1}
    theirs = xgboost.train(settings_now, to_dmatrix(new), 8, xgb_model=fit_xgboost(old, 8, **settings))
    np.testing.assert_allclose(ours.margins(new.features), xgboost_margins(theirs.copy(), new), atol=1e-4)


@pytest.mark.parametrize(
    "settings",
    [{}, {"num_parallel_tree": 2}, {"monotone_constraints": [0, 0, 0, 1, -1]}, {"objective": "reg:absoluteerror"}],
    ids=str,
)
def test_refreshing_on_the_same_rows_changes_nothing(settings):
    examples = make_examples("missing")
    model = fit(examples, 5, **settings)
    refreshed = update(model, examples, "refresh").model.forest
    for field in ("values", "covers", "gains"):
        np.testing.assert_allclose(getattr(refreshed, field), getattr(model.forest, field), rtol=1e-4, atol=1e-4)


def test_pruned_leaves_take_the_rate_of_their_own_tree(grown):
    examples, slow = grown
    mixed = fit(examples, 2, slow, eta=0.6, num_parallel_tree=3)
    outcome = update(mixed, examples, "prune", max_depth=1)
    stumps = outcome.model.forest
    assert len(stumps.left) == 3 * 12 == len(mixed.forest.left) - outcome.facts["nodes_pruned"]
    rates = (stumps.values / stumps.weights).reshape(12, 3)[:, 1:]
    np.testing.assert_allclose(rates, np.repeat([[0.05, 0.05], [0.2, 0.2]], 6, axis=0), rtol=1e-6)


def test_pruning_cannot_change_the_rate(grown):
    with pytest.raises(ParameterError, match=r"`eta` 0\.05"):
        update(grown[1], grown[0], "prune", eta=0.3)


def test_pruning_with_nothing_to_prune_keeps_the_model(grown):
    assert_same_trees(update(grown[1], grown[0], "prune").model, grown[1])


def test_refreshed_leaves_keep_monotone_constraints():
    examples = make_examples()
    model = fit(examples, 10, monotone_constraints=[0, 0, 0, 0, 0, 1])
    contrary = replace(examples, targets=Targets(-examples.targets.labels))
    grid = np.repeat(examples.features[:100], 60, axis=0)
    grid[:, 5] = np.tile(np.linspace(-5, 50, 60), 100)
    assert np.diff(update(model, contrary, "refresh").model.margins(grid).reshape(100, 60)).min() >= 0


@pytest.mark.parametrize("updater", ["prune", "refresh"])
def test_updated_quantile_leaves_are_still_quantiles(updater):
    examples = make_examples()
    model = fit(examples, 1, objective="reg:quantileerror", quantile_alpha=0.8, eta=1, max_depth=3)
    updated = update(model, examples, updater, max_depth=1).model
    leaves, margins = updated.leaves(examples.features)[:, 0], updated.margins(examples.features)[0]
    for leaf in np.unique(leaves):
        expected = np.quantile(examples.targets.labels[leaves == leaf], 0.8, method="weibull")
        np.testing.assert_allclose(margins[leaves == leaf], expected, atol=1e-5)
